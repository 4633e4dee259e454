// The rules that no reported fault reaches.

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/test_facts.h"

namespace portcap::doctor {
namespace {

TEST_F(RulesTest, APortThatIsDownMattersOnlyIfItIsUsed) {
  AddInfiniBand("mlx5_0", {"192.0.2.1/24"});
  host.AddLink("eth1").up = false;
  host.AddPort("mlx5_1", Protocol::kRoce, "eth1", {}).state = PortState::kDown;
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note port_down", {"ip link set dev eth1 up"})));
  expected = {{.ports = 2}};
  EXPECT_THAT(Examine(), Says("error too_few_ports", {"1 active port of the 2", "mlx5_1/1"}));
  host.table.ports[0].state = PortState::kDown;
  EXPECT_THAT(Examine("192.0.2.2"),
              AllOf(Says("error port_down mlx5_0/1", {"192.0.2.1/24 on ib0", "cable"}),
                    Says("error no_active_port"), Says("error no_path mlx5_0/1")));
}

TEST_F(RulesTest, ABondOutlivesOneMember) {
  AddBond();
  host.table.ports[1].state = PortState::kDown;
  EXPECT_THAT(Examine(), AllOf(Says("warning port_down mlx5_3/1"), Lacks("error")));
}

TEST_F(RulesTest, InfiniBandNeedsAManagerAndAPartition) {
  Port& port = AddInfiniBand("mlx5_0", {"192.0.2.1/24"}, 0x8005);
  port.lanes = "1X EDR";
  EXPECT_THAT(Examine(), AllOf(Says("error pkey_missing", {"ib0 is in partition 0x0005"}),
                               Says("note narrow_link")));
  port.pkeys = {{0, {0x0005}}};
  EXPECT_THAT(Examine(), Says("warning pkey_limited", {"a full member of no partition"}));
  port.pkeys.clear();
  port.sm_lid = 0;
  EXPECT_THAT(Examine(), AllOf(Says("error pkey_missing", {"in no partition"}),
                               Says("warning no_subnet_manager")));
  port.state = PortState::kInit;
  EXPECT_THAT(Examine(), AllOf(Says("error no_subnet_manager", {"opensm"}), Lacks("error pkey")));
}

TEST_F(RulesTest, AnAddressNeedsALiveLinkAndAGid) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24").gids.resize(2);
  EXPECT_THAT(Examine(), Says("warning gid_missing", {"192.0.2.6/24 on eth0"}));
  host.links.back().carrier = false;
  EXPECT_THAT(Examine(), Says("warning netdev_down", {"eth0 has no carrier"}));
}

TEST_F(RulesTest, AManagementLinkInThePortsSubnetIsAsBadAsASecondPort) {
  host.AddLink("eno1", {"192.0.2.5/24"});
  host.AddLink("eno2", {"192.0.2.4/24"});
  AddRoce("mlx5_1", "eth1", "10.0.0.1/24");
  EXPECT_THAT(Examine(), IsHealthy());
  AddRoce("mlx5_0", "e;th'0", "192.0.2.6/24");
  EXPECT_THAT(Examine(), AllOf(Says("warning shared_subnet mlx5_0/1", {ShellQuote("e;th'0")}),
                               Says("unchecked the ARP settings")));
}

TEST_F(RulesTest, OnlyHardwareIwarpNeedsThePortMapper) {
  Device& device = AddIwarp("cxgb4_0").device;
  device.pci_address = "0000:01:00.4";
  EXPECT_THAT(Examine(), Says("unchecked iwpmd"));
  facts.port_mapper = true;
  EXPECT_THAT(Examine(), IsHealthy());
  facts.port_mapper = false;
  EXPECT_THAT(Examine(), Says("warning no_port_mapper cxgb4_0/1", {"systemctl start iwpmd"}));
  for (const char* with_sockets : {"siw", "erdma"}) {
    device.driver = with_sockets;
    EXPECT_THAT(Examine(), IsHealthy());
  }
}

TEST_F(RulesTest, DevicesThatCannotBeReadOrOpened) {
  facts.network_namespace = {.initial = false, .exclusive = true};
  EXPECT_THAT(Examine(), Says("error no_ports", {"rdma dev set"}));
  facts.network_namespace.reset();
  Device& device = AddRoce("mlx5_0", "eth0", "192.0.2.6/24").device;
  device.can_open = false;
  device.why_not_open = "Protocol not supported";
  EXPECT_THAT(Examine(), Says("error cannot_open", {"Protocol not supported"}));
  facts.devices = {{"mlx5_0", {.node = {Access::kNoModule}}}};
  EXPECT_THAT(Examine(), Says("error verbs_module_missing", {"modprobe ib_uverbs"}));
  facts.devices = {{"mlx5_0", {.node = {Access::kKernelOnly}}}};
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note kernel_only_device")));
  device.timed_out = true;
  EXPECT_THAT(Examine(), Says("error device_unreadable", {"mlx5_0", "timed out"}));
}

TEST_F(RulesTest, ADeviceThatIsDownIsNoSubstituteForOneThatCannotBeOpened) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24").device.can_open = false;
  Port& spare = host.AddPort("mlx5_1", Protocol::kRoce, "eth1", {});
  EXPECT_THAT(Examine(), Says("warning cannot_open"));
  spare.state = PortState::kDown;
  EXPECT_THAT(Examine(), Says("error cannot_open"));
}

