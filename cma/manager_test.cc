// What the differential tests cannot ask of a kernel: scarce port numbers, unprivileged callers,
// exact times, and what is left afterwards.

#include <set>

#include "portcap/cma/ip_header.h"
#include "portcap/cma/test_site.h"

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
    TestSite site(ThreeKinds());
    const auto bind = [&](const Side& side) {
      auto& id = site.NewId(side.space);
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
  TestSite site(ThreeKinds());
  auto& id = site.NewId();
  EXPECT_THAT(id->Bind(At("0.0.0.0", 1023)), Refused(EACCES));
  id->AllowLowPorts();
  EXPECT_TRUE(id->Bind(At("0.0.0.0", 1023)));
  EXPECT_TRUE(site.NewId()->Bind(At("0.0.0.0", 1024)));
}

TEST(PortNumbersTest, EphemeralNumbersRunOutAndComeBack) {
  TestSite site(ThreeKinds(), {.first_ephemeral_port = 5000, .last_ephemeral_port = 5002});
  std::vector<TestSite::Watched*> ids;
  std::set<int> numbers;
  for (int i = 0; i < 3; ++i) {
    ids.push_back(&site.NewId());
    Must((*ids.back())->Bind(At("0.0.0.0")));
    numbers.insert((*ids.back())->ends().source.port());
  }
  EXPECT_THAT(numbers, testing::ElementsAre(5000, 5001, 5002));
  EXPECT_THAT(site.NewId()->Bind(At("0.0.0.0")), Refused(EADDRNOTAVAIL));
  ids[0]->id.reset();
  EXPECT_TRUE(site.NewId()->Bind(At("0.0.0.0")));
}

TEST(PortNumbersTest, DifferentDestinationsShareAnEphemeralNumber) {
  TestSite site(ThreeKinds(), {.first_ephemeral_port = 5000, .last_ephemeral_port = 5001});
  const auto resolve = [&](std::uint16_t port) {
    return site.NewId()->ResolveAddress(std::nullopt, At("192.0.2.1", port), {});
  };
  for (const bool first : {true, true, false, false}) EXPECT_TRUE(resolve(first ? 1 : 2));
  EXPECT_THAT(resolve(2), Refused(EADDRNOTAVAIL));
}

TEST(ManagerTest, ASilentNeighbourFailsExactlyWhenTimeIsUp) {
  TestSite site(ThreeKinds());
  auto& id = site.NewId();
  Must(id->ResolveAddress(std::nullopt, At("198.51.100.9"), seconds(30)));
  site.timeline.Advance(seconds(30) - milliseconds(1));
  EXPECT_EQ(id.Names(), "");
  site.timeline.Advance(milliseconds(1));
  EXPECT_EQ(id.Names(), "ADDR_ERROR(-110)");
  EXPECT_EQ(id->state(), Id::State::kBound);
  EXPECT_EQ(site.asked.size(), 4U);
}

TEST(ManagerTest, RoutingErrorsKeepTheirErrnosAndCauses) {
  TestHost host = ThreeKinds();
  host.ip->routes.push_back({.type = RouteType::kProhibit, .to = Net("10.1.0.0/16")});
  host.ip->routes.push_back({.type = RouteType::kUnreachable, .to = Net("10.2.0.0/16")});
  host.AddRoute("10.3.0.0/16", "ib0", "192.0.2.9");
  TestSite site(host);
  const auto resolve = [&](std::string_view address) {
    return site.NewId()->ResolveAddress(std::nullopt, At(address), {});
  };
  EXPECT_THAT(resolve("10.0.0.1"), FailsWith(ErrorCode::kNoRoute, "no route to 10.0.0.1"));
  EXPECT_THAT(resolve("10.0.0.1"), Refused(ENETUNREACH));
  EXPECT_THAT(resolve("10.1.0.1"), Refused(EACCES));
  EXPECT_THAT(resolve("10.2.0.1"), Refused(EHOSTUNREACH));
  EXPECT_THAT(resolve("10.3.0.1"), Refused(EADDRNOTAVAIL));
}

