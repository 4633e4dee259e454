#include "portcap/fabric/host/sysfs.h"

#include <fmt/core.h>

#include "portcap/fabric/host/directory.h"
#include "portcap/fabric/host/link_flags.h"
#include "portcap/fabric/port_tables.h"

namespace portcap::fabric::host {
namespace {

// A place in a tree that is being filled.
class Folder {
 public:
  Folder(FileTree& tree, std::string_view path) : tree_(&tree), path_(path) {}

  template <typename Name>
  Folder operator/(const Name& name) const {
    return {*tree_, PathOf(name)};
  }

  // An attribute is one line.
  template <typename Name, typename Value>
  void Put(const Name& name, const Value& value) const {
    (*tree_)[PathOf(name)] = {fmt::format("{}\n", value)};
  }
  void Link(std::string_view name, std::string target) const {
    (*tree_)[PathOf(name)] = {std::move(target), File::Type::kSymlink};
  }
  // Relative, so that it holds wherever the tree is put.
  void Link(std::string_view name, const Folder& target) const {
    Link(name, std::filesystem::path(target.path_).lexically_relative(path_));
  }
  void Make() const { (*tree_)[path_] = {.type = File::Type::kDirectory}; }

 private:
  template <typename Name>
  std::string PathOf(const Name& name) const {
    return fmt::format("{}/{}", path_, name);
  }

