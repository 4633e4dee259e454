#include <fmt/core.h>

#include "portcap/tools/commands/compare/changes.h"
#include "portcap/tools/commands/compare/differences.h"
#include "portcap/tools/commands/compare/test_hosts.h"

namespace portcap::compare {
namespace {

TEST(FieldCaseTest, TheIndexMovesAfterALinkFlap) {
  const TestHost before = Roce({"192.0.2.6/24"});
  TestHost after = before;
  after.table.ports[0].gids[1].index = 5;
  const std::vector<Difference> changes = Changes({before}, {after});
  ASSERT_EQ(changes.size(), 1U);
  EXPECT_EQ(changes[0].AsChange(), "GID 192.0.2.6 (RoCE v2) moved from index 3 to 5");
}

TEST(FieldCaseTest, TheIndexDiffersInEachPod) {
  std::vector<Host> pods;
  for (int n = 1; n <= 4; ++n) pods.push_back(Roce({fmt::format("192.0.2.{}/24", n)}));
  for (const int pod : {2, 3}) pods[pod].table.ports[0].gids[1].index = 7;
  const std::vector<Group> groups = GroupHosts(Cluster(pods));
  ASSERT_EQ(groups.size(), 2U);
  EXPECT_THAT(groups[1].hosts, ElementsAre("n3", "n4"));
  EXPECT_FALSE(groups[1].odd);
  EXPECT_EQ(groups[1].differences.at(0).AsChange(), "GID IPv4 (RoCE v2) moved from index 3 to 7");
}

TEST(FieldCaseTest, TheFirstDeviceIsTheWrongKindOnOneHost) {
  const TestHost ib = InfiniBand({{0, kDefaultPkey}});
  TestHost mixed = Roce({"192.0.2.6/24"});
  EXPECT_THAT(Conflicts({ib, ib, mixed}),
              ElementsAre("error link_layer: InfiniBand = n[1-2]; RoCE = n3"));
  mixed.table.ports.push_back(ib.table.ports[0]);
  mixed.table.ports[1].device.name = "mlx5_1";
  EXPECT_THAT(Conflicts({ib, ib, mixed}),
              ElementsAre("warning port_name: InfiniBand = n[1-2]; RoCE = n3"));
}

TEST(FieldCaseTest, TheWorkingPkeyIsNotAtIndexZero) {
  const TestHost host = InfiniBand({{0, {0x7fff}}, {1, {0x8012}}});
  EXPECT_THAT(Conflicts({host, host}),
              ElementsAre("warning pkey_index: limited member of 0x7fff = n[1-2]"));
}

TEST(FieldCaseTest, IpoibHidesThatBothAreLimitedMembers) {
  const auto member = [](int n, std::uint16_t pkey) {
    return InfiniBand({{0, kDefaultPkey}, {1, {pkey}}}, 0x8123, fmt::format("192.0.2.{}/24", n));
  };
  EXPECT_THAT(Conflicts({member(1, 0x0123), member(2, 0x8123)}), IsEmpty());
  EXPECT_THAT(Conflicts({member(1, 0x0123), member(2, 0x0123)}),
              ElementsAre("error limited_members: limited member of 0x0123 = n[1-2]"));
  EXPECT_THAT(
      Conflicts({member(1, 0x8123), member(2, 0x8124)}),
      ElementsAre(
          StartsWith("error pkey_missing"),
          "error ipoib_partition: full member of 0x0123 = n1; not a member of 0x0123 = n2"));
}

TEST(FieldCaseTest, RailsWithNoRouteBetweenThem) {
  const std::vector<Finding> findings = FindConflicts(Cluster({Rails(1), Rails(2)}));
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].id, "separate_rails");
  EXPECT_EQ(findings[0].severity, Severity::kNote);

  TestHost swapped = Roce({"198.51.100.3/24", "192.0.2.3/24"});
  swapped.AddLink("mgmt", {"203.0.113.3/24"});
  swapped.AddRoute("0.0.0.0/0", "mgmt", "203.0.113.1");
  EXPECT_THAT(Conflicts({Rails(1), Rails(2), swapped}),
              ElementsAre("warning crossed_rails: 192.0.2.0/24 = n[1-2]; 198.51.100.0/24; the port "
                          "that reaches the others is mlx5_1/1 = n3",
                          testing::HasSubstr("mlx5_0/1 = n3")));
}

