#include "portcap/capabilities/linux/read_table.h"

#include "portcap/base/testing.h"
#include "portcap/capabilities/linux/device_reader.h"
#include "portcap/capabilities/linux/fake_sysroot.h"
#include "portcap/capabilities/linux/read_links.h"

namespace portcap {
namespace {

using namespace std::literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Pair;

constexpr std::string_view kZeroGid = "0000:0000:0000:0000:0000:0000:0000:0000";
// Opens, and gives EINVAL when read, as the attributes of an empty GID slot do.
constexpr const char* kGivesEinval = "/proc/self/ns/net";
// Ample for the devices that do answer, on a busy machine.
constexpr Duration kShortTimeout = 1s;

class ReadTableTest : public testing::Test, protected FakeSysroot {
 protected:
  PortTable Table(Duration timeout = kForever) const {
    return Must(ReadSysrootTable(root(), ReadSysrootLinks(root(), timeout), timeout));
  }
  Port First() const { return Table().ports.at(0); }

  void AddNetdev(const std::string& name, int index, std::string_view type = "1") const {
    Write("../net/" + name + "/ifindex", std::to_string(index));
    Write("../net/" + name + "/type", type);
  }

  void AddRoceGid(int index, std::string_view gid, std::string_view type,
                  std::string_view netdev) const {
    const std::string slot = std::to_string(index);
    Write("a/ports/1/gids/" + slot, gid);
    Write("a/ports/1/gid_attrs/types/" + slot, type);
    Write("a/ports/1/gid_attrs/ndevs/" + slot, netdev);
  }

  // Device a, as read when verbs answers this.
  Port WithVerbs(const Result<VerbsFacts>& facts) const {
    DeviceReader reader(
        {.root = root(), .name = "a", .verbs = [&](const std::string&) { return facts; }});
    reader.Read();
    return Must(reader.Ports(kForever)).at(0);
  }

