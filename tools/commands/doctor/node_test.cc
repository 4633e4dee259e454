// The real program on made-up GPU and cloud nodes, healthy and with faults that people have
// reported.

#include "portcap/tools/commands/doctor/run_doctor.h"
#include "portcap/tools/commands/doctor/test_node.h"

namespace portcap::doctor {
namespace {

using testing::HasSubstr;
using Place = TestNode::Place;

constexpr std::string_view kEdr = "100 Gb/sec (4X EDR)";
constexpr int kEthernet = 0x0200;

class NodeTest : public testing::Test {
 protected:
  // `words` is shell text. A snapshot of the tree must give the same answer.
  ProcessResult Ask(const std::string& words, const std::string& variables = "") const {
    const std::string start = R"(exec env -i HOME=/ )" + variables + R"( "$0" )";
    const ProcessResult saved =
        Shell(start + R"(snapshot --sysroot "$1" -o "$1/saved")", node.root());
    EXPECT_EQ(saved.status, 0) << saved.errors;
    ProcessResult run = Shell(start + words + R"( --sysroot "$1")", node.root());
    EXPECT_EQ(Shell(start + words + R"( --snapshot "$1/saved")", node.root()).output, run.output);
    return run;
  }

  Lines Examine(const std::string& options = "", const std::string& variables = "") const {
    return Parse(Ask("doctor --json " + options, variables));
  }

  // The variables, as JSON.
  Document Env(const std::string& words) const {
    return Document::parse(Ask("env --json " + words).output).at("set");
  }

  std::vector<Place> AddRails(int count) {
    std::vector<Place> rails;
    for (int bus = 1; bus <= count; ++bus)
      rails.push_back(node.AddInfiniBand(node.SlotBesideGpu(bus)));
    return rails;
  }

  std::vector<Place> AddRoceRails(int count) {
    std::vector<Place> rails;
    for (int bus = 1; bus <= count; ++bus)
      rails.push_back(node.AddRoce(node.SlotBesideGpu(bus, 0, kEthernet)));
    return rails;
  }

  void SetDown(const Place& place) const { node.Put(place.port + "/state", "1: DOWN"); }
  void RemoveAddress(const Place& place) const {
    for (const char* index : {"2", "3"}) node.Remove(place.port + "/gids/" + index);
  }
  void Unplug(const Place& place) const {
    node.Remove("sys/class/infiniband" + place.device.substr(place.device.rfind('/')));
  }

