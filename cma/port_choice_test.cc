// Each choice follows its own flag. The ports here are made up, so that flags which agree on all
// real hardware differ.

#include <set>

#include "portcap/base/text.h"
#include "portcap/cma/test_context.h"

namespace portcap::cma {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr int kInfiniBand = 1;
constexpr int kRoce = 2;
constexpr int kIwarp = 3;
constexpr std::uint32_t kInitState = 1;

Host With(int number, std::initializer_list<std::pair<Cap, bool>> flags) {
  Host host = ThreeKinds();
  for (const auto& [cap, value] : flags) {
    host.table.ports.at(static_cast<std::size_t>(number - 1)).caps.Set(cap, value);
  }
  return host;
}

Settings Without(Quirk quirk) {
  Settings settings;
  settings.quirks.Set(quirk, false);
  return settings;
}

std::set<std::string> Asked(const TestContext& context) {
  return {context.asked.begin(), context.asked.end()};
}

// What the choices come to, for comparing two hosts.
std::string Choices(const Host& host, std::string_view address) {
  TestContext context(host);
  const auto& listener = context.Listen(At("0.0.0.0", 7471));
  const auto& client = context.Connect(At(address, 7471));
  std::string choices = client->port()->Name() + " " + PkeyOf(client->ends()).ToString() + " " +
                        std::to_string(listener.requests.size());
  for (const std::string& question : Asked(context)) choices += ", " + question;
  return choices;
}

TEST(PortChoiceTest, OneListenerHearsEachPortOfADeviceThroughThatPortsCm) {
  EXPECT_EQ(Choices(ThreeKinds(), "192.0.2.129"),
            "card0/1 0x8001 1, datagram card0/1, path card0/1");
  EXPECT_EQ(Choices(ThreeKinds(), "198.51.100.1"), "card0/2 0xffff 1, datagram card0/2");
  EXPECT_EQ(Choices(ThreeKinds(), "203.0.113.1"), "card0/3 0xffff 1, stream card0/3");
}

TEST(PortChoiceTest, ABoundListenerUsesItsOwnPortsCmAndNotTheFirstPorts) {
  TestContext context(ThreeKinds());
  const auto& listener = context.Listen(At("203.0.113.1", 7471));
  const auto& client = context.Connect(At("203.0.113.1", 7471));
  ASSERT_EQ(listener.requests.size(), 1U);
  Must((*listener.requests[0])->Accept({.qp_number = 9}));
  context.Settle();
  EXPECT_EQ(client.Names(), "ESTABLISHED");
  EXPECT_EQ((*listener.requests[0])->port()->number, kIwarp);
}

TEST(PortChoiceTest, NamesAndNodeTypesDecideNothing) {
  Host host = ThreeKinds();
  for (Port& port : host.table.ports) {
    port.protocol = Protocol::kEfa;
    port.link_layer = LinkLayer::kUnknown;
    port.device.node_type = NodeType::kRnic;
    port.caps.Set(Cap::kIbMgmt, !port.Has(Cap::kIbMgmt));
  }
  for (const char* address : {"192.0.2.129", "198.51.100.1", "203.0.113.1"}) {
    EXPECT_EQ(Choices(host, address), Choices(ThreeKinds(), address));
  }
}

TEST(PortChoiceTest, TheCmFollowsIbCmAndIwCm) {
  EXPECT_EQ(Choices(With(kRoce, {{Cap::kIbCm, false}, {Cap::kIwCm, true}}), "198.51.100.1"),
            "card0/2 0xffff 1, stream card0/2");
  TestContext neither(With(kRoce, {{Cap::kIbCm, false}}));
  EXPECT_THAT(neither.NewId()->Bind(At("198.51.100.1")), Refused(ENODEV));
}

TEST(PortChoiceTest, TheArpTypeFollowsTechIb) {
  TestContext not_infiniband(With(kInfiniBand, {{Cap::kTechIb, false}}));
  EXPECT_THAT(not_infiniband.NewId()->Bind(At("192.0.2.1")), Refused(ENODEV));
  TestContext not_ethernet(With(kRoce, {{Cap::kTechIb, true}}));
  EXPECT_THAT(not_ethernet.NewId()->Bind(At("198.51.100.1")), Refused(ENODEV));
}

TEST(PortChoiceTest, ThePkeyFollowsTechIb) {
  for (const bool tech_ib : {true, false}) {
    TestContext context(With(kInfiniBand, {{Cap::kTechIb, tech_ib}}),
                        Without(Quirk::kNoAfIbOnRoce));
    auto& id = context.NewId();
    Must(id->Bind(AtGid("fe80::1", 0, Pkey{0x8001})));
    EXPECT_EQ(Must(id->QpAttributes(kInitState)).pkey_index, tech_ib ? 3 : 0);
  }
}

TEST(PortChoiceTest, AfIbFollowsItsFlagAndNotIbMgmt) {
  TestContext no_management(With(kInfiniBand, {{Cap::kIbMgmt, false}, {Cap::kIbMad, false}}));
  EXPECT_TRUE(no_management.NewId()->Bind(AtGid("fe80::1")));

  TestContext no_af_ib(With(kInfiniBand, {{Cap::kAfIb, false}}));
  EXPECT_THAT(no_af_ib.NewId()->Bind(AtGid("fe80::1")), Refused(ENODEV));
  EXPECT_THAT(no_af_ib.NewId()->ResolveAddress(std::nullopt, AtGid("fe80::2"), {}),
              Refused(ENODEV));
  EXPECT_TRUE(no_af_ib.NewId()->Bind(At("192.0.2.1")));
}

TEST(PortChoiceTest, TheIpoibPortSpaceFollowsItsFlag) {
  const auto bind = [](const Host& host, std::string_view address) {
    return TestContext(host).NewId(PortSpace::kIpoib)->Bind(At(address));
  };
  EXPECT_TRUE(bind(ThreeKinds(), "192.0.2.1"));
  EXPECT_THAT(bind(ThreeKinds(), "198.51.100.1"), Refused(EINVAL));
  EXPECT_THAT(bind(With(kInfiniBand, {{Cap::kIpoib, false}}), "192.0.2.1"), Refused(EINVAL));
  EXPECT_TRUE(bind(With(kRoce, {{Cap::kIpoib, true}}), "198.51.100.1"));
}

TEST(PortChoiceTest, PathsComeFromTheAdministratorOnlyWithIbSa) {
  Host host = With(kRoce, {{Cap::kIbSa, true}});
  host.table.ports[kRoce - 1].sm_lid = 1;
  EXPECT_EQ(Choices(host, "198.51.100.1"), "card0/2 0xffff 1, datagram card0/2, path card0/2");

  TestContext context(With(kInfiniBand, {{Cap::kIbSa, false}}));
  EXPECT_THAT(context.Routed(At("192.0.2.1", 7471))->Connect({}), Refused(ENOSYS));
  EXPECT_THAT(context.asked, IsEmpty());
}

TEST(PortChoiceTest, GroupsAreJoinedThroughTheAdministratorOnlyWithIbMcast) {
  const auto join = [](const Host& host, std::string_view source) -> std::string {
    TestContext context(host);
    auto& id = context.NewId(PortSpace::kUdp);
    Must(id->Bind(At(source)));
    Gid group;
    const auto joined = id->Join(At("239.1.2.3"), [&](const Event& event) {
      group = Load<Gid>(BytesOf(event.address.grh.dgid));
    });
    context.Settle();
    if (!joined) return ErrnoText(joined.error().os_error);
    return group.ToString() + (context.asked.empty() ? "" : " from the administrator");
  };
  EXPECT_EQ(join(ThreeKinds(), "192.0.2.129"), "ff10:4001:8001::f01:203 from the administrator");
  EXPECT_EQ(join(ThreeKinds(), "198.51.100.1"), "::ffff:239.1.2.3");
  EXPECT_EQ(join(ThreeKinds(), "203.0.113.1"), ErrnoText(ENOSYS));
  EXPECT_EQ(join(With(kInfiniBand, {{Cap::kIbMcast, false}}), "192.0.2.1"), ErrnoText(ENOSYS));
}

TEST(QuirkTest, AfIbOverRoceFailsAsOnLinux) {
  TestContext context(ThreeKinds());
  EXPECT_THAT(context.NewId()->Bind(AtGid("2001:db8::1")), Refused(ENODEV));
  auto& id = context.NewId();
  Must(id->ResolveAddress(std::nullopt, AtGid("2001:db8::1", 7471), {}));
  context.Settle();
  EXPECT_EQ(id.Names(), "ADDR_RESOLVED");
  EXPECT_THAT(id->ResolveRoute(std::chrono::seconds(1)), Refused(ENODEV));
}

TEST(QuirkTest, WithoutItAfIbConnectsOverRoce) {
  for (const char* gid : {"2001:db8::1", "::ffff:198.51.100.1"}) {
    TestContext context(ThreeKinds(), Without(Quirk::kNoAfIbOnRoce));
    const auto& listener = context.Listen(AtGid(gid, 7471));
    auto& client = context.Routed(AtGid(gid, 7471));
    Bytes whole_message(92, std::byte{7});  // No room goes to an IP header.
    whole_message[0] = {};
    Must(client->Connect({.qp_number = 8, .private_data = whole_message}));
    context.Settle();
    ASSERT_EQ(listener.requests.size(), 1U);
    auto& server = *listener.requests[0];
    EXPECT_EQ(server.events[0].peer.private_data, whole_message);
    Must(server->Accept({.qp_number = 9}));
    context.Settle();
    Must(client->Confirm());
    context.Settle();
    EXPECT_EQ(client.Names(), "CONNECT_RESPONSE");
    EXPECT_EQ(server.Names(), "CONNECT_REQUEST ESTABLISHED");
    EXPECT_EQ(server->port()->number, kRoce);
    EXPECT_EQ(server->ends().source.family(), Family::kIb);
    EXPECT_THAT(Asked(context), ElementsAre("datagram card0/2"));
  }
}

TEST(QuirkTest, LoopbackReachesALocalListenerOnlyWithoutTheQuirk) {
  TestContext linux_like(ThreeKinds());
  linux_like.Listen(At("0.0.0.0", 7471));
  EXPECT_EQ(linux_like.Connect(At("127.0.0.1", 7471)).Names(), "REJECTED(28)");

  TestContext context(ThreeKinds(), Without(Quirk::kNoLoopbackAddress));
  const auto& listener = context.Listen(At("::", 7471));
  EXPECT_EQ(context.Connect(At("127.0.0.1", 7471))->ends().destination.ip(), Ip("192.0.2.1"));
  EXPECT_EQ(context.Connect(At("::1", 7471))->ends().destination.ip(), Ip("2001:db8::1"));
  EXPECT_EQ(listener.requests.size(), 2U);
}

TEST(QuirkTest, Ipv6GroupsOnRoce) {
  const auto join = [](Settings settings) {
    TestContext context(ThreeKinds(), std::move(settings));
    auto& id = context.NewId(PortSpace::kUdp);
    Must(id->Bind(At("2001:db8::1")));
    const auto joined = id->Join(At("ff0e::1"), [](const Event&) {});
    return joined ? 0 : joined.error().os_error;
  };
  EXPECT_EQ(join({}), 524);
  EXPECT_EQ(join(Without(Quirk::kNoIpv6MulticastOnRoce)), 0);
}

TEST(QuirkTest, AnIwarpRefusalFailsTheCallOrElseIsAnEvent) {
  TestContext like_siw(ThreeKinds());
  EXPECT_THAT(like_siw.Routed(At("203.0.113.1", 7471))->Connect({}), Refused(ECONNREFUSED));
  TestContext context(ThreeKinds(), Without(Quirk::kIwarpRefusalFailsCall));
  EXPECT_EQ(context.Connect(At("203.0.113.1", 7471)).Names(), "REJECTED(-111)");
}

TEST(QuirkTest, AnIpv6ListenerHearsIpv4OnIwarpOnlyWithoutTheQuirk) {
  for (const bool quirk : {true, false}) {
    TestContext context(ThreeKinds(), quirk ? Settings{} : Without(Quirk::kNoDualStackOnIwarp));
    const auto& listener = context.Listen(At("::", 7471));
    EXPECT_EQ(context.Connect(At("203.0.113.1", 7471)).Names(), quirk ? "REJECTED(-104)" : "");
    EXPECT_EQ(listener.requests.size(), quirk ? 0U : 1U);
  }
}

TEST(QuirkTest, IwarpDepthsInEstablished) {
  for (const bool quirk : {true, false}) {
    TestContext context(ThreeKinds(), quirk ? Settings{} : Without(Quirk::kIwarpSwappedDepths));
    const auto& listener = context.Listen(At("0.0.0.0", 7471));
    auto& client = context.Routed(At("203.0.113.1", 7471));
    Must(client->Connect({.qp_number = 8, .responder_resources = 2, .initiator_depth = 5}));
    context.Settle();
    Must((*listener.requests.at(0))->Accept({.responder_resources = 5, .initiator_depth = 2}));
    context.Settle();
    EXPECT_EQ(client.events.at(0).peer.initiator_depth, quirk ? 2 : 5);
  }
}

}  // namespace
}  // namespace portcap::cma
