// Each fact that keeps two hosts apart, alone and among other hosts.

#include "portcap/tools/commands/compare/test_hosts.h"

namespace portcap::compare {
namespace {

TestHost Peer(int n) { return Roce({fmt::format("192.0.2.{}/24", n)}); }

TestHost Renamed(TestHost host) {
  for (Port& port : host.table.ports) port.device.name.replace(0, 4, "bnxt");
  return host;
}

// The pair's error must still name both hosts when six others, which `other` makes, come first.
void ExpectErrorAloneAndAmongOthers(const std::string& id, const Host& a, const Host& b,
                                    const std::function<Host(int)>& other) {
  EXPECT_THAT(Conflicts({a, b}), Contains(StartsWith("error " + id)));
  std::vector<Host> hosts;
  for (int n = 1; n <= 6; ++n) hosts.push_back(other(n));
  hosts.insert(hosts.end(), {a, b});
  std::vector<std::string> named;
  for (const Finding& finding : FindConflicts(Cluster(hosts))) {
    if (finding.id != id || finding.severity != Severity::kError) continue;
    for (const Side& side : finding.sides)
      named.insert(named.end(), side.hosts.begin(), side.hosts.end());
  }
  EXPECT_THAT(named, testing::IsSupersetOf({"n7", "n8"})) << id;
}

TEST(AmongOthersTest, TwoHostsShareNoPartition) {
  const auto in_both = [](int) { return InfiniBand({{0, {0x8001}}, {1, {0x8002}}}); };
  ExpectErrorAloneAndAmongOthers("partition", InfiniBand({{0, {0x8001}}}),
                                 InfiniBand({{0, {0x8002}}}), in_both);
  ExpectErrorAloneAndAmongOthers("partition", InfiniBand({{0, {0x0001}}}),
                                 InfiniBand({{0, {0x0001}}}), in_both);
}

TEST(AmongOthersTest, TwoHostsAreLimitedMembersOfAnIpoibSubnet) {
  const auto member = [](int n, std::uint16_t pkey = 0x8123) {
    return InfiniBand({{0, kDefaultPkey}, {1, {pkey}}}, 0x8123, fmt::format("192.0.2.{}/24", n));
  };
  ExpectErrorAloneAndAmongOthers("limited_members", member(7, 0x0123), member(8, 0x0123), member);
}

TEST(AmongOthersTest, TwoSubnetsReachOnlyAThird) {
  const auto routed = [](const std::string& net, int n, const char* to) {
    TestHost host = Roce({fmt::format("{}.{}/24", net, n)});
    host.AddRoute(to, "eth0", net + ".254");
    return host;
  };
  ExpectErrorAloneAndAmongOthers("subnet", routed("198.51.100", 1, "192.0.2.0/24"),
                                 routed("203.0.113", 1, "192.0.2.0/24"),
                                 [&](int n) { return routed("192.0.2", n, "0.0.0.0/0"); });
}

TEST(AmongOthersTest, MostHostsHaveTheFault) {
  const auto bare = [](int n) {
    TestHost host = Rails(n);
    host.ip->addresses.pop_back();
    return host;
  };
  ExpectErrorAloneAndAmongOthers("no_address", Rails(7), bare(8), bare);
  std::vector<Host> hosts{Rails(1), Rails(2), Rails(3)};
  hosts[1].table.ports[1].state = hosts[2].table.ports[1].state = PortState::kDown;
  EXPECT_THAT(Conflicts(hosts), ElementsAre("warning port_down: active = n1; not active = n[2-3]"));
}

TEST(AmongOthersTest, ANoteSaysWhenPairsWereLeftUntried) {
  std::vector<Host> hosts;
  for (int n = 1; n <= 128; ++n) hosts.push_back(Peer(n));
  EXPECT_THAT(FindConflicts(Cluster(hosts)), IsEmpty());
  hosts.push_back(Peer(129));
  EXPECT_THAT(FindConflicts(Cluster(hosts)),
              ElementsAre(testing::Field(&Finding::id, "pairs_untried")));
}

TEST(UnlikeNamesTest, ReadDepthsDiffer) {
  TestHost shallow = Peer(1);
  TestHost deep = Renamed(Peer(2));
  shallow.table.ports[0].device.read_depth = {16, 16, 4096};
  deep.table.ports[0].device.read_depth = {126, 126, 4096};
  EXPECT_THAT(
      Conflicts({shallow, deep}),
      ElementsAre(
          "warning read_depth: read depth 16 out, 16 in = n1; read depth 126 out, 126 in = n2"));
  EXPECT_THAT(FindConflicts(Cluster({deep, shallow})).at(0).remedy, HasSubstr("-o 16"));
}

TEST(UnlikeNamesTest, PortsAreStillPaired) {
  EXPECT_THAT(Conflicts({InfiniBand({{0, {0x8001}}}), Renamed(InfiniBand({{0, {0x8002}}}))}),
              ElementsAre(StartsWith("error partition")));
  EXPECT_THAT(Conflicts({Peer(1), Renamed(Roce({"203.0.113.1/24"}))}),
              ElementsAre(StartsWith("error subnet")));
  EXPECT_THAT(Conflicts({Rails(1), Renamed(Roce({"203.0.113.1/24"}))}),
              ElementsAre(StartsWith("error subnet")));
  EXPECT_THAT(Conflicts({Rails(1), Renamed(Roce({"198.51.100.2/24", "192.0.2.2/24"}))}), IsEmpty());
}

TEST(UnlikeNamesTest, NeedNoRouteWhereAnotherTransportJoinsTheHosts) {
  std::vector<Host> hosts{Renamed(Peer(1)), Renamed(Roce({"203.0.113.1/24"}))};
  hosts[1].table.ports[0].device.name = "irdma0";
  for (Host& host : hosts)
    host.table.ports.push_back(InfiniBand({{0, kDefaultPkey}}).table.ports[0]);
  EXPECT_THAT(Conflicts(hosts), IsEmpty());
}

TEST(BothEndsTest, APortWithoutAConnectionManagerHasATransportToo) {
  TestHost efa;
  efa.AddPort("efa_0", Protocol::kEfa, std::nullopt, {});
  EXPECT_THAT(Conflicts({Peer(1), efa}), ElementsAre("error link_layer: RoCE = n1; EFA = n2"));
  EXPECT_THAT(FindConflicts(Cluster({efa, efa})),
              ElementsAre(testing::Field(&Finding::id, "ports_unchecked")));
}

TEST(BothEndsTest, GidsTellTheAddressFamilyWhereRoutesAreUnknown) {
  std::vector<Host> hosts{Peer(1), Roce({"2001:db8::2/64"})};
  for (Host& host : hosts) host.ip.reset();
  EXPECT_THAT(Conflicts(hosts),
              ElementsAre("error address_family: only IPv4 = n1; only IPv6 = n2"));
}

TEST(BothEndsTest, InfiniBandSubnetsDifferInPrefixOrRepeatALid) {
  std::vector<Host> hosts(2, InfiniBand({{0, kDefaultPkey}}));
  Port& port = hosts[1].table.ports[0];
  port.sm_lid.reset();
  EXPECT_THAT(Conflicts(hosts), IsEmpty());
  port.gids[0].gid = Ip("fec0::2").ToGid();
  EXPECT_THAT(Conflicts(hosts), ElementsAre(StartsWith("warning ib_subnet: prefix")));
  port.gids[0].gid = Ip("fe80::2").ToGid();
  port.lid = hosts[0].table.ports[0].lid = 5;
  EXPECT_THAT(Conflicts(hosts), ElementsAre("warning ib_subnet: LID 5 = n[1-2]"));
}

TestHost OnVlan(int n, const std::string& name, int mtu = 9000) {
  TestHost host;
  const std::string address = fmt::format("192.0.2.{}", n);
  host.AddLink("eth0").mtu = 9000;
  Link& vlan = host.AddLink(name, {address + "/24"});
  vlan.kind = "vlan";
  vlan.parent = host.IndexOf("eth0");
  vlan.mtu = mtu;
  host.AddPort("mlx5_0", Protocol::kRoce, "eth0", {V2(3, address, name)}).mtu = 4096;
  return host;
}

TEST(BothEndsTest, VlansAndTheirMtus) {
  const TestHost usual = OnVlan(1, "eth0.100");
  EXPECT_THAT(Conflicts({usual, OnVlan(2, "vlan100"), OnVlan(3, "storage")}), IsEmpty());
  EXPECT_THAT(Conflicts({usual, OnVlan(2, "eth0.200")}),
              ElementsAre("warning vlan: VLAN 100 = n1; VLAN 200 = n2"));
  EXPECT_THAT(Conflicts({usual, Peer(2)}),
              ElementsAre("warning vlan: VLAN 100 = n1; untagged = n2"));
  EXPECT_THAT(Conflicts({usual, OnVlan(2, "eth0.100", 1500)}),
              ElementsAre("error mtu: MTU 4096 = n1; MTU 1024 = n2"));
}

// Two healthy hosts, of which a test spoils the second.
class OneEndTest : public testing::Test {
 protected:
  std::vector<std::string> Found() const { return ConflictsOf(members); }
  void Set(int host, const std::string& name, const std::string& value) {
    auto& variables = members[host].facts.variables;
    (variables ? *variables : variables.emplace()).values[name] = value;
  }