  TestNode node;
};

TEST_F(NodeTest, AHealthyInfiniBandServerWithEveryRole) {
  AddRails(8);
  for (int function = 0; function < 2; ++function) {
    node.Put(
        node.AddInfiniBand(node.Slot(0x0a, function), TestNode::kNdr, "STORAGE").port + "/sm_lid",
        "0x4d");
  }
  node.AddRoce(node.Slot(0x0b, 0, kEthernet), kEdr, "FRONT");
  const Place uncabled = node.AddRoce(node.Slot(0x0b, 1, kEthernet), kEdr, "FRONT");
  SetDown(uncabled);
  RemoveAddress(uncabled);
  EXPECT_THAT(Examine("--expect compute=8@400,storage=2 --expect front-end=1@100G"),
              AllOf(IsHealthy(), Says("note several_subnets", {"LID 77: mlx5_8/1, mlx5_9/1"}),
                    Says("note port_down mlx5_11/1")));
  EXPECT_THAT(Examine("--expect-ports 9"),
              Says("error too_few_ports", {"mlx5_10/1 has the role front_end"}));
  EXPECT_THAT(Examine("--expect all=11"), IsHealthy());
  EXPECT_EQ(
      Env("nccl").dump(),
      R"({"NCCL_IB_HCA":"=mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1,mlx5_4:1,mlx5_5:1,mlx5_6:1,mlx5_7:1"})");
  EXPECT_EQ(Env("ucx --port mlx5_8").at("UCX_NET_DEVICES"), "mlx5_8:1");
  EXPECT_THAT(Examine("", "NCCL_IB_HCA==mlx5_0,mlx5_8"),
              Says("warning variable_mixes_roles", {"mlx5_8/1 has the role storage"}));
}

TEST_F(NodeTest, FrontEndCardsAreNotForTheJob) {
  AddRoceRails(4);
  for (int function = 0; function < 2; ++function)
    node.AddRoce(node.Slot(0x0a, function, kEthernet), "25 Gb/sec (1X EDR)", "FRONT");
  const Lines lines = Examine();
  EXPECT_THAT(lines, AllOf(IsHealthy(), Says("unchecked PFC")));
  EXPECT_THAT(lines, testing::Contains(testing::StartsWith("note first_gid_unroutable")).Times(1));
  EXPECT_EQ(Env("ucx").at("UCX_NET_DEVICES"), "mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1");
}

TEST_F(NodeTest, NvSwitchPortsAreKnownWithRootOrWithout) {
  const std::vector<Place> rails = AddRails(4);
  std::vector<Place> inner;
  inner.reserve(4);
  for (int function = 0; function < 4; ++function)
    inner.push_back(node.AddInfiniBand(node.Slot(0x0a, function), "100 Gb/sec (2X HDR)", "BRIDGE"));
  EXPECT_THAT(Examine("--expect switch_management=4"), IsHealthy());
  EXPECT_THAT(Examine("--expect-ports 8"), Says("error too_few_ports"));
  for (const Place& place : inner) node.Put(place.function + "/vpd", "VA\x0bSMDL=SW_MNG");
  EXPECT_THAT(Ask("env nccl").errors, HasSubstr("leads only to this host's NVSwitches"));
  for (const Place& place : rails) SetDown(place);
  EXPECT_EQ(Ask("env nccl").status, 1);
}

TEST_F(NodeTest, RailsWithASubnetEachAreAllForCompute) {
  int manager = 0;
  for (const Place& rail : AddRails(4))
    node.Put(rail.port + "/sm_lid", fmt::format("{:#x}", ++manager));
  EXPECT_THAT(Examine("--expect-ports 4"), AllOf(IsHealthy(), Says("note several_subnets")));
}

TEST_F(NodeTest, ADeadRailIsNoNoteButUncabledSecondPortsAre) {
  std::vector<Place> first;
  for (int bus = 1; bus <= 4; ++bus) {
    first.push_back(node.AddInfiniBand(node.Slot(bus, 0)));
    SetDown(node.AddInfiniBand(node.Slot(bus, 1)));
  }
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note port_down mlx5_1/1",
                                                 {"likewise mlx5_3/1, mlx5_5/1, mlx5_7/1"})));
  SetDown(first[1]);
  EXPECT_THAT(Examine(), AllOf(Says("warning port_down mlx5_2/1", {"unlike 3 other ports"}),
                               Says("note port_down mlx5_1/1")));
}

TEST_F(NodeTest, RailsThatFailStayRails) {
  const std::vector<Place> rails = AddRails(4);
  for (const int bus : {0x0a, 0x0b})
    node.Put(node.AddInfiniBand(node.Slot(bus)).port + "/sm_lid", "0x4d");
  SetDown(rails[1]);
  EXPECT_EQ(Env("ucx").at("UCX_NET_DEVICES"), "mlx5_0:1,mlx5_2:1,mlx5_3:1");
  SetDown(rails[2]);
  SetDown(rails[3]);
  EXPECT_THAT(Examine(), Says("warning port_down mlx5_1/1", {"likewise mlx5_2/1, mlx5_3/1"}));
}

TEST_F(NodeTest, NoOtherPortStandsInWhenAllRailsFail) {
  const std::vector<Place> rails = AddRoceRails(4);
  node.AddRoce(node.Slot(0x0a, 0, kEthernet), "25 Gb/sec (1X EDR)", "FRONT");
  for (const Place& rail : rails) RemoveAddress(rail);
  EXPECT_THAT(Examine(), Says("warning no_address mlx5_0/1"));
  for (const Place& rail : rails) SetDown(rail);
  EXPECT_THAT(Examine(), Says("error port_down mlx5_0/1", {"no compute port"}));
  EXPECT_EQ(Ask("env nccl").status, 1);
}

TEST_F(NodeTest, AReplacedCardIsStillARailAndABondIsNot) {
  const std::vector<Place> rails = AddRoceRails(4);
  node.Put(rails[3].device + "/board_id", "SPARE_PART");
  node.Put(rails[3].port + "/rate", kEdr);
  const Place bonded = node.AddRoce(node.Slot(0x0a, 0, kEthernet));
  node.AddNetdev("sys/devices/virtual/net/bond0", 20, "02:00:00:00:00:05");
  node.Put("sys/class/net/bond0/uevent", "DEVTYPE=bond");
  node.Link(bonded.netdev + "/master", "sys/class/net/bond0");
  EXPECT_THAT(Examine("--expect compute=4,front_end=1"),
              AllOf(Lacks("error"), Says("warning slow_link mlx5_3/1")));
}

