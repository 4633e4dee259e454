// Faults that operators have met, each staged on a software fabric.

#include "portcap/base/text.h"
#include "portcap/tools/commands/ping/diagnose.h"
#include "portcap/tools/commands/ping/test_hosts.h"
#include "portcap/tools/commands/ping/view.h"

namespace portcap::ping {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Returns the plan.
Plan ExpectPass(const PairReport& pair) {
  EXPECT_FALSE(pair.failure) << pair.failure->cause;
  EXPECT_EQ(pair.timings.read.size(), 3U);
  return pair.plan.value();
}

void ExpectFailure(const PairReport& pair, Step step, const std::string& cause,
                   const std::string& remedy) {
  ASSERT_TRUE(pair.failure) << "it passed, and should have met: " << cause;
  EXPECT_EQ(NameOf(pair.failure->step), NameOf(step));
  EXPECT_THAT(pair.failure->cause, ContainsRegex(cause));
  EXPECT_THAT(pair.failure->remedy, HasSubstr(remedy));
}

std::string OnePort(std::string_view protocol, std::string_view keys) {
  return fmt::format("port = [{{ name = 'hca0/1', protocol = '{}', {} }}]\n", protocol, keys);
}
std::string Roce(std::string_view keys) { return OnePort("roce", keys); }
std::string InfiniBand(std::string_view keys) { return OnePort("infiniband", keys); }

TestHosts AcrossARouter(
    std::string_view route_back = "route = [{ to = 'default', via = '10.2.0.254' }]") {
  return {
      "wire = [{ name = 'x', routers = ['10.1.0.254'] }, { name = 'y', routers = ['10.2.0.254'] }]",
      Roce("wire = 'x', addresses = ['10.1.0.1/24']") +
          "route = [{ to = 'default', via = '10.1.0.254' }]",
      Roce("wire = 'y', addresses = ['10.2.0.1/24']") + std::string(route_back)};
}

TEST(GidTest, TakesTheOneThatIsRoutedAndExplainsTheOthers) {
  const TestHosts hosts = AcrossARouter();
  const Plan plan = ExpectPass(hosts.Ping());
  EXPECT_EQ(plan.client.gid.index, 3);
  EXPECT_EQ(plan.server.gid.gid.ToString(), "::ffff:10.2.0.1");

  constexpr char kRemedy[] = "use GID index 3 on the client and 3 on the server";
  const PairReport link_local = hosts.Ping({.gid_index = 1});
  ExpectFailure(link_local, Step::kWrite, "retry exceeded .status 12.; a link-local GID", kRemedy);
  EXPECT_EQ(link_local.plan->server.gid.index, 1);
  ExpectFailure(hosts.Ping({}, {.gid_index = 2}), Step::kWrite,
                "RoCE v1 cannot cross the router 10.1.0.254", kRemedy);
}

TEST(GidTest, BlamesTheServersMissingRouteBack) {
  ExpectFailure(AcrossARouter("").Ping(), Step::kWrite,
                "on the server, no route to 10.1.0.1 leaves by eth0", "ip route add");
}

TEST(GidTest, AssumesNoIndexAndNoFamily) {
  const TestHosts hosts("", Roce("roce_versions = [2], addresses = ['fd00:db8::5/64']"),
                        Roce("addresses = ['10.0.0.2/24', 'fd00:db8::6/64']"));
  const Plan plan = ExpectPass(hosts.Ping());
  EXPECT_EQ(plan.client.gid.index, 1);
  EXPECT_EQ(plan.server.gid.gid.ToString(), "fd00:db8::6");
  EXPECT_EQ(plan.server.gid.type, GidType::kRoceV2);

  ExpectFailure(hosts.Ping({.gid_index = 3}), Step::kTable,
                "GID index 3 of the client's hca0/1 is empty", "fd00:db8::5 (index 1, RoCE v2)");
  ExpectFailure(hosts.Ping({}, {.gid_index = 0}), Step::kTable, "the RoCE versions differ",
                "use GID index 1 on the client");
  ExpectFailure(hosts.Ping({}, {.gid_index = 3}), Step::kTable, "the address families differ",
                "use GID index 1 on the client");
}

TEST(GidTest, FindsTheVlanThatBothShare) {
  const TestHosts hosts(
      "", Roce("addresses = ['10.0.0.1/24'], vlan = [{ id = 7, addresses = ['10.7.0.1/24'] }]"),
      Roce("addresses = ['10.9.0.2/24'], vlan = [{ id = 7, addresses = ['10.7.0.2/24'] }]"));
  EXPECT_EQ(ExpectPass(hosts.Ping()).server.gid.netdev, "eth0.7");
}

TEST(GidTest, TheServerPicksAmongTwinsByItsOwnRoute) {
  TestHosts hosts("", Roce("addresses = ['10.0.0.1/24']"),
                  Roce("addresses = ['10.0.0.2/24'], vlan = [{ id = 7 }]"));
  Host host = *Must(hosts.server.host->Current());
  std::vector<GidEntry>& gids = host.table.ports[0].gids;
  const GidEntry routed = ExpectPass(hosts.Ping()).server.gid;
  gids.insert(gids.begin(), {99, routed.gid, routed.type, "eth0.7"});
  hosts.server.host = FixedHostSource(host);
  EXPECT_EQ(ExpectPass(hosts.Ping()).server.gid, routed);
}

TEST(GidTest, SaysSoWhenOnlyLinkLocalOnesMatch) {
  const TestHosts hosts("", Roce("addresses = ['10.0.0.1/24']"),
                        Roce("addresses = ['fd00::2/64']"));
  EXPECT_THAT(ExpectPass(hosts.Ping()).notes, ElementsAre(HasSubstr("link-local")));
}

TEST(TableTest, ExplainsAHopelessPair) {
  ExpectFailure(TestHosts("", Roce("roce_versions = [1]"), Roce("roce_versions = [2]")).Ping(),
                Step::kTable, "the RoCE versions differ", "enable one RoCE version");
  ExpectFailure(TestHosts("", Roce("mtu = 1500"), InfiniBand("mtu = 4096")).Ping(), Step::kTable,
                "is RoCE and .* is InfiniBand: the link layers differ", "--peer-device");
  ExpectFailure(TestHosts("", InfiniBand("mtu = 4096"), InfiniBand("state = 'init'")).Ping(),
                Step::kTable, "the server's hca0/1 is not active", "subnet manager");
  TestHosts hosts;
  ExpectFailure(hosts.Ping({.devices = {"iwarp0"}}), Step::kTable, "only rdma_cm", "--sweep");

  Host in_a_pod = *Must(hosts.server.host->Current());
  for (Port& port : in_a_pod.table.ports) port.gids.clear();
  hosts.server.host = FixedHostSource(in_a_pod);
  ExpectFailure(hosts.Ping({.devices = {"mixed0/2"}}), Step::kTable,
                "no GID in this network namespace", "macvlan");
}

TEST(TableTest, MatchesThePortsOfAMixedCardByKind) {
  const TestHosts hosts;
  EXPECT_EQ(ExpectPass(hosts.Ping()).addressing, Addressing::kLid);
  EXPECT_EQ(ExpectPass(hosts.Ping({.gid_index = 0})).addressing, Addressing::kGid);
  EXPECT_EQ(ExpectPass(hosts.Ping({.devices = {"MIXED0:2"}})).server.port, "mixed0/2");
  EXPECT_EQ(ExpectPass(hosts.Ping({}, {.devices = {"eth0"}})).client.port, "mixed0/2");
}

TEST(PartitionTest, PassesOverTwoLimitedMembers) {
  const TestHosts hosts("", InfiniBand("pkeys = [0x7fff, 0x8012, 0x8003]"),
                        InfiniBand("pkeys = [0x7fff, 0, 0x8004, 0x0012]"));
  const Plan plan = ExpectPass(hosts.Ping());
  EXPECT_EQ(plan.client.pkey, (PkeyEntry{1, {0x8012}}));
  EXPECT_EQ(plan.server.pkey, (PkeyEntry{3, {0x0012}}));
  EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("pkey index 0")));
  ExpectPass(hosts.Ping({}, {.pkey = Pkey{0x8012}}));

  constexpr char kRemedy[] = "use pkey 0x8012: index 1 on the client and 3 on the server";
  ExpectFailure(hosts.Ping({.pkey_index = 0}), Step::kTable, "both limited members", kRemedy);
  ExpectFailure(hosts.Ping({.pkey_index = 2}), Step::kTable, "share no partition", kRemedy);
  ExpectFailure(hosts.Ping({.pkey = Pkey{0x8004}}), Step::kTable,
                "the client's hca0/1 is not in partition 0x0004", "portcap ports hca0/1 -v");
  ExpectFailure(hosts.Ping({}, {.pkey_index = 1}), Step::kTable, "pkey index 1 of the server's",
                "-v");
}

