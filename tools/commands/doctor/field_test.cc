// Faults that people have reported.

#include "portcap/tools/commands/doctor/test_facts.h"

namespace portcap::doctor {
namespace {

using FieldTest = RulesTest;

TEST_F(FieldTest, Case01RoceV2ButLinkLocal) {
  AddRoce("mlx5_bond_0", "bond0", "192.0.2.6/24");
  EXPECT_THAT(Examine("192.0.2.7"),
              Says("note path mlx5_bond_0/1",
                   {"from 192.0.2.6", "GID index 3 (192.0.2.6, RoCE v2", "GID 0: link-local",
                    "GID 1: link-local", "GID 2: RoCE v1"}));
  Set("NCCL_IB_GID_INDEX", "1");
  EXPECT_THAT(Examine(), Says("warning variable_gid_unroutable mlx5_bond_0/1",
                              {"link-local", "export NCCL_IB_GID_INDEX=3"}));
  Set("NCCL_IB_GID_INDEX", "2");
  EXPECT_THAT(Examine(), Says("warning variable_gid_unroutable", {"is RoCE v1"}));
  Set("NCCL_IB_GID_INDEX", "3");
  EXPECT_THAT(Examine("192.0.2.7"), IsHealthy());
}

TEST_F(FieldTest, Case02DefaultIndexZero) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  EXPECT_THAT(Examine(), Says("note first_gid_unroutable mlx5_0/1", {"link-local", "use index 3"}));
}

TEST_F(FieldTest, Case03TwoEntriesAndAPrivateRange) {
  host.AddLink("eth0", {"10.1.0.2/24"});
  host.AddRoute("10.0.0.0/8", "eth0", "10.1.0.1");
  host.AddPort("rdma0", Protocol::kRoce, "eth0",
               {V2(0, "fe80::2", "eth0"), V2(1, "10.1.0.2", "eth0")});
  EXPECT_THAT(Examine("10.2.0.2"), Says("note path rdma0/1", {"GID index 1 (10.1.0.2"}));
  Set("UCX_IB_GID_INDEX", "3");
  EXPECT_THAT(Examine(), Says("error variable_gid_empty", {"export UCX_IB_GID_INDEX=1"}));
}

TEST_F(FieldTest, Case04Ipv6Only) {
  AddRoce("bnxt_re0", "eth0", "fd00:db8::5/64");
  host.AddRoute("192.0.2.0/24", "eth0");
  EXPECT_THAT(Examine("fd00:db8::6"), Says("note path", {"GID index 3 (fd00:db8::5"}));
  EXPECT_THAT(Examine("192.0.2.7"), Says("error no_path", {"no GID", "an IPv4 address"}));
  Set("NCCL_IB_HCA", "bnxt_re0");
  EXPECT_THAT(Examine(), Says("warning variable_gid_unroutable",
                              {"NCCL picks GID 0", "export NCCL_IB_GID_INDEX=3"}));
}

TEST_F(FieldTest, Case05TheIndexDiffersInEachPod) {
  host.AddLink("net1", {"192.0.2.7/24"});
  Port& port = host.AddPort("mlx5_0", Protocol::kRoce, std::nullopt,
                            {V1(6, "192.0.2.7", "net1"), V2(7, "192.0.2.7", "net1")});
  Set("NCCL_IB_GID_INDEX", "5");
  EXPECT_THAT(Examine(), Says("error variable_gid_empty mlx5_0/1",
                              {"NCCL_IB_GID_INDEX=5", "is empty in this network namespace",
                               "export NCCL_IB_GID_INDEX=7"}));
  // Upstream Linux shows the other pod's entry, and both pods call their interface net1.
  port.gids.insert(port.gids.begin(), V2(5, "192.0.2.5", "net1"));
  EXPECT_THAT(Examine(), Says("error variable_gid_empty",
                              {"another network namespace", "export NCCL_IB_GID_INDEX=7"}));
}

TEST_F(FieldTest, Case06SparseTablesInEitherOrder) {
  host.AddLink("net1", {"192.0.2.1/24"});
  host.AddLink("net2", {"198.51.100.1/24"});
  host.AddPort("mlx5_0", Protocol::kRoce, std::nullopt,
               {V1(4, "fe80::1", "net1"), V2(5, "fe80::1", "net1"), V1(6, "192.0.2.1", "net1"),
                V2(7, "192.0.2.1", "net1")});
  host.AddPort("mlx5_1", Protocol::kRoce, std::nullopt,
               {V1(6, "198.51.100.1", "net2"), V2(7, "198.51.100.1", "net2"),
                V1(8, "fe80::2", "net2"), V2(9, "fe80::2", "net2")});
  const Lines lines = Examine();
  EXPECT_THAT(lines, IsHealthy());
  EXPECT_THAT(lines,
              Says("note first_gid_unroutable mlx5_0/1",
                   {"is empty", "use index 7 (192.0.2.1", "mlx5_1/1: use index 7 (198.51.100.1"}));
}

TEST_F(FieldTest, Case07TheIndexMovesAfterAFlap) {
  Port& port = AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  Set("NCCL_IB_GID_INDEX", "3");
  port.gids.back().index = 5;
  EXPECT_THAT(Examine(), Says("error variable_gid_empty", {"use index 5 (192.0.2.6, RoCE v2"}));
}

TEST_F(FieldTest, Case08NoGidsInThePod) {
  host.AddLink("eth0", {"192.0.2.9/32"}).kind = "veth";
  host.AddPort("mlx5_0", Protocol::kRoce, std::nullopt, {});
  EXPECT_THAT(Examine(), Says("error no_gid mlx5_0/1", {"this network namespace", "macvlan"}));
  host.table.ports.clear();
  host.AddPort("mlx5_0", Protocol::kInfiniBand, std::nullopt, {});
  EXPECT_THAT(Examine(), Lacks("error"));
}

TEST_F(FieldTest, Case09OneCardTwoLinkLayers) {
  AddRoce("mlx4_0", "eth0", "192.0.2.1/24");
  AddInfiniBand("mlx4_0", {"198.51.100.1/24"}).number = 2;
  EXPECT_THAT(Examine("198.51.100.2"),
              AllOf(IsHealthy(), Says("note path mlx4_0/2", {"(InfiniBand)"}),
                    Says("note mixed_link_layers", {"InfiniBand: mlx4_0/2", "RoCE: mlx4_0/1"})));
}

TEST_F(FieldTest, Case10TheFirstDeviceIsTheWrongKind) {
  AddRoce("mlx4_0", "eth0", "192.0.2.1/24");
  AddInfiniBand("mlx4_1", {});
  host.AddPort("mlx4_2", Protocol::kInfiniBand, std::nullopt, {}).state = PortState::kDown;
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note port_down mlx4_2/1"),
                               Says("note mixed_link_layers",
                                    {"get mlx4_0/1, which is RoCE", "InfiniBand: mlx4_1/1 |"})));
}