TEST_F(NodeTest, ASecondEthernetPortDoesNotOutweighInfiniBand) {
  node.AddInfiniBand(node.Slot(1), kEdr);
  for (const int function : {0, 1}) node.AddRoce(node.Slot(2, function, kEthernet), kEdr, "FRONT");
  EXPECT_EQ(Env("ucx").at("UCX_NET_DEVICES"), "mlx5_0:1");
}

TEST_F(NodeTest, LikeCardsShouldBeAlike) {
  const std::vector<Place> rails = AddRails(4);
  node.Put(rails[1].port + "/rate", "200 Gb/sec (4X HDR)");
  node.Put(rails[2].device + "/fw_ver", "28.36.1010");
  node.Put(rails[3].port + "/pkeys/1", "0x8002");
  EXPECT_THAT(Examine(),
              AllOf(Says("warning slow_link mlx5_1/1", {"200 Gb/s", "at 400"}),
                    Says("warning firmware_differs mlx5_2/1", {"28.36.1010", "28.39.1002"}),
                    Says("warning unlike_rails mlx5_3/1", {"partitions"})));
  EXPECT_THAT(Examine("--expect compute=4@400"),
              Says("error too_few_ports", {"mlx5_1/1 runs at 200"}));
}

TEST_F(NodeTest, ALoneLinkAtSdrIsSlow) {
  node.AddInfiniBand(node.Slot(1), "10 Gb/sec (4X SDR)");
  EXPECT_THAT(Examine(), Says("warning slow_link", {"SDR"}));
}

TEST_F(NodeTest, OneRoceRailWithAnotherMtuOrNoAddress) {
  const std::vector<Place> rails = AddRoceRails(4);
  node.Put(rails[1].netdev + "/mtu", "1500");
  RemoveAddress(rails[2]);
  EXPECT_THAT(Examine(), AllOf(Says("warning unlike_rails mlx5_1/1", {"MTU", "1500"}),
                               Says("warning no_address mlx5_2/1")));
}

TEST_F(NodeTest, AGoodNodesSnapshotIsTheMeasure) {
  const std::vector<Place> rails = AddRails(2);
  Must(ReplaceFile(node.root() + "/good", Ask("snapshot").output));
  EXPECT_THAT(Examine(R"(--like "$1/good")"), IsHealthy());
  for (const Place& rail : rails) {
    node.Put(rail.port + "/rate", kEdr);
    node.Put(rail.device + "/fw_ver", "28.36.1010");
  }
  EXPECT_THAT(Examine(), IsHealthy());
  EXPECT_THAT(Examine(R"(--like "$1/good")"),
              AllOf(Says("error too_few_ports", {"0 active ports of the 2", "400 Gb/s"}),
                    Says("warning unlike_reference", {"firmware", "28.36.1010"})));
}

TEST_F(NodeTest, APcieLinkMustCarryItsPorts) {
  const Place card = node.AddInfiniBand(node.SlotBesideGpu(1), kEdr);
  node.SetLink(card.function, "current", "8.0", 16);
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Lacks("note pcie_link")));
  node.SetLink(card.function, "current", "16.0", 8);
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note pcie_link", {"still enough"})));
  node.SetLink(card.function, "current", "8.0", 8);
  EXPECT_THAT(Examine(),
              Says("warning pcie_link mlx5_0/1", {"Gen3 x8", "63 Gb/s", "can do Gen5 x16"}));
  node.SetLink(card.function, "current", "32.0", 16);
  node.SetLink(card.function + "/../..", "current", "2.5", 16);
  node.SetLink("sys/bus/pci/devices/0000:13:00.0", "current", "2.5", 1);
  EXPECT_THAT(Examine(), AllOf(Says("warning pcie_link mlx5_0/1", {"Gen1 x16"}),
                               Says("warning pcie_link -", {"1 of its 16 lanes"})));
  node.SetLink(card.function + "/../..", "current", "32.0", 2);
  EXPECT_THAT(Examine(), Says("warning pcie_link", {"Gen5 x2", "the bridge at 0000:11:00.0"}));
}

TEST_F(NodeTest, QdrFitsGen2AndSocketDirectSharesItsPort) {
  const Place old = node.AddInfiniBand(node.Slot(1), "40 Gb/sec (4X QDR)", "OLD");
  for (const char* end : {"current", "max"}) node.SetLink(old.function, end, "5.0", 8);
  for (const int bus : {2, 3}) {
    const Place half = node.AddInfiniBand(node.Slot(bus), "200 Gb/sec (4X HDR)");
    node.Put(half.device + "/sys_image_guid", "0200:0000:0000:0099");
    for (const char* end : {"current", "max"}) node.SetLink(half.function, end, "8.0", 16);
  }
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Lacks("note pcie_link")));
}