TEST_F(RulesTest, AJobsQueuePairsAndCounters) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  facts.job = {42, "train"};
  facts.queue_pairs = {
      {{"mlx5_0/1", 7, "RC", "RTS"}, {"mlx5_0/1", 8, "RC", "ERR"}, {"mlx5_0/1", 9, "UD", "RTS"}}};
  facts.sample = {.seconds = 5};
  facts.sample->counts["mlx5_0/1"] = {{"local_ack_timeout_err", {10, 13}},
                                      {"symbol_error", {9, 9}},
                                      {"link_downed", {5, 0}},
                                      {"np_cnp_sent", {0, 100}}};
  const Lines lines = Examine();
  EXPECT_THAT(lines, Says("note queue_pairs", {"has 3 QPs", "2 in RTS on mlx5_0/1: RC 7, UD 9"}));
  EXPECT_THAT(lines, Says("warning queue_pairs_failed", {"1 in ERR on mlx5_0/1: RC 8"}));
  EXPECT_THAT(lines, Says("warning errors_rising", {"local_ack_timeout_err rose by 3 in 5 s"}));
  EXPECT_THAT(lines, Says("note congestion", {"np_cnp_sent"}));
  EXPECT_THAT(lines, testing::Contains(testing::StartsWith("warning errors_rising")).Times(1));
}