TEST_F(FieldTest, Case11ARocePortWithALid) {
  Port& port = AddRoce("rocep216s0f0", "eth0", "192.0.2.1/24");
  port.lid = 1;
  port.sm_lid = 0;
  EXPECT_THAT(Examine(),
              AllOf(IsHealthy(), Says("note lid_on_ethernet", {"is RoCE", "global route header"})));
}

TEST_F(FieldTest, Case12IwarpWiredByHand) {
  AddIwarp("siw0");
  facts.devices = {{"siw0", {.shared_receive_queues = true}}};
  EXPECT_THAT(Examine(), Says("note iwarp_needs_cm siw0/1",
                              {"only through rdma_cm", "no UD", "has shared receive queues"}));
  Set("UCX_NET_DEVICES", "siw0:1");
  EXPECT_THAT(Examine(), Says("error variable_unusable_port siw0/1", {"is iWARP"}));
}

TEST_F(FieldTest, Case13TheWorkingPkeyIsNotFirst) {
  AddInfiniBand("mlx5_0", {"192.0.2.1/24"}, 0x8012).pkeys = {{0, {0x7fff}}, {1, {0x8012}}};
  EXPECT_THAT(Examine(), Says("warning first_pkey_unusable mlx5_0/1",
                              {"limited member", "hang", "NCCL_IB_PKEY=1 UCX_IB_PKEY=0x0012"}));
  Set("NCCL_IB_PKEY", "1");
  Set("UCX_IB_PKEY", "0x0012");
  EXPECT_THAT(Examine("192.0.2.2"), AllOf(IsHealthy(), Says("note path", {"index 1 (0x8012)"})));
  Set("NCCL_IB_PKEY", "0");
  EXPECT_THAT(Examine(), Says("warning variable_pkey", {"export NCCL_IB_PKEY=1"}));
  Set("NCCL_IB_PKEY", "0x8012");
  EXPECT_THAT(Examine(), Says("error variable_pkey", {"the index", "export NCCL_IB_PKEY=1"}));
}