TEST_F(NodeTest, AcsAndTheIommu) {
  node.AddInfiniBand(node.SlotBesideGpu(1, 0x00));
  const Place card = node.AddInfiniBand(node.SlotBesideGpu(2, 0x1d));
  node.Put(card.function + "/iommu_group/type", "DMA-FQ");
  EXPECT_THAT(
      Examine(),
      AllOf(Says("warning acs_redirects", {"on at 0000:22:00.0, 0000:22:01.0\"", "setpci"}),
            Says("note iommu_translates", {"0000:24:00.0", "iommu=pt"}), Lacks("unchecked ACS")));
  for (const char* bridge : {"0000:22:00.0", "0000:22:01.0"}) {
    node.PutBytes(fmt::format("sys/bus/pci/devices/{}/config", bridge), std::string(64, '\0'));
  }
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("unchecked ACS", {"root"})));
}

TEST_F(NodeTest, ACardWithoutADevice) {
  const std::string old =
      node.AddFunction("pci0000:00/0000:00:03.0/0000:0d:00.0", 0x15b3, 0x0c06, "mlx4_core");
  EXPECT_THAT(Examine(), Says("error card_without_device", {"0000:0d:00.0", "modprobe mlx4_ib"}));
  node.Put("sys/module/mlx4_ib/initstate", "live");
  EXPECT_THAT(Examine(), AllOf(Says("error card_without_device", {"firmware"}),
                               testing::Not(Says("error no_ports", {"rxe"}))));
  node.Put(old + "/uevent", "DRIVER=vfio-pci");
  Unplug(AddRails(4)[2]);
  EXPECT_THAT(Examine(), AllOf(Says("error card_without_device", {"0000:34:00.0"}),
                               testing::Not(Says("error", {"0000:0d"})),
                               Says("warning gpu_far", {"GPU 0000:33:00.0"})));
}

TEST_F(NodeTest, ABondThatLostAMember) {
  const Place port = node.AddRoce(node.Slot(1, 0, kEthernet));
  const std::string second = node.Slot(1, 1, kEthernet) + "/net/eth1";
  node.AddNetdev(second, 8, "02:00:00:00:00:01");
  node.AddNetdev("sys/devices/virtual/net/bond0", 9, "02:00:00:00:00:01");
  node.Put("sys/class/net/bond0/uevent", "DEVTYPE=bond");
  for (const std::string& member : {port.netdev, second})
    node.Link(member + "/master", "sys/class/net/bond0");
  EXPECT_THAT(Examine(), IsHealthy());
  node.Put(second + "/operstate", "down");
  EXPECT_THAT(Examine(), Says("warning bond_degraded mlx5_0/1", {"eth1, which has no carrier"}));
  // Only the bond explained why the second function has no device.
  node.Remove("sys/class/net/bond0");
  EXPECT_THAT(Examine(), Says("error card_without_device", {"0000:01:00.1", "dmesg"}));
}

TEST_F(NodeTest, CounterTotals) {
  const std::string counter = node.AddInfiniBand(node.Slot(1)).port + "/counters/link_downed";
  const std::pair<const char*, const char*> cases[] = {
      {"2", "note link_flapped"}, {"37", "warning link_flapped"}, {"255", "warning counter_full"}};
  for (const auto& [total, finding] : cases) {
    node.Put(counter, total);
    EXPECT_THAT(Examine(), Says(finding, {fmt::format("link_downed is {}", total)}));
  }
  node.Put(counter, "0");
  EXPECT_THAT(Examine(), testing::Each(testing::Not(HasSubstr("link_downed"))));
}

