// What the differential tests cannot ask of a kernel: scarce port numbers, unprivileged callers,
// exact times, and what is left afterwards.

#include <set>

#include "portcap/cma/test_context.h"
#include "portcap/wire/ib/ip_header.h"

namespace portcap::cma {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

TEST(PortNumbersTest, FollowsTheConflictTable) {
  struct Side {
    std::string_view address;
    bool reuse = false;
    std::optional<bool> one_family;
    PortSpace space = PortSpace::kTcp;
  };
  struct Case {
    std::string_view rule;
    Side first;
    Side second;
    int os_error;
  };
  const Case cases[] = {
      {"one address is taken once", {"192.0.2.1"}, {"192.0.2.1"}, EADDRINUSE},
      {"two addresses do not clash", {"192.0.2.1"}, {"198.51.100.1"}, 0},
      {"a wildcard clashes with all", {"0.0.0.0"}, {"192.0.2.1"}, EADDRNOTAVAIL},
      {"loopback is a wildcard", {"192.0.2.1"}, {"127.0.0.1"}, EADDRNOTAVAIL},
      {"both must allow reuse", {"192.0.2.1", true}, {"192.0.2.1"}, EADDRINUSE},
      {"and then they share", {"0.0.0.0", true}, {"192.0.2.1", true}, 0},
      {"IPv6 covers IPv4", {"0.0.0.0"}, {"::"}, EADDRNOTAVAIL},
      {"unless it keeps to its family", {"0.0.0.0"}, {"::", false, true}, 0},
      {"spaces are apart", {"0.0.0.0"}, {"0.0.0.0", false, {}, PortSpace::kUdp}, 0},
  };
  for (const Case& c : cases) {
    TestContext context(ThreeKinds());
    const auto bind = [&](const Side& side) {
      auto& id = context.NewId(side.space);
      Must(id->SetReuseAddress(side.reuse));
      if (side.one_family) Must(id->SetOneFamily(*side.one_family));
      const Result<void> bound = id->Bind(At(side.address, 7471));
      return bound ? 0 : bound.error().os_error;
    };
    EXPECT_EQ(bind(c.first), 0) << c.rule;
    EXPECT_EQ(bind(c.second), c.os_error) << c.rule;
  }
}

TEST(PortNumbersTest, LowNumbersNeedPrivilege) {
  TestContext context(ThreeKinds());
  auto& id = context.NewId();
  EXPECT_THAT(id->Bind(At("0.0.0.0", 1023)), Refused(EACCES));
  id->AllowLowPorts();
  EXPECT_TRUE(id->Bind(At("0.0.0.0", 1023)));
  EXPECT_TRUE(context.NewId()->Bind(At("0.0.0.0", 1024)));
}

TEST(PortNumbersTest, EphemeralNumbersRunOutAndComeBack) {
  TestContext context(ThreeKinds(), {.first_ephemeral_port = 5000, .last_ephemeral_port = 5002});
  std::vector<TestContext::Watched*> ids;
  std::set<int> numbers;
  for (int i = 0; i < 3; ++i) {
    ids.push_back(&context.NewId());
    Must((*ids.back())->Bind(At("0.0.0.0")));
    numbers.insert((*ids.back())->ends().source.port());
  }
  EXPECT_THAT(numbers, testing::ElementsAre(5000, 5001, 5002));
  EXPECT_THAT(context.NewId()->Bind(At("0.0.0.0")), Refused(EADDRNOTAVAIL));
  ids[0]->id.reset();
  EXPECT_TRUE(context.NewId()->Bind(At("0.0.0.0")));
}

TEST(PortNumbersTest, DifferentDestinationsShareAnEphemeralNumber) {
  TestContext context(ThreeKinds(), {.first_ephemeral_port = 5000, .last_ephemeral_port = 5001});
  const auto resolve = [&](std::uint16_t port) {
    return context.NewId()->ResolveAddress(std::nullopt, At("192.0.2.1", port), {});
  };
  for (const bool first : {true, true, false, false}) EXPECT_TRUE(resolve(first ? 1 : 2));
  EXPECT_THAT(resolve(2), Refused(EADDRNOTAVAIL));
}

TEST(ManagerTest, ASilentNeighbourFailsExactlyWhenTimeIsUp) {
  TestContext context(ThreeKinds());
  auto& id = context.NewId();
  Must(id->ResolveAddress(std::nullopt, At("198.51.100.9"), seconds(30)));
  context.timer_queue.Advance(seconds(30) - milliseconds(1));
  EXPECT_EQ(id.Names(), "");
  context.timer_queue.Advance(milliseconds(1));
  EXPECT_EQ(id.Names(), "ADDR_ERROR(-110)");
  EXPECT_EQ(id->state(), Id::State::kBound);
  EXPECT_EQ(context.asked.size(), 4U);
}

TEST(ManagerTest, RoutingErrorsKeepTheirErrnosAndCauses) {
  TestHost host = ThreeKinds();
  host.ip->routes.push_back({.type = RouteType::kProhibit, .to = Net("10.1.0.0/16")});
  host.ip->routes.push_back({.type = RouteType::kUnreachable, .to = Net("10.2.0.0/16")});
  host.AddRoute("10.3.0.0/16", "ib0", "192.0.2.9");
  TestContext context(host);
  const auto resolve = [&](std::string_view address) {
    return context.NewId()->ResolveAddress(std::nullopt, At(address), {});
  };
  EXPECT_THAT(resolve("10.0.0.1"), FailsWith(ErrorCode::kNoRoute, "no route to 10.0.0.1"));
  EXPECT_THAT(resolve("10.0.0.1"), Refused(ENETUNREACH));
  EXPECT_THAT(resolve("10.1.0.1"), Refused(EACCES));
  EXPECT_THAT(resolve("10.2.0.1"), Refused(EHOSTUNREACH));
  EXPECT_THAT(resolve("10.3.0.1"), Refused(EADDRNOTAVAIL));
}

TEST(ManagerTest, AFullBacklogLeavesARequestToBeSentAgain) {
  TestContext context(ThreeKinds());
  auto& listener = context.Listen(At("0.0.0.0", 7471), PortSpace::kTcp, 1);
  context.Connect(At("198.51.100.1", 7471));
  const auto& second = context.Connect(At("198.51.100.1", 7471));
  EXPECT_EQ(listener.requests.size(), 1U);
  EXPECT_EQ(second.Names(), "");
  EXPECT_EQ(context.Connect(At("203.0.113.1", 7471)).Names(), "REJECTED(-104)");

  listener->MakeRoom();
  context.timer_queue.Advance(seconds(5));
  EXPECT_EQ(listener.requests.size(), 2U);
}

TEST(ManagerTest, AWildcardListenerHearsPortsThatAppearLater) {
  Host bare = ThreeKinds();
  bare.table.ports.clear();
  TestContext context(bare);
  const auto& listener = context.Listen(At("0.0.0.0", 7471));
  context.manager.SetHost(std::make_shared<Host>(ThreeKinds()));
  for (const char* address : {"192.0.2.1", "198.51.100.1", "203.0.113.1"}) {
    context.Connect(At(address, 7471));
  }
  EXPECT_EQ(listener.requests.size(), 3U);
}

TEST(ManagerTest, RemovalTellsEachIdOnTheDeviceAndFreesWhatItHeld) {
  TestContext context(ThreeKinds());
  const auto& wildcard = context.Listen(At("0.0.0.0", 7471));
  const auto& bound = context.Listen(At("192.0.2.1", 7472));
  const auto& on_roce = context.Connect(At("198.51.100.1", 7471));
  const auto& on_iwarp = context.Connect(At("203.0.113.1", 7471));

  Host replaced = ThreeKinds();
  for (Port& port : replaced.table.ports) port.device.index = 8;
  context.manager.SetHost(std::make_shared<Host>(replaced));
  context.timer_queue.Advance(seconds(100));

  EXPECT_EQ(wildcard.Names(), "");
  for (const auto* id : {&bound, &on_roce, &on_iwarp}) EXPECT_EQ(id->Names(), "DEVICE_REMOVAL");
  EXPECT_EQ(context.manager.TakeCensus().port_numbers, 1U);
  EXPECT_EQ(context.manager.TakeCensus().handshakes, 0U);
  EXPECT_EQ(context.timer_queue.pending(), 0U);
  EXPECT_TRUE(context.NewId()->Bind(At("192.0.2.1", 7472)));
}

TEST(ManagerTest, OnlyABondThatTakesAnotherAddressIsAnAddressChange) {
  for (const std::string kind : {"bond", "veth"}) {
    TestHost host = ThreeKinds();
    Link& link = host.links.at(static_cast<std::size_t>(host.IndexOf("e0") - 1));
    link.kind = kind;
    TestContext context(host);
    const auto& on_it = context.Listen(At("198.51.100.1", 7471));
    const auto& elsewhere = context.Listen(At("192.0.2.1", 7471));
    link.address.bytes = {2, 0, 0, 0, 0, 9};
    context.manager.SetHost(std::make_shared<Host>(host));
    EXPECT_EQ(on_it.Names(), kind == "bond" ? "ADDR_CHANGE" : "");
    EXPECT_EQ(elsewhere.Names(), "");
  }
}

TEST(IpHeaderTest, PutsIpv4AddressesLastAndUnmapped) {
  const ib::IpHeader header{{Ip("192.0.2.1"), 0x1234}, Ip("192.0.2.2")};
  const std::array<std::uint8_t, ib::IpHeader::kSize> expected{
      0, 0x40, 0x12, 0x34, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,   0, 192, 0,
      2, 1,    0,    0,    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 192, 0, 2,   2};
  EXPECT_THAT(header.Encode(), testing::ElementsAreArray(BytesOf(expected)));
  EXPECT_EQ(ib::IpHeader::Decode(BytesOf(expected)), header);
  EXPECT_EQ(ib::IpHeader::Decode({}), std::nullopt);
}

TEST(TimerQueueTest, RunsWorkInOrderAndSkipsWhatWasCalledOff) {
  TimerQueue timer_queue;
  std::string order;
  const Timer late = timer_queue.After(seconds(2), [&] { order += "c"; });
  Timer dropped = timer_queue.After(seconds(1), [&] { order += "x"; });
  timer_queue.Post({}, [&] {
    order += "a";
    dropped = timer_queue.After(seconds(1), [&] { order += "b"; });
  });
  timer_queue.Advance(seconds(1));
  EXPECT_EQ(order, "ab");
  EXPECT_EQ(timer_queue.UntilNext(), seconds(1));
  timer_queue.Advance(kForever);
  EXPECT_EQ(order, "abc");
}

}  // namespace
}  // namespace portcap::cma