TEST(FieldCaseTest, Mtu4096Against1024) {
  TestHost small = Rails(2);
  for (Port& port : small.table.ports) port.mtu = 1024;
  for (Link& link : small.links) link.mtu = 1500;
  EXPECT_THAT(Conflicts({Rails(1), small}),
              ElementsAre("error mtu: MTU 4096 (netdev 9000) = n1; MTU 1024 (netdev 1500) = n2"));
  const Finding finding = FindConflicts(Cluster({Rails(1), small})).at(0);
  EXPECT_THAT(finding.remedy, testing::StartsWith("use 1024"));
  EXPECT_THAT(finding.ports, ElementsAre("mlx5_0/1", "mlx5_1/1"));
}

TEST(ConflictsTest, SubnetsNeedARouteEachWay) {
  TestHost near = Roce({"192.0.2.1/24"});
  TestHost far = Roce({"198.51.100.1/24"});
  far.table.ports[0].mtu = 1024;
  near.AddRoute("198.51.100.0/24", "eth0", "192.0.2.254");
  EXPECT_THAT(Conflicts({near, far}),
              ElementsAre("error subnet: 192.0.2.0/24 = n1; 198.51.100.0/24 = n2"));
  far.AddRoute("0.0.0.0/0", "eth0", "198.51.100.254");
  EXPECT_THAT(Conflicts({near, far}), ElementsAre(testing::StartsWith("error mtu")));
  far.table.ports[0].mtu = 4096;
  EXPECT_THAT(Conflicts({near, far}), IsEmpty());
  far.table.ports[0].configured_gid_type = near.table.ports[0].configured_gid_type =
      GidType::kRoceV1;
  EXPECT_THAT(Conflicts({near, far}),
              ElementsAre("error roce_version: rdma_cm uses RoCE v1 = n[1-2]"));
}

TEST(ConflictsTest, RoceVersions) {
  TestHost a = Roce({"192.0.2.1/24"});
  TestHost b = Roce({"192.0.2.2/24"});
  a.table.ports[0].configured_gid_type = GidType::kRoceV1;
  EXPECT_THAT(
      Conflicts({a, b}),
      ElementsAre("warning roce_version: rdma_cm uses RoCE v1 = n1; rdma_cm uses RoCE v2 = n2"));
  a.table.ports[0].gids.pop_back();
  b.table.ports[0].gids.erase(b.table.ports[0].gids.begin());
  EXPECT_THAT(Conflicts({a, b}),
              ElementsAre("error roce_version: only RoCE v1 = n1; only RoCE v2 = n2"));
}

TEST(ConflictsTest, PartitionsAndSubnetManagers) {
  const TestHost blue = InfiniBand({{0, {0x8001}}, {1, {0x7fff}}});
  TestHost other = InfiniBand({{0, {0x8002}}, {1, {0x7fff}}});
  EXPECT_THAT(
      Conflicts({blue, blue, other}),
      ElementsAre(testing::MatchesRegex("error partition: .*0x0001.* = n.1-2.; .*0x0002.* = n3")));
  other = blue;
  other.table.ports[0].sm_lid = 9;
  EXPECT_THAT(Conflicts({blue, other}), ElementsAre(testing::StartsWith("warning ib_subnet")));
}

TEST(ConflictsTest, DeadPortsAndClashingAddresses) {
  TestHost half = Rails(3);
  half.table.ports[1].state = PortState::kDown;
  TestHost bare = Rails(5);
  bare.ip->addresses.pop_back();
  EXPECT_THAT(Conflicts({Rails(1), Rails(2), half, TestHost(), bare, Roce({"192.0.2.1/24"})}),
              ElementsAre("error no_active_port: no active port = n4",
                          "error duplicate_address: 192.0.2.1 = n[1,6]",
                          "error no_address: an address = n[1-2]; no address = n5",
                          "warning port_down: active = n[1-2,5]; not active = n3"));
}

TEST(GroupsTest, AnOddHostIsHeldAgainstItsOwnKind) {
  std::vector<Host> hosts;
  for (int n = 1; n <= 4; ++n) hosts.push_back(Rails(n));
  hosts.insert(hosts.end(), 4, InfiniBand({{0, kDefaultPkey}}));
  hosts.back().kernel = "6.1";
  const std::vector<Group> groups = GroupHosts(Cluster(hosts));
  ASSERT_EQ(groups.size(), 3U);
  EXPECT_EQ(groups[0].summary, "2 x RoCE");
  EXPECT_FALSE(groups[1].odd);
  EXPECT_TRUE(groups[2].odd);
  EXPECT_EQ(groups[2].like, 1U);
  ASSERT_EQ(groups[2].differences.size(), 1U);
  EXPECT_EQ(groups[2].differences[0].what, "kernel");
}

}  // namespace
}  // namespace portcap::compare