TEST_F(NodeTest, EachGpuGetsItsNearestPort) {
  AddRails(2);
  node.AddFunction("pci0000:c0/0000:c0:01.0/0000:c1:00.0", 0x10de, 0x0302, "nvidia", 1);
  node.AddFunction("pci0000:d0/0000:d0:01.0/0000:d1:00.0", 0x10de, 0x0302, "nvidia", 1);
  node.AddFunction("pci0000:00/0000:00:1c.0/0000:03:00.0", 0x1a03, 0x0300, "ast");
  node.AddFunction("pci0000:00/0000:00:1d.0/0000:04:00.0", 0x10de, 0x0300, "nvidia");
  EXPECT_THAT(Examine(),
              AllOf(IsHealthy(), Says("note gpu_far", {"2 of 4 GPUs", "GPU 0000:c1:00.0"})));
  const Document topo = Document::parse(Ask("topo --json").output);
  EXPECT_EQ(topo.at("ports").at(1).at("distances").dump(), R"(["NODE","PIX","SYS","SYS"])");
  Lines used;
  for (const Document& gpu : topo.at("gpus")) used.push_back(gpu.at("port"));
  EXPECT_EQ(used, (Lines{"mlx5_0/1", "mlx5_1/1", "mlx5_0/1", "mlx5_1/1"}));
  EXPECT_THAT(
      Ask("topo").output,
      testing::ContainsRegex("mlx5_0/1 +compute +400G +Gen5 x16 +0 +PIX +NODE +SYS +SYS\n"));
  EXPECT_THAT(
      Ask("metrics").output,
      HasSubstr(
          R"(portcap_gpu_info{device="mlx5_1",distance="PIX",pci_address="0000:23:00.0",port="1"} 1)"));
}

TEST_F(NodeTest, AVirtualMachineHidesItsSwitches) {
  for (const int n : {1, 2}) {
    node.AddFunction(fmt::format("pci0000:00/0000:00:02.{0}/0000:0{0}:00.0", n), 0x10de, 0x0302,
                     "nvidia", -1);
    node.AddInfiniBand(node.Slot(0x10 + n));
  }
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note topology_hidden", {"NCCL_TOPO_FILE"})));
  EXPECT_THAT(Examine("", "NCCL_TOPO_FILE=/etc/topo.xml"), Lacks("note topology_hidden"));
}

TEST_F(NodeTest, GpuMemoryNeedsPeerMemoryOrDmaBuf) {
  AddRails(1);
  node.Put("sys/module/nvidia/version", "550.90.07");
  node.Remove("sys/module/nvidia_peermem");
  EXPECT_THAT(Examine(), Says("note gpu_direct", {"may not be"}));
  node.Put("proc/sys/kernel/osrelease", "5.4.0-42-generic");
  node.Put("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64");
  EXPECT_THAT(Examine(), Says("warning gpu_direct", {"modprobe nvidia_peermem"}));
  node.Put("proc/sys/kernel/osrelease", "6.8.0");
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Lacks("note gpu_direct")));
  node.Put("sys/module/nv_peer_mem/version", "1.3");
  EXPECT_THAT(Examine(), Says("note gpu_direct", {"nv_peer_mem", "load nvidia_peermem"}));
}

TEST_F(NodeTest, AVirtualFunctionHasNoCableAndIsNotASecondRail) {
  const Place physical = node.AddInfiniBand(node.Slot(1));
  const Place function = node.AddInfiniBand(node.Slot(1, 1));
  node.Link(function.function + "/physfn", physical.function);
  EXPECT_THAT(Examine(), IsHealthy());
  EXPECT_EQ(Env("nccl").at("NCCL_IB_HCA"), "=mlx5_0:1");
  SetDown(function);
  EXPECT_THAT(Examine(), Says("note port_down mlx5_1/1", {"subnet manager with virtualization"}));
}

TEST_F(NodeTest, AStaleDefaultGid) {
  node.Put(AddRoceRails(1)[0].netdev + "/address", "02:00:00:00:00:77");
  EXPECT_THAT(Examine(),
              Says("warning stale_gid", {"MAC 02:00:00:00:00:01", "has 02:00:00:00:00:77"}));
}

TEST_F(NodeTest, AForcedTrafficClass) {
  node.Put(AddRoceRails(1)[0].device + "/tc/1/traffic_class",
           "Global tclass=236\ndst_ip=10.0.0.1,tclass=8");
  EXPECT_THAT(Examine(),
              AllOf(IsHealthy(), Says("note roce_qos", {"forced traffic class 236 (DSCP 59)"})));
  EXPECT_THAT(Examine("", "NCCL_IB_TC=106"),
              Says("warning traffic_class", {"export NCCL_IB_TC=236"}));
  EXPECT_THAT(Examine("", "NCCL_IB_TC=238"), IsHealthy());
  EXPECT_EQ(Env("nccl").at("NCCL_IB_TC"), "236");
  EXPECT_EQ(Env("ucx").at("UCX_IB_TRAFFIC_CLASS"), "236");
  EXPECT_EQ(Env("perftest").at("PERFTEST_ARGS"), "-d mlx5_0 -i 1 -x 3 --tclass=236");
}