TEST_F(RulesTest, VariablesThatNamePorts) {
  AddInfiniBand("mlx5_0", {"198.51.100.1/24"});
  AddRoce("mlx5_1", "eth1", "10.1.0.1/24");
  AddRoce("mlx5_10", "eth10", "10.10.0.1/24");
  host.AddPort("mlx5_2", Protocol::kInfiniBand, std::nullopt, {}).state = PortState::kDown;
  struct Case {
    const char* name;
    const char* value;
    std::string finding;  // Empty if all is well.
    Lines words;
  };
  const Case cases[] = {
      {"NCCL_IB_HCA", "=mlx5_1:1,mlx5_10"},
      {"NCCL_IB_HCA", "mlx5_1,mlx5_10"},
      {"NCCL_IB_HCA", "^mlx5_0,mlx5_9"},
      {"UCX_NET_DEVICES", "all"},
      {"UCX_NET_DEVICES", "mlx5_0:1,eth1"},
      {"UCX_IB_GID_INDEX", "auto"},
      {"NCCL_IB_GID_INDEX", "3"},
      {"NCCL_IB_HCA", "mlx4_0", "error variable_unknown_port", {"=mlx5_1:1,mlx5_10:1"}},
      {"NCCL_IB_HCA", "ib0", "error variable_unknown_port", {"a netdev"}},
      {"UCX_NET_DEVICES", "mlx5_0:1,mlx5_0:2", "warning variable_unknown_port", {"S=mlx5_0:1"}},
      {"NCCL_IB_HCA", "mlx5_2", "error variable_unusable_port mlx5_2/1", {"not active"}},
      {"NCCL_IB_HCA", "mlx5_1", "warning variable_takes_more", {"mlx5_10/1", "=mlx5_1"}},
      {"NCCL_IB_HCA", "^mlx5_1", "warning variable_takes_more", {"'^=mlx5_1'"}},
      {"NCCL_IB_HCA", "mlx5", "warning variable_mixes_links"},
      {"NCCL_IB_DISABLE", "1", "warning variable_disables_rdma", {"plugin", "NCCL_IBEXT_DISABLE"}},
      {"NCCL_NET", "IB"},
      {"NCCL_NET", "Socket", "warning variable_disables_rdma", {"NCCL_NET=Socket"}},
      {"UCX_TLS", "rc_x,sm"},
      {"UCX_TLS", "^tcp"},
      {"UCX_TLS", "tcp,cuda_copy", "warning variable_disables_rdma"},
      {"NCCL_SOCKET_IFNAME", "^docker0,lo"},
      {"NCCL_SOCKET_IFNAME", "^docker0", "warning variable_takes_loopback", {"^docker0,lo"}},
      {"UCX_NET_DEVICES", "^mlx5_2:1", "warning variable_malformed", {"up to 1.20"}},
      {"UCX_NET_DEVICES", "mlx5_[0-1]:1", "warning variable_malformed", {"=mlx5_0:1,mlx5_1:1"}},
      {"NCCL_IB_GID_INDEX", "three", "warning variable_malformed"},
      {"UCX_IB_GID_INDEX", "3", "error variable_gid_empty mlx5_0/1", {"INDEX=auto"}},
      {"UCX_IB_PKEY", "0x0009", "error variable_pkey mlx5_0/1", {"UCX_IB_PKEY=0x7fff"}},
      {"UCX_IB_PKEY", "0xffff", "error variable_pkey", {"membership bit", "UCX_IB_PKEY=0x7fff"}},
  };
  for (const Case& c : cases) {
    facts.variables->values = {{c.name, c.value}};
    EXPECT_THAT(Examine(), c.finding.empty() ? IsHealthy() : Says(c.finding, c.words))
        << c.name << "=" << c.value;
  }
  facts.variables->values = {{"NCCL_IB_HCA", "=mlx5_1"}};
  EXPECT_THAT(Examine("10.10.0.2"), Says("warning variable_misses_path", {"=mlx5_10:1"}));
}

TEST_F(RulesTest, EightRailsNeedNoAddressesButAllMustBeUp) {
  for (int n = 0; n < 8; ++n)
    host.AddPort("mlx5_" + std::to_string(n), Protocol::kInfiniBand, std::nullopt, {});
  EXPECT_THAT(Examine(), AllOf(IsHealthy(),
                               testing::Contains(testing::StartsWith("note no_address")).Times(1)));
  host.table.ports[3].state = PortState::kDown;
  EXPECT_THAT(Examine(), Says("warning port_down mlx5_3/1"));
}

TEST_F(RulesTest, APodThatWasGivenOneCard) {
  auto& devices = facts.devices.emplace();
  for (const std::string n : {"0", "1", "2", "3"}) {
    host.AddPort("mlx5_" + n, Protocol::kInfiniBand, std::nullopt, {}).device.can_open = n == "0";
    devices["mlx5_" + n].node = {n == "0" ? Access::kGranted : Access::kMissing,
                                 "/dev/infiniband/uverbs" + n};
  }
  facts.container = true;
  const Lines lines = Examine();
  EXPECT_THAT(lines,
              AllOf(IsHealthy(), Says("note devices_not_given", {"given mlx5_0;", "shared mode"})));
  EXPECT_THAT(lines,
              testing::Each(testing::Not(testing::ContainsRegex("modprobe|mknod|mlx5_1/1"))));
  expected = {{.ports = 2}};
  EXPECT_THAT(Examine(), Says("error too_few_ports"));
}

