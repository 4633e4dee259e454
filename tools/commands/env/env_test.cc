#include <fmt/core.h>

#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"
#include "portcap/tools/commands/env/advice.h"

namespace portcap::env {
namespace {

using enum Library;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A port as mlx5 fills it: v1 then v2 for each address, the link-local one first.
Port& AddRoce(TestHost& host, const std::string& device, const std::vector<std::string>& addresses,
              int first_index = 0) {
  const std::string netdev = fmt::format("eth{}", host.table.ports.size());
  host.AddLink(netdev, addresses);
  std::vector<GidEntry> gids{V1(first_index, "fe80::6", netdev),
                             V2(first_index + 1, "fe80::6", netdev)};
  for (const std::string& text : addresses) {
    const std::string address = Net(text).address.ToString();
    gids.push_back(V1(gids.back().index + 1, address, netdev));
    gids.push_back(V2(gids.back().index + 1, address, netdev));
  }
  return host.AddPort(device, Protocol::kRoce, netdev, gids);
}

TestHost RoceHost(const std::vector<std::string>& addresses, int first_index = 0) {
  TestHost host;
  AddRoce(host, "mlx5_0", addresses, first_index);
  return host;
}

Port& AddInfiniBand(TestHost& host, const std::string& device) {
  return host.AddPort(device, Protocol::kInfiniBand, std::nullopt,
                      {{0, Ip("fe80::1").ToGid(), GidType::kIb}});
}

// The advice points into a copy of the host, which lasts until the next call.
Result<Advice> Ask(Library library, const Host& host, std::string_view destination = "",
                   std::optional<Version> version = kNewest) {
  static doctor::HostFacts subject;
  subject.host = host;
  Job job{.library = library, .version = version};
  if (!destination.empty()) job.path = Must(Resolve(host, Ip(destination)));
  return Advise(subject, job);
}

std::vector<std::string> Admitted(const PortFilter& filter) {
  std::vector<std::string> names;
  for (const auto& [device, number] :
       {std::pair("mlx5_1", 1), {"mlx5_1", 2}, {"mlx5_10", 1}, {"rxe0", 1}}) {
    const Port port{.device = {.name = device}, .number = number};
    if (filter.Admits(port)) names.push_back(port.Name());
  }
  return names;
}

TEST(PickersTest, ReadsNcclsList) {
  EXPECT_THAT(Admitted(ParseNcclHca("mlx5_1")), ElementsAre("mlx5_1/1", "mlx5_1/2", "mlx5_10/1"));
  EXPECT_THAT(Admitted(ParseNcclHca("=mlx5_1")), ElementsAre("mlx5_1/1", "mlx5_1/2"));
  EXPECT_THAT(Admitted(ParseNcclHca("=mlx5_1:2:0:1,rxe0,")), ElementsAre("mlx5_1/2", "rxe0/1"));
  EXPECT_THAT(Admitted(ParseNcclHca("^=mlx5_1")), ElementsAre("mlx5_10/1", "rxe0/1"));
  EXPECT_THAT(Admitted(ParseNcclHca("=^mlx5_1")), IsEmpty());
  EXPECT_EQ(Admitted(ParseNcclHca("")).size(), 4U);
}

TEST(PickersTest, ReadsUcxsList) {
  EXPECT_THAT(Admitted(ParseUcxNetDevices("mlx5_1:1,eth0")), ElementsAre("mlx5_1/1"));
  EXPECT_THAT(Admitted(ParseUcxNetDevices("^mlx5_1")), ElementsAre("mlx5_10/1", "rxe0/1"));
  EXPECT_THAT(Admitted(ParseUcxNetDevices("mlx5_[1-10]:1")), ElementsAre("mlx5_1/1", "mlx5_10/1"));
  EXPECT_THAT(Admitted(ParseUcxNetDevices("mlx5_[9-1]:1,[,:")), IsEmpty());
  EXPECT_EQ(Admitted(ParseUcxNetDevices("all")).size(), 4U);
}

TEST(PickersTest, FollowEachLibrarysRules) {
  struct Case {
    std::string_view rule;
    std::vector<std::string> addresses;
    Variables variables;
    int nccl;
    int ucx;
  };
  const std::vector<std::string> two{"192.0.2.6/24", "198.51.100.6/24"};
  const Case cases[] = {
      {"one IPv4 address", {"192.0.2.6/24"}, {}, 3, 3},
      {"the lower of two", two, {}, 3, 3},
      {"only IPv6", {"2001:db8::6/64"}, {}, 0, 3},
      {"IPv4 before IPv6", {"2001:db8::6/64", "192.0.2.6/24"}, {}, 5, 5},
      {"only link-local", {}, {}, 0, 1},
      {"a family", {"192.0.2.6/24", "2001:db8::6/64"}, {{"NCCL_IB_ADDR_FAMILY", "AF_INET6"}}, 5, 3},
      {"a version", two, {{"NCCL_IB_ROCE_VERSION_NUM", "1"}}, 2, 3},
      {"a range",
       two,
       {{"NCCL_IB_ADDR_RANGE", "198.51.100.0/24"}, {"UCX_IB_ROCE_SUBNETS", "^192.0.2.0/24"}},
       5,
       5},
      {"a malformed range is ignored", two, {{"NCCL_IB_ADDR_RANGE", "198.51.100.0"}}, 3, 3},
      {"an index", two, {{"NCCL_IB_GID_INDEX", "9"}, {"UCX_IB_GID_INDEX", "1"}}, 9, 1},
  };
  for (const Case& c : cases) {
    const TestHost host = RoceHost(c.addresses);
    EXPECT_EQ(NcclPicks(host.table, c.variables).at(0).gid_index, c.nccl) << c.rule;
    EXPECT_EQ(UcxPicks(host.table, c.variables).at(0).gid_index, c.ucx) << c.rule;
  }
}

TEST(PickersTest, OnInfiniBandOnlyUcxTakesAnIndex) {
  TestHost host;
  AddInfiniBand(host, "mlx5_0");
  EXPECT_EQ(NcclPicks(host.table, {{"NCCL_IB_GID_INDEX", "3"}}).at(0).gid_index, 0);
  EXPECT_EQ(UcxPicks(host.table, {{"UCX_IB_GID_INDEX", "3"}}).at(0).skipped, "its GID 3 is empty");
  EXPECT_THAT(UcxPicks(host.table, {{"UCX_IB_PKEY", "0xffff"}}).at(0).skipped, HasSubstr("0x7fff"));

  host.table.ports[0].gids.push_back({1, Ip("fe80:0:7:0:14:500::1").ToGid(), GidType::kIb});
  EXPECT_EQ(NcclPicks(host.table).at(0).gid_index, 1);
  EXPECT_EQ(UcxPicks(host.table).at(0).gid_index, 1);
  EXPECT_EQ(UcxPicks(host.table, {{"UCX_IB_FLID_ROUTE", "n"}}).at(0).gid_index, 0);
}

TEST(FieldCaseTest, RoceV2ButLinkLocalAndTheDefaultIndexZeroAreNotChosen) {
  const TestHost host = RoceHost({"192.0.2.6/24"});
  const Advice advice = Must(Ask(kNccl, host, "192.0.2.7"));
  EXPECT_EQ(RenderShell(advice), "export NCCL_IB_GID_INDEX=3;\nexport NCCL_IB_HCA='=mlx5_0:1'\n");
  EXPECT_THAT(advice.warnings, IsEmpty());
  EXPECT_EQ(Must(Ask(kPerftest, host)).set.at("PERFTEST_ARGS"), "-d mlx5_0 -i 1 -x 3");
}

TEST(FieldCaseTest, ATwoEntryTableWithPrivateIpv4GetsIndexOne) {
  TestHost host;
  host.AddLink("eth0", {"10.1.0.6/24"});
  host.AddRoute("10.0.0.0/8", "eth0", "10.1.0.1");
  host.AddPort("rdma0", Protocol::kRoce, "eth0",
               {V2(0, "fe80::6", "eth0"), V2(1, "10.1.0.6", "eth0")});
  EXPECT_EQ(Must(Ask(kUcx, host, "10.2.0.7")).set.at("UCX_IB_GID_INDEX"), "1");
}

TEST(FieldCaseTest, AnIpv6OnlyFabricNeverFallsBackToIndexZero) {
  const TestHost host = RoceHost({"fd00:db8::5/64"});
  const Advice advice = Must(Ask(kNccl, host, "fd00:db8::6"));
  EXPECT_EQ(advice.set.at("NCCL_IB_GID_INDEX"), "3");
  EXPECT_THAT(advice.warnings,
              ElementsAre("unaided, NCCL cannot reach fd00:db8::6 by mlx5_0/1 with GID 0 (fe80::6, "
                          "RoCE v1, eth0): link-local, so it is not routed"));
  EXPECT_THAT(Must(Ask(kNccl, host)).warnings, ElementsAre(HasSubstr("link-local")));
}

TEST(FieldCaseTest, TheIndexDiffersInEachPod) {
  for (const int first : {4, 6}) {
    TestHost pod;
    pod.AddLink("net1", {"192.0.2.6/24"});
    pod.AddPort("mlx5_0", Protocol::kRoce, std::nullopt,
                {V1(first, "192.0.2.6", "net1"), V2(first + 1, "192.0.2.6", "net1")});
    EXPECT_EQ(Must(Ask(kNccl, pod)).set.at("NCCL_IB_GID_INDEX"), std::to_string(first + 1));
  }
}

TEST(FieldCaseTest, ASparseTableIsScannedWhole) {
  const TestHost pod = RoceHost({"192.0.2.6/24"}, 4);
  const Advice advice = Must(Ask(kUcx, pod));
  EXPECT_EQ(advice.set.at("UCX_IB_GID_INDEX"), "7");
  EXPECT_THAT(advice.warnings, ElementsAre("unaided, UCX would skip mlx5_0/1: its GID 0 is empty"));
}

TEST(FieldCaseTest, APodWithNoGidsGetsNoSettings) {
  TestHost pod;
  pod.AddPort("mlx5_0", Protocol::kRoce, std::nullopt, {});
  EXPECT_THAT(Ask(kNccl, pod),
              FailsWith(ErrorCode::kNoRdmaPort, "no GID in this network namespace"));
}

TEST(FieldCaseTest, TheFirstDeviceIsTheWrongKind) {
  TestHost host;
  AddRoce(host, "mlx4_0", {"192.0.2.6/24"}).rate_gbps = 10;
  AddInfiniBand(host, "mlx4_1").rate_gbps = 56;
  AddInfiniBand(host, "mlx4_2").state = PortState::kDown;
  EXPECT_EQ(Must(Ask(kNccl, host)).set, (Variables{{"NCCL_IB_HCA", "=mlx4_1:1"}}));
  EXPECT_EQ(Must(Ask(kNccl, host, "192.0.2.7")).set.at("NCCL_IB_HCA"), "=mlx4_0:1");
}

TEST(FieldCaseTest, IwarpIsNotForProgramsThatWireQpsByHand) {
  TestHost host;
  host.AddLink("eth0", {"192.0.2.6/24"});
  host.AddPort("siw0", Protocol::kIwarp, "eth0",
               {{0, Ip("200::").ToGid(), GidType::kIwarp, "eth0"}});
  for (const Library library : {kNccl, kUcx}) {
    EXPECT_THAT(Ask(library, host), FailsWith(ErrorCode::kNoRdmaPort, "only through rdma_cm"));
  }
  EXPECT_EQ(Must(Ask(kPerftest, host)).set.at("PERFTEST_ARGS"), "-d siw0 -i 1 -R");
  EXPECT_EQ(Must(Ask(kLibfabric, host)).set,
            (Variables{{"FI_VERBS_DEVICE_NAME", "siw0"}, {"FI_VERBS_IFACE", "eth0"}}));
}

TEST(FieldCaseTest, TheWorkingPkeyIsNotAtIndexZero) {
  TestHost host;
  host.AddIpoib("ib0.8034", 0x8034, {"192.0.2.6/24"});
  AddInfiniBand(host, "mlx5_0").pkeys = {{0, {0x7fff}}, {1, {0x8012}}, {2, {0x8034}}};
  const Advice advice = Must(Ask(kNccl, host));
  EXPECT_EQ(advice.set.at("NCCL_IB_PKEY"), "1");
  EXPECT_THAT(advice.warnings, ElementsAre(HasSubstr("limited")));
  EXPECT_FALSE(Must(Ask(kUcx, host)).set.contains("UCX_IB_PKEY"));
  EXPECT_EQ(Must(Ask(kUcx, host, "192.0.2.7")).set.at("UCX_IB_PKEY"), "0x34");
  EXPECT_EQ(Must(Ask(kPerftest, host, "192.0.2.7")).set.at("PERFTEST_ARGS"),
            "-d mlx5_0 -i 1 --pkey_index=2");
}

TEST(FieldCaseTest, OneAddressOnTwoStackedNetdevsGoesByTheRoute) {
  TestHost host;
  host.AddLink("bond1", {"192.0.2.175/24"});
  host.AddLink("vxlan0", {"192.0.2.175/32"});
  host.AddPort("mlx5_bond_0", Protocol::kRoce, "bond1",
               {V1(0, "fe80::6", "bond1"), V2(1, "fe80::6", "bond1"),
                V1(2, "192.0.2.175", "vxlan0"), V2(3, "192.0.2.175", "vxlan0"),
                V1(4, "192.0.2.175", "bond1"), V2(5, "192.0.2.175", "bond1")});
  const Advice advice = Must(Ask(kUcx, host, "192.0.2.7"));
  EXPECT_EQ(advice.set.at("UCX_IB_GID_INDEX"), "5");
  EXPECT_THAT(
      advice.warnings,
      Contains(HasSubstr("GID 3 (192.0.2.175, RoCE v2, vxlan0): the route leaves by bond1")));
}

TEST(FieldCaseTest, RailsWithNoRouteBetweenThemAreKeptApart) {
  TestHost host = RoceHost({"192.0.2.6/24"});
  AddRoce(host, "mlx5_1", {"198.51.100.6/24"});
  host.AddLink("mgmt", {"203.0.113.6/24"});
  host.AddRoute("0.0.0.0/0", "mgmt", "203.0.113.1");
  EXPECT_EQ(Must(Ask(kNccl, host)).set.at("NCCL_CROSS_NIC"), "0");
  const Advice one = Must(Ask(kNccl, host, "198.51.100.7"));
  EXPECT_EQ(one.set.at("NCCL_IB_HCA"), "=mlx5_1:1");
  EXPECT_EQ(one.left_out.at(0).reason, "no route to it leaves by eth0");

  host.AddRoute("198.51.0.0/16", "eth0", "192.0.2.1");
  EXPECT_FALSE(Must(Ask(kNccl, host)).set.contains("NCCL_CROSS_NIC"));
  EXPECT_EQ(Must(Ask(kNccl, host, "198.51.100.7")).set.at("NCCL_IB_HCA"), "=mlx5_0:1,mlx5_1:1");
}

TEST(AdviceTest, WhereIndexesDifferItSetsNoneAndSteersByAddress) {
  TestHost host = RoceHost({"192.0.2.6/24"});
  AddRoce(host, "mlx5_1", {"198.51.100.6/24", "192.0.2.9/24"});
  for (const auto& [library, index] :
       {std::pair(kNccl, "NCCL_IB_GID_INDEX"), {kUcx, "UCX_IB_GID_INDEX"}}) {
    const Advice advice = Must(Ask(library, host, "192.0.2.7"));
    EXPECT_FALSE(advice.set.contains(index));
    EXPECT_THAT(advice.unset, Contains(index));
    EXPECT_THAT(advice.warnings,
                Contains("no single GID index is right for all ports, so none is set"));
    const auto picks = (library == kNccl ? NcclPicks : UcxPicks)(host.table, advice.set, kNewest);
    EXPECT_EQ(picks.at(0).gid_index, 3);
    EXPECT_EQ(picks.at(1).gid_index, 5);
  }
}

TEST(AdviceTest, AStoragePeerIsReachedOnlyFromItsOwnSubnet) {
  TestHost host;
  host.AddPort("mlx5_0", Protocol::kInfiniBand, std::nullopt,
               {{0, Ip("fe80::2").ToGid(), GidType::kIb}})
      .sm_lid = 1;
  host.AddIpoib("ib0", 0xffff, {"198.51.100.1/24"});
  AddInfiniBand(host, "mlx5_1").sm_lid = 77;
  EXPECT_EQ(Must(Ask(kUcx, host, "198.51.100.9")).set.at("UCX_NET_DEVICES"), "mlx5_1:1");
}

TEST(AdviceTest, FollowsUcxsVersionOnIpv6) {
  TestHost host = RoceHost({"fd00:db8::5/64"});
  EXPECT_THAT(Must(Ask(kUcx, host, "", Version{1, 21})).warnings, IsEmpty());
  EXPECT_EQ(Must(Ask(kUcx, host, "", Version{1, 20})).unaided.at(0).pick.gid_index, 1);
  EXPECT_THAT(Must(Ask(kUcx, host, "", std::nullopt)).warnings,
              ElementsAre(HasSubstr("1.20 and older")));
  AddRoce(host, "mlx5_1", {"fd00:db8::6/64"}, 2).gids.front().index = 0;
  EXPECT_TRUE(Must(Ask(kUcx, host, "", Version{1, 18})).set.contains("UCX_IB_ROCE_SUBNETS"));
  EXPECT_EQ(Must(Ask(kUcx, host, "", Version{1, 17})).set,
            (Variables{{"UCX_IB_GID_INDEX", "3"}, {"UCX_NET_DEVICES", "mlx5_0:1"}}));
}

TEST(AdviceTest, LibfabricsDatagramsTakeAPrefixAndPortOne) {
  TestHost host;
  AddRoce(host, "mlx5_1", {"192.0.2.6/24"});
  AddRoce(host, "mlx5_10", {"198.51.100.6/24"});
  EXPECT_EQ(Must(Ask(kLibfabric, host)).set.at("FI_VERBS_DEVICE_NAME"), "mlx5_10");
  EXPECT_THAT(Must(Ask(kLibfabric, host)).warnings, IsEmpty());
  EXPECT_THAT(Must(Ask(kLibfabric, host, "192.0.2.7")).warnings,
              ElementsAre(HasSubstr("also use mlx5_10")));
  host.table.ports[1].number = 2;
  EXPECT_THAT(Must(Ask(kLibfabric, host, "198.51.100.7")).warnings,
              ElementsAre(HasSubstr("use mlx5_10/1 instead")));
}

TEST(AdviceTest, SaysWhenNoSettingCanHelp) {
  TestHost pod = RoceHost({"192.0.2.6/24"}, 4);
  AddRoce(pod, "mlx5_1", {"192.0.2.7/24"}, 8);
  EXPECT_THAT(Must(Ask(kUcx, pod)).warnings,
              Contains("even so, mlx5_1/1 is skipped: its GID 0 is empty"));
}

TEST(AdviceTest, LeavesOutANameThatTheLibraryWouldMisread) {
  TestHost host = RoceHost({"192.0.2.6/24"});
  for (const char* name : {"a,b", "a:1", "^a", "a\x1b[2J", "a\nb"})
    AddRoce(host, name, {"192.0.2.9/24"});
  const Advice advice = Must(Ask(kUcx, host));
  EXPECT_EQ(advice.set.at("UCX_NET_DEVICES"), "mlx5_0:1");
  EXPECT_EQ(advice.left_out.size(), 5U);
}

}  // namespace
}  // namespace portcap::env