TEST_F(FieldTest, Case14IpoibHidesLimitedMembership) {
  AddInfiniBand("mlx4_0", {"192.0.2.213/24"}, 0x8123).pkeys.push_back({1, {0x0123}});
  EXPECT_THAT(Examine(), Says("warning pkey_limited",
                              {"shows pkey 0x8123", "partition 0x0123", "only full members"}));
}

TEST_F(FieldTest, Case15ABondOverTwoDevices) {
  AddBond();
  EXPECT_THAT(Examine(),
              AllOf(IsHealthy(), Says("note bond_spans_ports mlx5_1/1",
                                      {"resolves to mlx5_1/1", "mlx5_3/1 is a member"})));
}

TEST_F(FieldTest, Case16OneAddressOnTwoNetdevs) {
  host.AddLink("bond1", {"192.0.2.175/24"});
  host.AddLink("vxlan0", {"192.0.2.175/32"});
  host.AddPort("mlx5_bond_0", Protocol::kRoce, "bond1",
               {V1(0, "fe80::1", "bond1"), V2(1, "fe80::1", "bond1"),
                V1(2, "192.0.2.175", "vxlan0"), V2(3, "192.0.2.175", "vxlan0"),
                V1(4, "192.0.2.175", "bond1"), V2(5, "192.0.2.175", "bond1")});
  Set("UCX_NET_DEVICES", "mlx5_bond_0:1");
  EXPECT_THAT(Examine("192.0.2.176"),
              AllOf(Says("warning gid_ambiguous", {"index 3", "on vxlan0", "index 5"}),
                    Says("note path", {"GID index 5", "GID 3: the same address"}),
                    Says("warning variable_misses_path", {"export UCX_IB_GID_INDEX=5"})));
}

TEST_F(FieldTest, Case17TwoPortsInOneSubnet) {
  AddRoce("mlx5_0", "eth0", "192.0.2.11/24");
  AddRoce("mlx5_1", "eth1", "192.0.2.12/24");
  facts.arp = {{"eth0", {}}, {"eth1", {}}};
  EXPECT_THAT(Examine(), Says("warning shared_subnet mlx5_1/1",
                              {"the kernel picks eth0", "192.0.2.12/24 on eth1 leave by eth0",
                               "ip rule add from 192.0.2.12 table 1000", "arp_ignore=1"}));
  host.AddRoute("192.0.2.0/24", "eth1").table = 1000;
  host.AddRule({.priority = 100, .from = Net("192.0.2.12/32"), .target = 1000});
  EXPECT_THAT(Examine(), Says("warning shared_subnet", {"its own link: sysctl -w"}));
  facts.arp = {{"eth0", {1, 2}}, {"eth1", {1, 2}}};
  EXPECT_THAT(Examine("192.0.2.7", "192.0.2.12"),
              AllOf(IsHealthy(), Says("note shared_subnet"), Says("note path mlx5_1/1")));
}

TEST_F(FieldTest, Case18NoRouteBetweenRails) {
  host.AddLink("eno1", {"198.51.100.1/24"});
  host.AddRoute("0.0.0.0/0", "eno1", "198.51.100.254");
  AddRoce("mlx5_3", "eth3", "10.3.0.1/24");
  AddRoce("mlx5_7", "eth7", "10.7.0.1/24");
  EXPECT_THAT(Examine(), Says("note separate_rails", {"mlx5_3/1 has no route to 10.7.0.0/24"}));
  EXPECT_THAT(Examine("10.7.0.2", "10.3.0.1"),
              Says("warning path_doubtful mlx5_3/1", {"no route", "mlx5_7/1 is in its subnet"}));
  EXPECT_THAT(Examine("10.9.0.2"), Says("error no_path", {"eno1, which has no RDMA port"}));
  host.AddRoute("10.0.0.0/8", "eth3", "10.3.0.254");
  host.AddRoute("10.0.0.0/8", "eth7", "10.7.0.254").metric = 1;
  EXPECT_THAT(Examine(), Lacks("note separate_rails"));
}

TEST_F(FieldTest, Case19TheAddressIsNotOnAnRdmaInterface) {
  host.AddLink("eno1", {"198.51.100.1/24"});
  AddInfiniBand("mlx5_0", {});
  EXPECT_THAT(Examine("198.51.100.7"),
              AllOf(Says("error no_path", {"routed over eno1", "ib0 has no address", "(-19)"}),
                    Says("warning no_address mlx5_0/1", {"dev ib0"})));
}