  void AddVerbsNode() const {
    Write("../infiniband_verbs/uverbs3/ibdev", "a");
    Write("../../../dev/infiniband/uverbs3", "");
  }
};

TEST_F(ReadTableTest, ReadsEveryFactOfAWholePort) {
  AddPort("a", 1, "InfiniBand");
  AddNetdev("lo", 1, "772");
  const Port port = First();
  EXPECT_EQ(port.device, (Device{.name = "a",
                                 .node_type = NodeType::kCa,
                                 .node_guid = Guid{0x0002'c903'0000'0010},
                                 .description = "a card",
                                 .firmware = "2.42.5000",
                                 .driver = "mlx4_core",
                                 .pci_address = "0000:82:00.0",
                                 .numa_node = 1}));
  EXPECT_EQ(port.state, PortState::kActive);
  EXPECT_EQ(port.physical_state, PhysicalState::kLinkUp);
  EXPECT_EQ(port.rate_gbps, 56);
  EXPECT_EQ(port.lanes, "4X FDR");
  EXPECT_EQ(port.lid, 932);
  EXPECT_EQ(port.sm_lid, 1);
  EXPECT_THAT(port.gids, ElementsAre(GidEntry{0, *Gid::Parse("fe80::2:c903:0:11"), GidType::kIb}));
  EXPECT_THAT(port.unknown, ElementsAre(Key("can_open"), Key("grh_required"), Key("max_mtu"),
                                        Key("mtu"), Key("read_depth")));
}

TEST_F(ReadTableTest, EachPortOfAMixedCardAnswersForItself) {
  for (const int ib_number : {1, 2}) {
    AddPort("a", ib_number, "InfiniBand");
    AddPort("a", 3 - ib_number, "Ethernet");
    const PortTable table = Table();
    ASSERT_EQ(table.ports.size(), 2U);
    for (const Port& port : table.ports) {
      SCOPED_TRACE(port.Name() + ", with InfiniBand on port " + std::to_string(ib_number));
      const bool ib = port.number == ib_number;
      EXPECT_EQ(port.protocol, ib ? Protocol::kInfiniBand : Protocol::kRoce);
      EXPECT_EQ(port.Has(Cap::kIpoib), ib);
      EXPECT_EQ(port.lid.has_value(), ib);
      EXPECT_EQ(port.gids.at(0).type, ib ? GidType::kIb : GidType::kRoceV1);
    }
  }
}

TEST_F(ReadTableTest, TellsTheOtherKindsOfPortApart) {
  AddPort("efa", 1, "Unknown");
  Write("efa/node_type", "7: unspecified");
  Write("efa/device/uevent", "DRIVER=efa");
  AddPort("iwarp", 1, "Ethernet");
  Write("iwarp/node_type", "4: RNIC");
  AddPort("opa", 1, "InfiniBand");
  Write("opa/device/uevent", "DRIVER=hfi1");
  AddPort("raw", 1, "Ethernet");
  MakeDirectory("raw/ports/1/gids");
  AddPort("switch", 0, "InfiniBand");
  Write("switch/node_type", "2: switch");
  AddPort("usnic", 1, "Ethernet");
  Write("usnic/node_type", "6: usNIC UDP");
  std::vector<std::string> rows;
  for (const Port& port : Table().ports) {
    rows.push_back(port.Name() + " " + std::string(NameOf(port.protocol)));
  }
  EXPECT_THAT(rows, ElementsAre("efa/1 efa", "iwarp/1 iwarp", "opa/1 opa", "raw/1 raw",
                                "switch/0 infiniband", "usnic/1 usnic"));
}

TEST_F(ReadTableTest, AUmadNodeWithoutAnIssmNodeMeansNoSmi) {
  AddPort("a", 1, "InfiniBand");
  AddPort("a", 2, "InfiniBand");
  for (const std::string node : {"umad1", "umad2", "issm2"}) {
    Write("a/device/infiniband_mad/" + node + "/ibdev", "a");
    Write("a/device/infiniband_mad/" + node + "/port", node.substr(4));
  }
  EXPECT_EQ(Table().ports.at(0).caps.Get(Cap::kIbSmi), false);
  EXPECT_EQ(Table().ports.at(1).caps.Get(Cap::kIbSmi), true);
}

TEST_F(ReadTableTest, ScansPastHolesInARoceGidTable) {
  AddPort("a", 1, "Ethernet");
  Write("a/ports/1/gids/0", kZeroGid);
  MakeLink("a/ports/1/gid_attrs/types/0", kGivesEinval);
  MakeLink("a/ports/1/gids/1", kGivesEinval);
  Write("a/ports/1/gids/2", "fe80:0000:0000:0000:0000:0000:0000:0000");
  AddRoceGid(7, "0000:0000:0000:0000:0000:ffff:c000:0201", "RoCE v2", "net1");
  AddRoceGid(10, "2001:0db8:0000:0001:0000:0000:0000:0000", "IB/RoCE v1", "net2");
  const Port port = First();
  EXPECT_THAT(port.gids,
              ElementsAre(GidEntry{7, *Gid::Parse("::ffff:192.0.2.1"), GidType::kRoceV2, "net1"},
                          GidEntry{10, *Gid::Parse("2001:db8:0:1::"), GidType::kRoceV1, "net2"}));
  EXPECT_FALSE(port.unknown.contains("gids"));
  EXPECT_FALSE(port.unknown.contains("gid_type"));
}

TEST_F(ReadTableTest, ScansPastHolesOnInfiniBand) {
  AddPort("a", 1, "InfiniBand");
  Write("a/ports/1/gids/1", "fec0:0000:0000:0001:0000:0000:0000:0000");
  Write("a/ports/1/pkeys/1", "0x0000");
  Write("a/ports/1/pkeys/2", "0x8000");
  Write("a/ports/1/pkeys/3", "0x0123");
  Write("a/ports/1/pkeys/4", "junk");
  Write("a/ports/1/pkeys/10", "0x8001");
  Write("a/ports/1/pkeys/10.orig", "0x8002");
  const Port port = First();
  EXPECT_EQ(port.gids.size(), 1U);
  EXPECT_THAT(port.pkeys,
              ElementsAre(PkeyEntry{0, {0xffff}}, PkeyEntry{3, {0x0123}}, PkeyEntry{10, {0x8001}}));
  EXPECT_THAT(port.unknown.at("pkeys"), HasSubstr("pkeys/4"));
}

TEST_F(ReadTableTest, FindsIpoibChildrenByTheGidInTheirAddress) {
  AddPort("a", 1, "InfiniBand");
  AddPort("a", 2, "InfiniBand");
  int index = 1;
  for (const auto& [name, port] : {std::pair("ib0"s, "2"), {"ib1", "1"}, {"ib0.8123", "2"}}) {
    AddNetdev(name, ++index, "32");
    Write("../net/" + name + "/address",
          "80:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:1"s + port);
  }
  EXPECT_THAT(Table().ports.at(0).netdevs, ElementsAre("ib1"));
  EXPECT_THAT(Table().ports.at(1).netdevs, ElementsAre("ib0", "ib0.8123"));
}

TEST_F(ReadTableTest, FollowsABondAndItsVlan) {
  AddPort("a", 1, "Ethernet");
  Write("a/device/net/eth0/dev_port", "0");
  Write("../net/bonding_masters", "bond0");
  AddNetdev("eth0", 2);
  AddNetdev("bond0", 3);
  AddNetdev("bond0.100", 4);
  AddNetdev("eth1", 5);
  MakeLink("../net/eth0/master", "../bond0");
  MakeLink("../net/bond0/lower_eth0", "../eth0");
  MakeLink("../net/bond0.100/lower_bond0", "../bond0");
  Write("../net/eth1/flags", "0x1002");
  EXPECT_THAT(First().netdevs, ElementsAre("eth0", "bond0", "bond0.100"));
  const std::vector<Link> links = ReadSysrootLinks(root(), kForever);
  ASSERT_EQ(links.size(), 4U);
  EXPECT_TRUE(links[0].up) << "nothing says that it is down";
  EXPECT_FALSE(links[3].up);
}

TEST_F(ReadTableTest, TakesASiblingNetdevOnlyWhenThereIsNoDoubt) {
  AddPort("a", 1, "Ethernet");
  Write("a/device/net/ib0/type", "32");
  Write("a/device/net/p1p1/dev_id", "0x0");
  Write("a/device/net/p1p2/dev_id", "0x1");
  EXPECT_EQ(First().netdev, "p1p1");
  Write("a/device/net/eth_rep0/dev_port", "0");
  EXPECT_EQ(First().netdev, std::nullopt);
}

TEST_F(ReadTableTest, NetdevsAreUnknownWhereTheyCouldNotBeLookedFor) {
  AddPort("a", 1, "InfiniBand");
  EXPECT_THAT(First().unknown.at("netdevs"), HasSubstr("no network interfaces"));
  AddNetdev("ib0", 2, "32");
  Remove("a/ports/1/gids");
  EXPECT_THAT(First().unknown.at("netdevs"), HasSubstr("GIDs"));
}

TEST_F(ReadTableTest, ConfigfsSetsTheDefaultRoceVersion) {
  const std::string setting = "../../kernel/config/rdma_cm/a/ports/1/default_roce_mode";
  AddPort("a", 1, "Ethernet");
  AddRoceGid(1, "fe80::1", "RoCE v2", "eth0");
  EXPECT_EQ(DefaultGidType(First()), GidType::kRoceV2);
  EXPECT_FALSE(First().unknown.contains("configured_gid_type"));
  Write(setting, "IB/RoCE v1");
  EXPECT_EQ(DefaultGidType(First()), GidType::kRoceV1);
  Write(setting, "RoCE v3");
  EXPECT_THAT(First().unknown.at("configured_gid_type"), HasSubstr("RoCE v3"));
}

TEST_F(ReadTableTest, ABadFileMakesItsOwnFieldUnknownAndNoOther) {
  struct Damage {
    std::string_view reason;
    std::function<void(const std::string&)> apply;
  };
  const Damage damages[] = {
      {"is missing", [&](const auto& path) { Remove(path); }},
      {"is missing", [&](const auto& path) { MakeLink(path, "nowhere"); }},
      {"holds the unexpected \"\"", [&](const auto& path) { Write(path, ""); }},
      {"holds the unexpected \"N/A\"", [&](const auto& path) { Write(path, "N/A"); }},
      {"holds the unexpected \"\\x00\\x1b", [&](const auto& path) { Write(path, "\0\x1b\xff"sv); }},
      {"holds the unexpected \"999", [&](const auto& path) { Write(path, std::string(99, '9')); }},
      {"is too large", [&](const auto& path) { MakeLink(path, "/dev/zero"); }},
      {"cannot be read: Is a directory", [&](const auto& path) { MakeDirectory(path); }},
      {"cannot be read: Invalid argument", [&](const auto& path) { MakeLink(path, kGivesEinval); }},
  };
  const std::pair<std::string, std::function<void(Port&)>> files[] = {
      {"a/node_guid", [](Port& port) { port.device.node_guid.reset(); }},
      {"a/node_type",
       [](Port& port) {
         port.device.node_type.reset();
         port.inferred = true;
       }},
      {"a/ports/1/state", [](Port& port) { port.state.reset(); }},
      {"a/ports/1/phys_state", [](Port& port) { port.physical_state.reset(); }},
      {"a/ports/1/lid", [](Port& port) { port.lid.reset(); }},
      {"a/ports/1/rate",
       [](Port& port) {
         port.rate_gbps.reset();
         port.lanes.reset();
       }},
  };
  for (const auto& [file, forget] : files) {
    AddPort("a", 1, "InfiniBand");
    Port expected = First();
    forget(expected);
    for (const Damage& damage : damages) {
      const std::string reason = file + " " + std::string(damage.reason);
      damage.apply(file);
      Port port = First();
      const auto explains = [&](const auto& entry) {
        return entry.second.starts_with("sys/class/infiniband/" + reason);
      };
      EXPECT_GT(std::erase_if(port.unknown, explains), 0U) << reason;
      EXPECT_TRUE(port == expected) << reason;
    }
  }
}

TEST_F(ReadTableTest, AValueThatNoKernelWritesIsUnknown) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {"ports/1/phys_state", "4: ACTIVE", "physical_state"},
      {"ports/1/phys_state", "0: <unknown>", "physical_state"},
      {"ports/1/state", "6: UNKNOWN", "state"},
      {"ports/1/lid", "-5", "lid"},
      {"ports/1/sm_lid", "0x-5", "sm_lid"},
      {"ports/1/rate", "nan Gb/sec", "rate_gbps"},
      {"ports/1/rate", "-1 Gb/sec", "rate_gbps"},
      {"ports/1/rate", "2,5 Gb/sec", "rate_gbps"},
      {"ports/1/link_layer", "Token Ring", "link_layer"},
      {"ports/1/gids/0", "fe80:0000", "gids"},
      {"device/numa_node", "first", "numa_node"},
  };
  for (const auto& [file, text, field] : cases) {
    AddPort("a", 1, "InfiniBand");
    Write("a/" + file, text);
    EXPECT_THAT(First().unknown, testing::Contains(Pair(field, HasSubstr(text))));
  }
}

TEST_F(ReadTableTest, ADanglingDeviceLinkLeavesThePlacementUnknown) {
  AddPort("a", 1, "InfiniBand");
  Write("a/device/numa_node", "-1");
  EXPECT_EQ(First().device.numa_node, std::nullopt);
  EXPECT_FALSE(First().unknown.contains("numa_node")) << "-1 is an answer: there is no node";
  MakeLink("a/device", "../../../0000:82:00.0");
  const Port port = First();
  EXPECT_EQ(port.state, PortState::kActive);
  for (const char* field : {"driver", "pci_address", "numa_node"}) {
    EXPECT_THAT(port.unknown, testing::Contains(Pair(field, HasSubstr("a/device/"))));
  }
}

TEST_F(ReadTableTest, ADeviceWithoutPortsHidesNoOther) {
  MakeLink("a", "../../devices/virtual/infiniband/a");
  MakeDirectory("b/ports");
  AddPort("c", 1, "Ethernet");
  const PortTable table = Table();
  EXPECT_THAT(table.unread,
              ElementsAre(UnreadDevice{"a", "sys/class/infiniband/a/ports is missing"},
                          UnreadDevice{"b", "it has no ports"}));
  EXPECT_EQ(table.ports.at(0).Name(), "c/1");
}

TEST_F(ReadTableTest, NoRdmaIsNoErrorButAnotherDirectoryIs) {
  Remove("../infiniband");
  EXPECT_EQ(Table(), PortTable());
  EXPECT_EQ(Must(ReadSysrootTable(root() / "sys/class", {}, kForever)), PortTable()) << "empty";
  for (const char* wrong : {"sys", "absent"}) {
    EXPECT_THAT(ReadSysrootTable(root() / wrong, {}, kForever),
                FailsWith(ErrorCode::kInvalidFile, "is not a sysroot"));
  }
}

TEST_F(ReadTableTest, AHungDeviceKeepsWhatWasReadAndHidesNoOther) {
  struct Case {
    std::string file;
    std::string field;
    Protocol protocol;
    bool has_state;
  };
  const Case cases[] = {
      {"node_type", "node_type", Protocol::kUnknown, false},
      {"ports/1/link_layer", "link_layer", Protocol::kUnknown, false},
      {"device/uevent", "driver", Protocol::kInfiniBand, false},
      {"fw_ver", "firmware", Protocol::kInfiniBand, false},
      {"ports/1/state", "state", Protocol::kInfiniBand, false},
      {"ports/1/rate", "rate_gbps", Protocol::kInfiniBand, true},
      {"ports/1/gids/0", "gids", Protocol::kInfiniBand, true},
      {"ports/1/pkeys/0", "pkeys", Protocol::kInfiniBand, true},
  };
  for (std::size_t i = 0; i < std::size(cases); ++i) {
    const std::string device = "d" + std::to_string(i);
    AddPort(device, 1, "InfiniBand");
    MakeFifo(device + "/" + cases[i].file);
    AddPort(device + "_healthy", 1, "InfiniBand");
  }
  const PortTable table = Table(kShortTimeout);
  ASSERT_EQ(table.ports.size(), 2 * std::size(cases));
  for (std::size_t i = 0; i < std::size(cases); ++i) {
    SCOPED_TRACE(cases[i].file);
    const Port& hung = table.ports[2 * i];
    EXPECT_TRUE(hung.device.timed_out);
    EXPECT_EQ(hung.unknown.at(cases[i].field), "timed out after 1 s");
    EXPECT_EQ(hung.protocol, cases[i].protocol);
    EXPECT_EQ(hung.state.has_value(), cases[i].has_state);
    EXPECT_FALSE(table.ports[2 * i + 1].device.timed_out);
    EXPECT_EQ(table.ports[2 * i + 1].pkeys.size(), 1U);
  }
}

TEST_F(ReadTableTest, AHungNetdevHidesNoOther) {
  AddNetdev("eth0", 2);
  AddNetdev("eth1", 3);
  MakeFifo("../net/eth0/mtu");
  EXPECT_THAT(ReadSysrootLinks(root(), kShortTimeout),
              ElementsAre(testing::Field(&Link::name, "eth1")));
}

TEST_F(ReadTableTest, SaysWhyADeviceCannotBeOpened) {
  AddPort("a", 1, "InfiniBand");
  EXPECT_THAT(*WithVerbs(VerbsFacts()).device.why_not_open, HasSubstr("no verbs node"));
  Write("../infiniband_verbs/uverbs3/ibdev", "a");
  EXPECT_THAT(*WithVerbs(VerbsFacts()).device.why_not_open, HasSubstr("uverbs3 is missing"));
  AddVerbsNode();
  const Port port = WithVerbs(Error{.cause = "no provider"});
  EXPECT_EQ(port.device.can_open, false);
  EXPECT_EQ(port.device.why_not_open, "no provider");
  EXPECT_TRUE(port.unknown.contains("mtu"));
  EXPECT_EQ(port.gids.size(), 1U) << "sysfs still tells";
}

TEST_F(ReadTableTest, VerbsAddsWhatSysfsLacks) {
  AddPort("a", 1, "InfiniBand");
  AddVerbsNode();
  const Port port =
      WithVerbs(VerbsFacts{.read_depth = {16, 8, 64},
                           .ports = {{1, {.mtu = 2048, .max_mtu = 4096, .grh_required = true}}}});
  EXPECT_EQ(port.device.can_open, true);
  EXPECT_EQ(port.device.read_depth, (ReadDepthLimits{16, 8, 64}));
  EXPECT_EQ(port.mtu, 2048);
  EXPECT_EQ(port.max_mtu, 4096);
  EXPECT_TRUE(port.Has(Cap::kGrhRequired));
  EXPECT_THAT(port.unknown, IsEmpty());
}

TEST_F(ReadTableTest, AMaximumBelowTheMtuInUseIsUnknown) {
  AddPort("a", 1, "Ethernet");
  AddVerbsNode();
  const Port port = WithVerbs(VerbsFacts{.ports = {{1, {.mtu = 1024, .max_mtu = 256}}}});
  EXPECT_EQ(port.mtu, 1024);
  EXPECT_EQ(port.max_mtu, std::nullopt);
  EXPECT_THAT(port.unknown.at("max_mtu"), HasSubstr("256"));
}

}  // namespace
}  // namespace portcap