TestHosts BehindASmallSwitch(std::string_view sender) {
  return {
      fmt::format("wire = [{{ name = 'x', drop = 1, larger_than = 1500, from = '{}' }}]", sender),
      Roce("wire = 'x', mtu = 9000, addresses = ['10.0.0.1/24']"),
      Roce("wire = 'x', mtu = 9000, addresses = ['10.0.0.2/24']")};
}

TEST(MtuTest, FindsABlackHoleAndItsDirection) {
  const TestHosts hosts = BehindASmallSwitch("a");
  ExpectFailure(hosts.Ping(), Step::kWrite,
                "2048 bytes: retry exceeded.*small messages pass .up to 1024 bytes.*to the server",
                "--mtu 1024");
  ExpectPass(hosts.Ping({.mtu = 1024, .size = 100'001}));
  ExpectPass(hosts.Ping({.size = 1500}, {.size = 65536}));
  ExpectFailure(BehindASmallSwitch("b").Ping(), Step::kRead, "to the client", "--mtu 1024");
}

TEST(MtuTest, TakesTheSmallerUnlessTold) {
  const TestHosts hosts("", Roce("mtu = 9000, addresses = ['10.0.0.1/24']"),
                        Roce("addresses = ['10.0.0.2/24']"));
  const Plan plan = ExpectPass(hosts.Ping());
  EXPECT_EQ(plan.client.mtu, 1024);
  EXPECT_THAT(plan.notes, ElementsAre(HasSubstr("must use 1024")));
  ExpectFailure(hosts.Ping({.mtu = 4096}), Step::kWrite,
                "4096 on the client and 1024 on the server", "--mtu 1024");
  ExpectFailure(hosts.Ping({.mtu = 256}, {.mtu = 1024}), Step::kRead, "status 7.*path MTU",
                "--mtu 256");
  ExpectFailure(hosts.Ping({}, {.mtu = 2048}), Step::kTable, "is 1024, which is less", "smaller");
}

TEST(MtuTest, IsBlamedOnlyForASinglePacket) {
  const TestHosts hosts;
  const Plan plan = hosts.Ping().plan.value();
  Failure failure{{ErrorCode::kUnreachable}, Step::kWrite};
  failure.passed = 4096;
  failure.size = 65536;
  EXPECT_THAT(Diagnose(failure, plan, {}, {}, {}).remedy, HasSubstr("flow control"));

  // As rxe reports a packet that a veth refuses.
  failure = {{ErrorCode::kTransferFailed}, Step::kWrite, Role::kClient,
             IBV_WC_WR_FLUSH_ERR,          1024,         512};
  EXPECT_THAT(Diagnose(failure, plan, {}, {}, {}).remedy, HasSubstr("--mtu 512"));
}

TEST(SilenceTest, SuggestsWhatSuitsThePort) {
  TestHosts hosts;
  Must(hosts.simulation.Apply({fabric::Change::Kind::kSilenceHost, "b"}));
  const auto ping = [&](const Choices& own) {
    return std::async(std::launch::async, [&hosts, own] { return hosts.Ping(own); });
  };
  auto infiniband = ping({});
  auto roce = ping({.devices = {"mixed0/2"}});
  ExpectFailure(hosts.Ping({.devices = {"mixed0/2"}, .tos = 106}), Step::kWrite, "ToS 106",
                "without --tos");
  ExpectFailure(infiniband.get(), Step::kWrite, "retry exceeded", "one subnet");
  ExpectFailure(roce.get(), Step::kWrite, "retry exceeded", "ping -I eth0 198.51.100.2");
}

TEST(SweepTest, TakesIwarpThroughRdmaCmAndPassesOverUnlikePorts) {
  TestHosts hosts;
  const ManualReport report = hosts.Run({.sweep = true});
  EXPECT_EQ(ExpectPass(report.pairs.at(0)).addressing, Addressing::kRdmaCm);
  EXPECT_EQ(cli::RenderSweep(report), R"(from a (rows) to b (columns)

          iwarp0/1  mixed0/1  mixed0/2
iwarp0/1  ok        -         -
mixed0/1  -         ok        -
mixed0/2  -         -         ok

3 of 3 pairs passed; - marks ports of different kinds
)");
}

TEST(SweepTest, GivesUpOnADeadIwarpPairAndGoesOn) {
  TestHosts hosts;
  Must(hosts.simulation.SetFaults("iwarp", {.drop = 1, .larger_than = 1000}));
  TestServer server(hosts.server, {.timeout = 2 * kTimeout});
  const ManualOptions options{.sweep = true,
                              .timeout = kTimeout,
                              .probe_timeout = std::chrono::seconds(1),
                              .token = kToken};
  const ManualReport report = Must(RunManualClient(server.endpoints(), options, hosts.client));
  ExpectFailure(report.pairs.front(), Step::kRdmaCm, "1 s", "full-sized packets");
  EXPECT_EQ(report.pairs.size(), 9U);
}

// Each rail is a wire and a subnet of its own.
TEST(SweepTest, ShowsRailsThatCannotReachEachOther) {
  std::string wires;
  std::array<std::string, 2> ports;
  for (int rail = 0; rail < 8; ++rail) {
    wires += fmt::format("[[wire]]\nname = 'r{}'\n", rail);
    for (const std::size_t host : {0U, 1U}) {
      ports.at(host) += fmt::format(
          "[[host.port]]\nname = 'mlx5_{0}/1'\nprotocol = 'roce'\nwire = 'r{0}'\n"
          "addresses = ['10.0.{0}.{1}/24']\nstate = '{2}'\n",
          rail, host + 1, rail == 7 && host == 1 ? "down" : "active");
    }
  }
  const TestHosts hosts(wires, ports[0], ports[1]);
  const Deadline one_after_another(49 * std::chrono::milliseconds(800));
  const std::string text = cli::RenderSweep(hosts.Run({.sweep = true}));
  EXPECT_LT(one_after_another.Elapsed(), one_after_another.timeout() / 2);
  EXPECT_THAT(text, ContainsRegex("\nmlx5_1/1 +silent +ok( +silent){5} +down\n"));
  for (const char* words :
       {"7 of 64 pairs passed\n",
        "mlx5_3/1 to mlx5_6/1: RDMA WRITE of 1 byte: retry exceeded (status 12); no route to "
        "10.0.6.2 leaves by eth3; the port in its subnet is mlx5_6/1\n"
        "  from ::ffff:10.0.3.1 (index 3, RoCE v2) to ::ffff:10.0.6.2 (index 3, RoCE v2)\n",
        "mlx5_0/1 to mlx5_7/1 and 7 more: the server's mlx5_7/1 is not active"}) {
    EXPECT_THAT(text, HasSubstr(words));
  }
  EXPECT_EQ(ExpectPass(hosts.Ping({.devices = {"mlx5_4"}})).server.port, "mlx5_4/1");
}

TEST(SweepTest, FoldsAWideGrid) {
  ManualReport report;
  for (int i = 0; i < 20; ++i) {
    report.server_ports.push_back(fmt::format("rocep{}s0f0/1", i));
    report.pairs.push_back({"hca0/1", report.server_ports.back()});
  }
  const std::string text = cli::RenderSweep(report);
  for (const std::string& name : report.server_ports) EXPECT_THAT(text, HasSubstr(name));
  for (const std::string_view line : Split(text, '\n')) EXPECT_LE(line.size(), 100U);
}

// Stands between ping and one end's device, for what no fabric file can stage.
class SpyTest : public testing::Test {
 protected:
  struct Spy {
    Provider real;
    BaseVerbs verbs;
    BaseVerbs spied;
    decltype(ibv_context_ops::post_send) post_send;
    ibv_ah_attr address;
    int rtr_error;
    std::optional<ibv_wr_opcode> cut_short;
  };

  static void Watch(Environment& environment) {
    spy = {environment.provider, environment.provider.Query<BaseVerbs>({"mixed0", 2}).value()};
    spy.spied = spy.verbs;
    spy.spied.open_device = OpenDevice;
    spy.spied.modify_qp = ModifyQp;
    environment.provider.query_interface = [](void*, const InterfaceGuid*, const PortName*) {
      return static_cast<const void*>(&spy.spied);
    };
  }

  static ibv_context* OpenDevice(void* self, const char* name) {
    ibv_context* context = spy.verbs.open_device(self, name);
    spy.post_send = std::exchange(context->ops.post_send, PostSend);
    return context;
  }

  static int PostSend(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    if (request->opcode == spy.cut_short && request->sg_list->length > 4096) {
      --request->sg_list->length;
    }
    return spy.post_send(qp, request, refused);
  }

  static int ModifyQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    if (attributes->qp_state == IBV_QPS_RTR) {
      spy.address = attributes->ah_attr;
      if (spy.rtr_error != 0) return spy.rtr_error;
    }
    return spy.verbs.modify_qp(qp, attributes, mask);
  }

  static inline Spy spy;
  TestHosts hosts_;
};

TEST_F(SpyTest, TheServerFollowsTheClientsClassUnlessItHasItsOwn) {
  Watch(hosts_.server);
  EXPECT_THAT(ExpectPass(hosts_.Ping({.tos = 106, .service_level = 3})).notes, IsEmpty());
  EXPECT_EQ(spy.address.is_global, 1);
  EXPECT_EQ(spy.address.grh.traffic_class, 106);
  EXPECT_EQ(spy.address.sl, 3);
  EXPECT_EQ(ExpectPass(hosts_.Ping({.tos = 106}, {.tos = 41})).client.tos, 106);
  EXPECT_EQ(spy.address.grh.traffic_class, 41);
}

TEST_F(SpyTest, NamesTheEndThatCannotReachRtr) {
  Watch(hosts_.server);
  spy.rtr_error = ETIMEDOUT;
  ExpectFailure(hosts_.Ping({.devices = {"mixed0/2"}, .gid_index = 1}), Step::kRtr,
                "^on the server, cannot move the queue pair to RTR: .*timed out; a link-local GID",
                "GID index 3");
}

TEST_F(SpyTest, NoticesOneMissingByte) {
  Watch(hosts_.client);
  for (const auto& [opcode, step] :
       {std::pair(IBV_WR_RDMA_WRITE, Step::kWrite), std::pair(IBV_WR_SEND, Step::kSend),
        std::pair(IBV_WR_RDMA_READ, Step::kRead)}) {
    spy.cut_short = opcode;
    ExpectFailure(hosts_.Ping({.size = 5000}), step, "in round 1 arrived changed",
                  "error counters");
  }
}

}  // namespace
}  // namespace portcap::ping