  std::vector<NamedSnapshot> members = Cluster({Rails(1), Rails(2)});
  std::vector<Port>& ports = members[1].host.table.ports;
};

TEST_F(OneEndTest, DevicesCannotBeOpened) {
  ports[0].device.can_open = false;
  EXPECT_THAT(Found(), ElementsAre(StartsWith("warning port_unusable")));
  ports[1].device.can_open = false;
  EXPECT_THAT(Found(), Contains(StartsWith("error cannot_open")));
}

TEST_F(OneEndTest, PodsThatWereGivenTheSameCardAreHealthy) {
  for (NamedSnapshot& pod : members) pod.host.table.ports[0].device.can_open = false;
  EXPECT_THAT(Found(), IsEmpty());
  std::swap(ports[0].device.can_open, ports[1].device.can_open);
  EXPECT_THAT(Found(), Contains("error subnet: 198.51.100.0/24 = n1; 192.0.2.0/24 = n2"));
}

TEST_F(OneEndTest, LittleMemoryCanBeLocked) {
  members[1].facts.memory_lock = MemoryLock{.soft = 65536, .hard = 65536};
  EXPECT_THAT(Found(), ElementsAre(testing::MatchesRegex("error memory_lock: .*64 KiB.* = n2")));
  members[1].facts.memory_lock->exempt = true;
  EXPECT_THAT(Found(), IsEmpty());
}

TEST_F(OneEndTest, AnAddressCannotBeUsed) {
  members[1].host.links.back().carrier = false;
  EXPECT_THAT(Found(), ElementsAre("error address_unusable: eth1 has no carrier = n2"));
}

TEST_F(OneEndTest, TheRouteToTheOwnSubnetIsMissing) {
  TestHost host = Rails(2);
  host.ip->routes.erase(host.ip->routes.begin() + 1);
  EXPECT_THAT(Conflicts({Rails(1), host}),
              ElementsAre("error subnet_blocked: no route by this port = n2"));
}

TEST_F(OneEndTest, QualityOfServiceDiffers) {
  using enum hardware::Trust;
  const auto against_lossless = [&](const hardware::Qos& qos) {
    members[0].facts.hardware.qos.emplace()["mlx5_0/1"] = {.pfc = 8, .trust = kDscp};
    members[1].facts.hardware.qos.emplace()["mlx5_0/1"] = qos;
    return Found();
  };
  EXPECT_THAT(against_lossless({.pfc = 8}), IsEmpty());
  const auto warns = ElementsAre(StartsWith("warning qos"));
  EXPECT_THAT(against_lossless({.pfc = 0, .trust = kDscp}), warns);
  EXPECT_THAT(against_lossless({.pfc = 8, .trust = kPcp}), warns);
  EXPECT_THAT(against_lossless({.pfc = 8, .trust = kDscp, .forced_class = 106}), warns);
}

TEST_F(OneEndTest, LibraryVersionsDiffer) {
  members[0].facts.libraries.emplace()["nccl"] = cli::Version::Parse("2.27").value();
  EXPECT_THAT(Found(), IsEmpty());
  members[1].facts.libraries.emplace()["nccl"] = cli::Version::Parse("2.28").value();
  EXPECT_THAT(Found(), ElementsAre("warning library_version: 2.27 = n1; 2.28 = n2"));
}

TEST_F(OneEndTest, VariablesChooseUnlikeGids) {
  Set(0, "NCCL_IB_GID_INDEX", "3");
  Set(1, "NCCL_IB_GID_INDEX", "3");
  EXPECT_THAT(Found(), IsEmpty());
  std::swap(ports[0].gids[0].type, ports[0].gids[1].type);
  EXPECT_THAT(Found(), Contains("error variable_gid: IPv4, RoCE v2 = n1; IPv4, RoCE v1 = n2"));
  Set(1, "NCCL_IB_GID_INDEX", "9");
  EXPECT_THAT(Found(), Contains(StartsWith("error variable_gid_empty")));
}

TEST_F(OneEndTest, VariablesChooseUnlikePartitions) {
  members = Cluster({InfiniBand({{0, kDefaultPkey}, {1, {0x8001}}}),
                     InfiniBand({{0, kDefaultPkey}, {1, {0x8002}}})});
  EXPECT_THAT(Found(), IsEmpty());
  Set(0, "NCCL_IB_PKEY", "1");
  EXPECT_THAT(
      Found(),
      ElementsAre("error variable_partition: pkey 0x8001 = n1; pkey 0xffff, by default = n2"));
}

TEST_F(OneEndTest, VariablesChooseUnlikeRailsOrTrafficClasses) {
  Set(0, "NCCL_IB_HCA", "=mlx5_0");
  Set(1, "NCCL_IB_HCA", "=mlx5_1");
  EXPECT_THAT(Found(),
              ElementsAre("warning variable_ports: mlx5_0/1 (RoCE) = n1; mlx5_1/1 (RoCE) = n2"));
  Set(1, "NCCL_IB_HCA", "=mlx5_0");
  Set(1, "NCCL_IB_TC", "106");
  EXPECT_THAT(Found(), ElementsAre("warning variable_differs: not set = n1; 106 = n2"));
}

}  // namespace
}  // namespace portcap::compare