  FileTree* tree_;
  std::string path_;
};

template <typename Value>
Value ValueFor(const std::map<std::string, Value>& by_port, const Port& port) {
  const auto found = by_port.find(port.Name());
  return found != by_port.end() ? found->second : Value{};
}

std::string Hex(std::uint64_t value) { return fmt::format("{:#x}", value); }

// "4: ACTIVE". The words are for the numbers from `first` on.
template <typename Enum>
std::string Numbered(Enum value, int first, std::initializer_list<std::string_view> words) {
  const int number = static_cast<int>(value);
  return fmt::format("{}: {}", number, words.begin()[number - first]);
}

std::string_view TypeName(std::optional<GidType> type) {
  return type == GidType::kRoceV2 ? "RoCE v2" : "IB/RoCE v1";
}

std::string_view LinkLayerName(LinkLayer layer) {
  switch (layer) {
    case LinkLayer::kInfiniBand:
      return "InfiniBand";
    case LinkLayer::kEthernet:
      return "Ethernet";
    case LinkLayer::kUnknown:
      break;
  }
  return "Unknown";
}

// Linux refuses to read an empty slot's attributes. Here they are missing.
void AddTables(const Folder& files, const Port& port) {
  for (int index = 0; index < GidSlots(port); ++index) {
    const GidEntry* entry = EntryAt(port.gids, index);
    const Gid gid = entry != nullptr ? entry->gid : Gid{};
    (files / "gids")
        .Put(index,
             Guid{gid.subnet_prefix()}.ToString() + ":" + Guid{gid.interface_id()}.ToString());
    if (entry == nullptr) continue;
    (files / "gid_attrs/types").Put(index, TypeName(entry->type));
    if (entry->netdev) (files / "gid_attrs/ndevs").Put(index, *entry->netdev);
  }
  (files / "gid_attrs/types").Make();
  (files / "gid_attrs/ndevs").Make();
  for (int index = 0; index < SlotsFor(port.pkeys); ++index) {
    const PkeyEntry* entry = EntryAt(port.pkeys, index);
    (files / "pkeys").Put(index, fmt::format("{:#06x}", entry != nullptr ? entry->pkey.value : 0));
  }
}

void AddCounters(const Folder& files, const PortCounters& counters) {
  constexpr int kBytesInWord = 4;
  files.Put("port_xmit_packets", counters.sent_packets);
  files.Put("port_xmit_data", counters.sent_bytes / kBytesInWord);
  files.Put("port_rcv_packets", counters.received_packets);
  files.Put("port_rcv_data", counters.received_bytes / kBytesInWord);
}

void AddPort(const Folder& files, const Port& port) {
  files.Put("state",
            Numbered(StateOf(port), 0, {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"}));
  files.Put("phys_state", Numbered(PhysicalStateOf(port), 1,
                                   {"Sleep", "Polling", "Disabled", "PortConfigurationTraining",
                                    "LinkUp", "LinkErrorRecovery", "Phy Test"}));
  files.Put("link_layer", LinkLayerName(port.link_layer));
  files.Put("rate", fmt::format("{} Gb/sec ({})", port.rate_gbps.value_or(2.5),
                                port.lanes.value_or("1X SDR")));
  files.Put("lid", Hex(static_cast<unsigned>(port.lid.value_or(0))));
  files.Put("sm_lid", Hex(static_cast<unsigned>(port.sm_lid.value_or(0))));
  files.Put("lid_mask_count", 0);
  files.Put("sm_sl", 0);
  files.Put("cap_mask", fmt::format("{:#010x}", CapabilityMask(port)));
  AddTables(files, port);
}

// NCCL and UCX take a card's PCI address from the last part of this path.
std::string ParentPath(const Device& device) {
  return fmt::format("{}/{}", kParents, device.pci_address.value_or(device.name));
}

Folder FolderOf(FileTree& tree, const Device& device) {
  return Folder(tree, ParentPath(device)) / "infiniband" / device.name;
}

void AddParent(const Folder& files, const Device& device, const Maker& maker) {
  std::string uevent = device.driver ? "DRIVER=" + *device.driver : "";
  if (device.pci_address) uevent += "\nPCI_SLOT_NAME=" + *device.pci_address;
  files.Put("uevent", uevent);
  files.Put("numa_node", device.numa_node.value_or(-1));
  // Mellanox's cards give verbs their maker's OUI. Most others give it their PCI vendor id.
  constexpr std::uint32_t kMellanoxOui = 0x2c9;
  constexpr std::uint32_t kMellanoxOnPci = 0x15b3;
  const std::uint32_t vendor =
      maker.vendor_id == kMellanoxOui ? kMellanoxOnPci : maker.vendor_id & UINT16_MAX;
  files.Put("vendor", fmt::format("{:#06x}", vendor));
  files.Put("device", fmt::format("{:#06x}", maker.part_id));
}

void AddDevice(FileTree& tree, const Port& first, const Maker& maker) {
  const Device& device = first.device;
  const Folder files = FolderOf(tree, device);
  Folder(tree, kRdmaClass).Link(device.name, files);
  const std::string guid = device.node_guid.value_or(Guid{}).ToString();
  files.Put("node_type",
            Numbered(NodeTypeOf(first), 1,
                     {"CA", "switch", "router", "RNIC", "usNIC", "usNIC UDP", "unspecified"}));
  files.Put("node_guid", guid);
  files.Put("sys_image_guid", guid);
  files.Put("node_desc", device.description.value_or(""));
  files.Put("fw_ver", device.firmware.value_or(""));
  files.Put("hw_rev", Hex(maker.hardware_version));
  files.Put("hca_type", device.driver.value_or(""));
  const Folder parent(tree, ParentPath(device));
  AddParent(parent, device, maker);
  files.Link("device", parent);

  const std::string node = NodeName(device);
  for (const Folder& verbs : {Folder(tree, kVerbsClass), parent / "infiniband_verbs"}) {
    (verbs / node).Put("ibdev", device.name);
    (verbs / node).Put("abi_version", 1);
  }
  (Folder(tree, kVerbsClass) / node).Link("device", parent);
  // UCX wants a character device that it may open. This one takes no command.
  Folder(tree, kNodes).Link(node, "/dev/full");
}

// A port that takes subnet management packets has an issm node beside its umad.
void AddMadNodes(FileTree& tree, const Port& port, int number) {
  const Folder parent = Folder(tree, ParentPath(port.device)) / "infiniband_mad";
  for (const auto& [kind, cap] : {std::pair("umad", Cap::kIbMad), std::pair("issm", Cap::kIbSmi)}) {
    if (!port.Has(cap)) continue;
    for (const Folder& nodes : {Folder(tree, kMadClass), parent}) {
      const Folder node = nodes / fmt::format("{}{}", kind, number);
      node.Put("ibdev", port.device.name);
      node.Put("port", port.number);
    }
  }
}

void AddNetdev(FileTree& tree, const Host& host, const Link& link) {
  const Folder net(tree, kNetClass);
  const Folder files = net / link.name;
  const bool carrier = HasCarrier(host, link);
  files.Put("ifindex", link.index);
  files.Put("iflink", link.parent.value_or(link.index));
  files.Put("type", HardwareTypeOf(link));
  files.Put("flags",
            Hex(FlagsOf(host, link) & (IFF_UP | IFF_BROADCAST | IFF_LOOPBACK | IFF_MULTICAST)));
  files.Put("mtu", link.mtu);
  files.Put("address", link.address.ToString());
  files.Put("broadcast", link.broadcast.ToString());
  files.Put("addr_len", link.address.bytes.size());
  files.Put("carrier", carrier ? 1 : 0);
  files.Put("operstate", carrier ? "up" : "down");
  files.Put("uevent", fmt::format("{}INTERFACE={}\nIFINDEX={}",
                                  link.kind.empty() ? "" : "DEVTYPE=" + link.kind + "\n", link.name,
                                  link.index));
  if (const std::optional<Pkey> pkey = IpoibPkey(link)) files.Put("pkey", pkey->ToString());
  if (const Link* master = FindLink(host.links, link.master.value_or(0))) {
    files.Link("master", net / master->name);
  }
  if (const Link* parent = FindLink(host.links, link.parent.value_or(0))) {
    files.Link("lower_" + parent->name, net / parent->name);
  }
}

// A card and its netdevs name each other.
void JoinNetdev(FileTree& tree, const Host& host, const Port& port) {
  const Link* link = port.netdev ? FindLink(host.links, *port.netdev) : nullptr;
  if (link == nullptr) return;
  const Folder files = Folder(tree, kNetClass) / link->name;
  files.Put("dev_port", port.number - 1);
  files.Put("dev_id", "0x0");
  if (port.rate_gbps) files.Put("speed", static_cast<int>(*port.rate_gbps * 1000));
  const Folder parent(tree, ParentPath(port.device));
  files.Link("device", parent);
  (parent / "net").Link(link->name, files);
}

}  // namespace

FileTree SysfsOf(const Host& host, const std::map<std::string, PortOptions>& options,
                 const HostCounters& counters) {
  constexpr int kVerbsAbi = 6;
  constexpr int kMadAbi = 5;
  FileTree tree;
  Folder(tree, kRdmaClass).Make();
  Folder(tree, kNetClass).Make();
  Folder(tree, kParents).Make();
  Folder(tree, kVerbsClass).Put("abi_version", kVerbsAbi);
  Folder(tree, kMadClass).Put("abi_version", kMadAbi);
  Folder(tree, kNodes).Link("rdma_cm", "/dev/full");
  for (const Link& link : host.links) AddNetdev(tree, host, link);

  std::string device;
  int mad_nodes = 0;
  for (const Port& port : host.table.ports) {
    if (std::exchange(device, port.device.name) != device) {
      AddDevice(tree, port, ValueFor(options, port).maker);
    }
    const Folder files = FolderOf(tree, port.device) / "ports" / port.number;
    AddPort(files, port);
    AddCounters(files / "counters", ValueFor(counters, port));
    AddMadNodes(tree, port, mad_nodes++);
    JoinNetdev(tree, host, port);
    if (!port.configured_gid_type) continue;
    (Folder(tree, kCmConfig) / device / "ports" / port.number)
        .Put("default_roce_mode", TypeName(port.configured_gid_type));
  }
  return tree;
}

}  // namespace portcap::fabric::host