TEST_F(FieldTest, Case20AnOldKernelInAContainer) {
  AddRoce("mlx5_2", "eth0", "192.0.2.6/24");
  host.kernel = "4.15.0-20-generic";
  facts.network_namespace = {.initial = false};
  EXPECT_THAT(Examine(), Says("warning old_kernel_namespace",
                              {"4.15.0", "ADDR_ERROR -19", "192.0.2.6, RoCE v2, on eth0"}));
  facts.network_namespace = {.initial = true};
  EXPECT_THAT(Examine(), IsHealthy());
  facts.network_namespace = {.initial = false};
  host.kernel = "5.4.0";
  EXPECT_THAT(Examine(), IsHealthy());
}

TEST_F(FieldTest, Case21AZeroNodeGuid) {
  AddRoce("mlx5_8", "eth0", "192.0.2.6/24").device.node_guid = Guid{};
  EXPECT_THAT(Examine(), Says("error zero_node_guid mlx5_8/1", {"is zero", "vf N mac"}));
}

TEST_F(FieldTest, Case24ThePrivateDataLimit) {
  AddInfiniBand("mlx5_0", {"192.0.2.1/24"});
  AddIwarp("siw0");
  EXPECT_THAT(Examine("192.0.2.2"), Says("note path", {"at most 56 bytes"}));
  EXPECT_THAT(Examine("203.0.113.2"), Says("note path", {"at most 251 bytes"}));
}

TEST_F(FieldTest, Case26ADeviceWideReadBudget) {
  Port& port = AddRoce("ionic_0", "eth0", "192.0.2.6/24");
  port.device.read_depth = {16, 16, 16};
  EXPECT_THAT(Examine(), Says("warning read_budget", {"enough for 1 QP", "max_res_rd_atom 16"}));
  for (const int total : {0, 1 << 22}) {
    port.device.read_depth->incoming_per_device = total;
    EXPECT_THAT(Examine(), IsHealthy());
  }
}

TEST_F(FieldTest, Case27TheLocalHalfOfAnMtuMismatch) {
  Port& port = AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  host.links.back().mtu = 1500;
  port.mtu = 1024;
  port.max_mtu = 4096;
  EXPECT_THAT(Examine(), Says("note small_mtu", {"MTU 1500", "at most 1024 at both ends"}));
}

TEST_F(FieldTest, Case28TheLockedMemoryLimit) {
  constexpr std::int64_t kMib = 1 << 20;
  AddInfiniBand("mlx5_0", {"192.0.2.1/24"});
  facts.memory_lock = {8 * kMib, 8 * kMib};
  EXPECT_THAT(Examine(), Says("warning memory_lock", {"soft limit 8 MiB, hard limit 8 MiB",
                                                      "without CAP_IPC_LOCK", "launcher"}));
  facts.memory_lock = {65536, std::nullopt};
  EXPECT_THAT(Examine(), Says("error memory_lock", {"64 KiB", "ulimit -l unlimited"}));
  facts.memory_lock = {65536, 2048 * kMib};
  EXPECT_THAT(Examine(), Says("error memory_lock", {"ulimit -l 2097152"}));
  facts.memory_lock->exempt = true;
  EXPECT_THAT(Examine(), Says("note memory_lock", {"with CAP_IPC_LOCK"}));
}

TEST_F(FieldTest, Case29InSysfsButNotInDev) {
  auto& devices = facts.devices.emplace();
  for (const std::string n : {"0", "1", "2", "3"}) {
    AddRoce("mlx5_" + n, "eth" + n, "10." + n + ".0.1/24").device.driver = "mlx5";
    devices["mlx5_" + n].node = {Access::kMissing, "/dev/infiniband/uverbs" + n};
  }
  EXPECT_THAT(Examine(), Says("error verbs_node_missing mlx5_0/1"));
  devices["mlx5_0"].node.access = devices["mlx5_2"].node.access = Access::kGranted;
  EXPECT_THAT(Examine(), Says("warning verbs_node_missing mlx5_1/1",
                              {"uverbs1 is missing; likewise mlx5_3/1 |", "uverbs3 is missing"}));
  devices["mlx5_1"].node.access = Access::kDenied;
  devices["mlx5_2"].provider = false;
  facts.cm_node = {Access::kMissing, "/dev/infiniband/rdma_cm", "10:58"};
  EXPECT_THAT(Examine(), AllOf(Says("warning verbs_node_denied mlx5_1/1", {"chmod 666"}),
                               Says("warning no_provider mlx5_2/1", {"for mlx5"}),
                               Says("error cm_node_unusable", {"rdma_cm c 10 58"})));
}

}  // namespace
}  // namespace portcap::doctor