TEST(ManagerTest, AFullBacklogLeavesARequestToBeSentAgain) {
  TestSite site(ThreeKinds());
  auto& listener = site.Listen(At("0.0.0.0", 7471), PortSpace::kTcp, 1);
  site.Connect(At("198.51.100.1", 7471));
  const auto& second = site.Connect(At("198.51.100.1", 7471));
  EXPECT_EQ(listener.requests.size(), 1U);
  EXPECT_EQ(second.Names(), "");
  EXPECT_EQ(site.Connect(At("203.0.113.1", 7471)).Names(), "REJECTED(-104)");

  listener->MakeRoom();
  site.timeline.Advance(seconds(5));
  EXPECT_EQ(listener.requests.size(), 2U);
}

TEST(ManagerTest, AWildcardListenerHearsPortsThatAppearLater) {
  Host bare = ThreeKinds();
  bare.table.ports.clear();
  TestSite site(bare);
  const auto& listener = site.Listen(At("0.0.0.0", 7471));
  site.manager.SetHost(std::make_shared<Host>(ThreeKinds()));
  for (const char* address : {"192.0.2.1", "198.51.100.1", "203.0.113.1"}) {
    site.Connect(At(address, 7471));
  }
  EXPECT_EQ(listener.requests.size(), 3U);
}

TEST(ManagerTest, RemovalTellsEachIdOnTheDeviceAndFreesWhatItHeld) {
  TestSite site(ThreeKinds());
  const auto& wildcard = site.Listen(At("0.0.0.0", 7471));
  const auto& bound = site.Listen(At("192.0.2.1", 7472));
  const auto& on_roce = site.Connect(At("198.51.100.1", 7471));
  const auto& on_iwarp = site.Connect(At("203.0.113.1", 7471));

  Host replaced = ThreeKinds();
  for (Port& port : replaced.table.ports) port.device.index = 8;
  site.manager.SetHost(std::make_shared<Host>(replaced));
  site.timeline.Advance(seconds(100));

  EXPECT_EQ(wildcard.Names(), "");
  for (const auto* id : {&bound, &on_roce, &on_iwarp}) EXPECT_EQ(id->Names(), "DEVICE_REMOVAL");
  EXPECT_EQ(site.manager.TakeCensus().port_numbers, 1U);
  EXPECT_EQ(site.manager.TakeCensus().handshakes, 0U);
  EXPECT_EQ(site.timeline.pending(), 0U);
  EXPECT_TRUE(site.NewId()->Bind(At("192.0.2.1", 7472)));
}

TEST(ManagerTest, OnlyABondThatTakesAnotherAddressIsAnAddressChange) {
  for (const std::string kind : {"bond", "veth"}) {
    TestHost host = ThreeKinds();
    Link& link = host.links.at(static_cast<std::size_t>(host.IndexOf("e0") - 1));
    link.kind = kind;
    TestSite site(host);
    const auto& on_it = site.Listen(At("198.51.100.1", 7471));
    const auto& elsewhere = site.Listen(At("192.0.2.1", 7471));
    link.address.bytes = {2, 0, 0, 0, 0, 9};
    site.manager.SetHost(std::make_shared<Host>(host));
    EXPECT_EQ(on_it.Names(), kind == "bond" ? "ADDR_CHANGE" : "");
    EXPECT_EQ(elsewhere.Names(), "");
  }
}

TEST(IpHeaderTest, PutsIpv4AddressesLastAndUnmapped) {
  const IpHeader header{{Ip("192.0.2.1"), 0x1234}, Ip("192.0.2.2")};
  const std::array<std::uint8_t, IpHeader::kSize> expected{
      0, 0x40, 0x12, 0x34, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,   0, 192, 0,
      2, 1,    0,    0,    0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 192, 0, 2,   2};
  EXPECT_THAT(header.Encode(), testing::ElementsAreArray(BytesOf(expected)));
  EXPECT_EQ(IpHeader::Decode(BytesOf(expected)), header);
  EXPECT_EQ(IpHeader::Decode({}), std::nullopt);
}

TEST(TimelineTest, RunsWorkInOrderAndSkipsWhatWasCalledOff) {
  Timeline timeline;
  std::string order;
  const Timer late = timeline.After(seconds(2), [&] { order += "c"; });
  Timer dropped = timeline.After(seconds(1), [&] { order += "x"; });
  timeline.Post({}, [&] {
    order += "a";
    dropped = timeline.After(seconds(1), [&] { order += "b"; });
  });
  timeline.Advance(seconds(1));
  EXPECT_EQ(order, "ab");
  EXPECT_EQ(timeline.UntilNext(), seconds(1));
  timeline.Advance(kForever);
  EXPECT_EQ(order, "abc");
}

}  // namespace
}  // namespace portcap::cma