TEST_F(RulesTest, AServiceWithPrivateDevices) {
  AddInfiniBand("mlx5_0", {"192.0.2.1/24"});
  facts.job = {4100, "ceph-osd"};
  facts.network_namespace = {.initial = true, .exclusive = true};
  facts.memory_lock = {65536, 65536};
  facts.devices = {{"mlx5_0", {.node = {Access::kMissing, "/dev/infiniband/uverbs0", "231:192"}}}};
  EXPECT_THAT(Examine(), AllOf(Says("error verbs_node_missing", {"PrivateDevices=no"}),
                               testing::Not(Says("error", {"mknod"})),
                               Says("error memory_lock", {"LimitMEMLOCK=infinity"}),
                               Says("note exclusive_namespaces")));
}

TEST_F(RulesTest, RoceNeedsItsPacketsInThePriorityThatHasPfc) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  EXPECT_THAT(Examine(), Says("unchecked PFC"));
  hardware::Qos& qos = facts.hardware.qos.emplace()["mlx5_0/1"] = {.pfc = 0, .ecn = 0xff};
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note lossy_roce")));
  qos.ecn = 0;
  EXPECT_THAT(Examine(), Says("warning lossy_roce", {"neither PFC nor ECN"}));
  qos = {.pfc = 1 << 3, .trust = hardware::Trust::kPcp};
  EXPECT_THAT(Examine(), Says("warning lossy_roce", {"no VLAN"}));
  qos.trust = hardware::Trust::kDscp;
  qos.priority_of_dscp.emplace(hardware::kCodePoints).at(26) = 3;
  EXPECT_THAT(Examine(), IsHealthy());
  Set("NCCL_IB_HCA", "mlx5");
  EXPECT_THAT(Examine(),
              Says("warning traffic_class", {"NCCL uses traffic class 0", "NCCL_IB_TC=106"}));
  qos.forced_class = 32;
  EXPECT_THAT(Examine(), Says("warning lossy_roce", {"forces traffic class 32"}));
}

TEST_F(RulesTest, EachDriversCountersAreKnown) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  const std::pair<const char*, const char*> cases[] = {{"ip4RetransSegs", "warning"},
                                                       {"ip6RetransSegs", "warning"},
                                                       {"unresponsive_remote_events", "warning"},
                                                       {"requester_timeout", "warning"},
                                                       {"tx_cnp_pkts", "note"},
                                                       {"rx_cnp_pkts", "note"},
                                                       {"rx_ecn_marked_pkts", "note"}};
  for (const auto& [name, severity] : cases) {
    facts.sample = {.seconds = 1, .counts = {{"mlx5_0/1", {{name, {0, 1}}}}}};
    EXPECT_THAT(Examine(), Says(severity, {std::string(name) + " rose"}));
  }
}

TEST_F(RulesTest, ARepeatedFindingKeepsWhatDiffersAndEveryCommand) {
  AddRoce("mlx5_0", "eth0", "192.0.2.6/24");
  for (const std::string n : {"1", "2"}) {
    AddRoce("mlx5_" + n, "eth" + n, "10." + n + ".0.1/24");
    host.links.back().up = false;
  }
  EXPECT_THAT(Examine(),
              Says("warning netdev_down mlx5_1/1", {"likewise mlx5_2/1", "reaches 10.2.0.1",
                                                    "dev eth1 up && ip link set dev eth2 up"}));
}

TEST(ManualTest, ListsEveryFindingAndNoOther) {
  const std::string manual = Must(ReadFile("docs/doctor.md"));
  const std::size_t start = manual.find("## Findings");
  const std::string section = manual.substr(start, manual.find("\n## ", start) - start);
  Lines listed;
  for (const std::string_view line : Split(section, '\n')) {
    if (line.starts_with("| `")) listed.emplace_back(Split(line, '`')[1]);
  }
  Lines ids;
  for (const auto& named : NamesOf(Id{})) ids.emplace_back(named.second);
  EXPECT_EQ(listed, ids);
}

}  // namespace
}  // namespace portcap::doctor