TEST_F(NodeTest, Efa) {
  node.AddEfa();
  node.AddEfa();
  EXPECT_THAT(Examine("--expect compute=2@100"),
              AllOf(IsHealthy(), Says("unchecked EFA's security group")));
  for (const char* library : {"libfabric", "nccl"}) {
    EXPECT_EQ(Env(library).dump(), R"({"FI_EFA_IFACE":"efa_0,efa_1","FI_PROVIDER":"efa"})");
  }
  EXPECT_EQ(Env("perftest").at("PERFTEST_ARGS"), "-d efa_0 -i 1 -c SRD -x 0");
}

TEST_F(NodeTest, APortWithRoceOffOrAManaPortIsRaw) {
  const std::vector<Place> ports = AddRoceRails(2);
  node.Remove(ports[0].port + "/gids");
  Must(MakeDirectories(node.root() + "/" + ports[0].port + "/gids"));
  EXPECT_THAT(Examine(), AllOf(IsHealthy(), Says("note raw_port mlx5_0/1", {"enable_roce"})));
  EXPECT_THAT(Examine("", "NCCL_IB_HCA==mlx5_0"),
              Says("error variable_unusable_port", {"enable_roce", "=mlx5_1:1"}));
  EXPECT_THAT(Ask("env nccl").errors, HasSubstr("would take mlx5_0/1 for RoCE"));
  Unplug(ports[1]);
  node.Put(ports[0].function + "/uevent", "DRIVER=mana");
  EXPECT_THAT(Examine(), Says("error raw_port", {"MANA"}));
}

TEST_F(NodeTest, EnvOverridesNcclsFileAsItsVersionAllows) {
  const std::vector<Place> rails = AddRoceRails(3);
  for (const char* table : {"gids", "gid_attrs/types", "gid_attrs/ndevs"}) {
    const std::string slots = fmt::format("{}/{}/{}/", node.root(), rails[0].port, table);
    std::filesystem::rename(slots + "3", slots + "5");
  }
  node.Put("etc/nccl.conf", "NCCL_IB_GID_INDEX=3\nNCCL_IB_DISABLE=1");
  ExpectKeys(Env("nccl"), R"({"NCCL_IB_GID_INDEX": "-1", "NCCL_IB_DISABLE": "0"})");
  EXPECT_THAT(Ask("env nccl", "NCCL_IB_GID_INDEX=7").output,
              HasSubstr("export NCCL_IB_GID_INDEX=-1"));

  node.Put("usr/lib64/libnccl.so.2.18.3", "");
  node.Link("usr/lib64/libnccl.so.2", "usr/lib64/libnccl.so.2.18.3");
  ExpectKeys(Env("nccl"), R"({"NCCL_IB_GID_INDEX": "3", "NCCL_IB_HCA": "=mlx5_1:1,mlx5_2:1"})");
  EXPECT_EQ(Env("nccl --library-version 2.21.5").at("NCCL_IB_GID_INDEX"), "-1");
  EXPECT_THAT(Examine("", "NCCL_IB_DISABLE=0 NCCL_IB_GID_INDEX=-1"),
              Says("error variable_malformed", {"NCCL 2.18"}));
}

TEST_F(NodeTest, UcxIsJudgedByItsInstalledVersion) {
  using namespace std::string_view_literals;
  node.Put(AddRoceRails(1)[0].function + "/uevent", "DRIVER=bnxt_en");
  const auto install = [&](std::string_view version) {
    node.PutBytes("usr/lib/libucp.so.0", fmt::format("1.5 GLIBC_2.2.5 {}{}", version, "\0"sv));
  };
  install("1.18.1");
  EXPECT_THAT(Examine("", "UCX_NET_DEVICES=mlx5_0"),
              AllOf(Says("error variable_malformed", {"UCX 1.18", "=mlx5_0:1"}),
                    Says("warning library_fault", {"DGID_CHECK=n"})));
  EXPECT_EQ(Env("ucx").at("UCX_UD_VERBS_ETH_DGID_CHECK"), "n");
  install("1.22.0");
  EXPECT_THAT(Examine("", "UCX_NET_DEVICES=mlx5_0"), Lacks("error variable"));
  EXPECT_FALSE(Env("ucx").contains("UCX_UD_VERBS_ETH_DGID_CHECK"));
}

}  // namespace
}  // namespace portcap::doctor
