#include "portcap/capabilities/linux/device_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <numeric>

#include "portcap/base/descriptors.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/sysfs_values.h"

namespace portcap {
namespace {

// Stores a fact, or the reason that it is unknown.
template <typename Field, typename T>
void Record(Port& port, std::string_view key, Field& field, Result<T> value) {
  if (value) {
    field = *std::move(value);
  } else {
    port.unknown.emplace(key, value.error().cause);
  }
}

// The same, unless a better source has already given it.
template <typename T, typename Read>
void Complete(Port& port, std::string_view key, std::optional<T>& field, Read read) {
  if (!field) Record(port, key, field, read());
}

void MarkUnknown(Port& port, std::initializer_list<std::string_view> keys, std::string_view why) {
  for (const std::string_view key : keys) port.unknown.emplace(key, why);
}

Error CannotOpen(std::string cause) {
  return {.code = ErrorCode::kUnavailable, .cause = std::move(cause)};
}

// Empty if the port has no umad node, which proves nothing: ib_umad may not be loaded.
std::optional<bool> HasIssm(const SysfsDirectory& nodes, const Port& port) {
  std::optional<bool> found;
  for (const std::string& name : nodes.List().value_or({})) {
    const SysfsDirectory node = nodes / name;
    if (node.Text("ibdev").value_or("") != port.device.name) continue;
    if (node.Number("port").value_or(-1) != port.number) continue;
    found = found.value_or(false) || name.starts_with("issm");
  }
  return found;
}

// Without nldev, an Ethernet port's netdev is the one of its PCI function with its number.
// Empty if several have it, as a switch's representors do.
std::optional<std::string> SiblingNetdev(const SysfsDirectory& siblings, const Port& port) {
  std::vector<std::string> matches;
  for (const std::string& name : siblings.List().value_or({})) {
    const SysfsDirectory netdev = siblings / name;
    if (netdev.Number("type").value_or(0) == static_cast<int>(ArpType::kInfiniBand)) continue;
    const int offset = netdev.Number("dev_port").value_or(netdev.Number("dev_id").value_or(0));
    if (offset == port.number - 1) matches.push_back(name);
  }
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

// For kernels before 5.3, whose nldev cannot say.
std::optional<std::string> VerbsNodeInSysfs(const SysfsDirectory& nodes, std::string_view device) {
  for (const std::string& name : nodes.List().value_or({})) {
    if ((nodes / name).Text("ibdev").value_or("") == device) return name;
  }
  return std::nullopt;
}

void ReadParentDevice(const SysfsDirectory& parent, Port& port) {
  Device& device = port.device;
  if (const Result<std::string> uevent = parent.Text("uevent")) {
    if (!device.driver) device.driver = UeventValue(*uevent, "DRIVER");
    device.pci_address = UeventValue(*uevent, "PCI_SLOT_NAME");
  } else {
    // A software device has no parent, but nldev has named its driver.
    if (!device.driver) port.unknown.emplace("driver", uevent.error().cause);
    if (!device.driver || uevent.error().os_error != ENOENT) {
      port.unknown.emplace("pci_address", uevent.error().cause);
    }
  }
  if (!device.driver) port.unknown.emplace("driver", "its uevent file names none");

  const Result<int> node = parent.Number("numa_node");
  if (node && *node >= 0) device.numa_node = *node;
  if (!node && (node.error().os_error != ENOENT || port.unknown.contains("pci_address"))) {
    port.unknown.emplace("numa_node", node.error().cause);
  }
}

void RecordMtu(Port& port, const VerbsFacts::PortFacts& facts) {
  port.mtu = facts.mtu;
  if (facts.max_mtu && facts.max_mtu < facts.mtu) {  // As siw has it.
    port.unknown.emplace("max_mtu",
                         fmt::format("the driver gives {}, below the MTU in use", *facts.max_mtu));
  } else {
    port.max_mtu = facts.max_mtu;
  }
}

// Some drivers fill the empty slots of an InfiniBand port with its subnet prefix.
bool IsEmptySlot(const Gid& gid, LinkLayer link_layer) {
  constexpr std::uint64_t kDefaultPrefix = 0xfe80ULL << 48;
  return gid.interface_id() == 0 &&
         (link_layer == LinkLayer::kInfiniBand || gid.subnet_prefix() == 0 ||
          gid.subnet_prefix() == kDefaultPrefix);
}

// Verbs gives only a netdev's index, and not which network namespace that counts in.
std::optional<std::string> NetdevOfSlot(const SysfsDirectory& files, int index) {
  std::string netdev = (files / "gid_attrs/ndevs").Text(std::to_string(index)).value_or("");
  return netdev.empty() ? std::nullopt : std::optional(std::move(netdev));
}

void ScanGids(const SysfsDirectory& files, std::span<const int> slots, Port& port) {
  for (const int index : slots) {
    const std::string slot = std::to_string(index);
    const Result<Gid> gid = (files / "gids").Read(slot, Gid::Parse);
    // EINVAL is how some kernels say that a slot is empty.
    if (!gid && gid.error().os_error != EINVAL) port.unknown.emplace("gids", gid.error().cause);
    if (!gid || IsEmptySlot(*gid, port.link_layer)) continue;
    GidEntry& entry = port.gids.emplace_back(GidEntry{.index = index, .gid = *gid});
    if (port.link_layer == LinkLayer::kInfiniBand) continue;
    Record(port, "gid_type", entry.type, (files / "gid_attrs/types").Read(slot, ParseRoceType));
    entry.netdev = NetdevOfSlot(files, index);
  }
}

}  // namespace

DeviceReader::DeviceReader(DeviceSources sources)
    : sources_(std::move(sources)), directory_(Directory("sys/class/infiniband") / sources_.name) {}

const std::vector<DeviceReader::Stage>& DeviceReader::Stages() const {
  // Never destroyed: a thread that hung may wake while the process exits.
  static const auto* const whole = new std::vector<Stage>{
      {&DeviceReader::ReadNodeType, {"node_type"}},
      {&DeviceReader::ReadLinkLayer, {"link_layer"}},
      {&DeviceReader::ReadPlacement, {"driver", "pci_address", "numa_node"}},
      {&DeviceReader::ReadDefaultGidType, {"configured_gid_type"}},
      {&DeviceReader::ReadIdentity, {"node_guid", "description", "firmware"}},
      {&DeviceReader::ReadState, {"state", "physical_state", "lid", "sm_lid"}},
      {&DeviceReader::ReadVerbs, {"can_open", "mtu", "max_mtu", "read_depth"}},
      {&DeviceReader::ReadRate, {"rate_gbps", "lanes"}},
      {&DeviceReader::ReadGids, {"gids"}},
      {&DeviceReader::ReadPkeys, {"pkeys"}}};
  static const auto* const outline = new std::vector<Stage>{
      {&DeviceReader::ReadNodeType, {"node_type"}},
      {&DeviceReader::ReadLinkLayer, {"link_layer"}},
      {&DeviceReader::ReadState, {"state", "physical_state", "lid", "sm_lid"}},
      {&DeviceReader::ReadFirstGid, {"gids"}}};
  return sources_.depth == Depth::kWhole ? *whole : *outline;
}

void DeviceReader::Read() {
  const Result<std::vector<int>> numbers = ListPorts();
  if (!numbers) {
    const std::scoped_lock lock(mutex_);
    published_ = numbers.error();
    return;
  }
  std::vector<Draft> drafts;
  for (const int number : *numbers) {
    drafts.push_back({.port = {.device = {.name = sources_.name}, .number = number}});
  }
  for (std::size_t stage = 0; stage < Stages().size(); ++stage) {
    Publish(drafts, stage);
    for (Draft& draft : drafts) (this->*Stages()[stage].read)(draft);
  }
  Publish(drafts, Stages().size());
}

void DeviceReader::Publish(const std::vector<Draft>& drafts, std::size_t stages_done) {
  const std::scoped_lock lock(mutex_);
  stages_done_ = stages_done;
  if (shortage_) {
    published_ = *shortage_;
  } else if (published_) {
    **published_ = drafts;  // Into the memory of the last.
  } else {
    published_ = drafts;
  }
}

bool DeviceReader::FailedToOpen() const {
  const std::scoped_lock lock(mutex_);
  return published_ && *published_ && (*published_)->front().port.device.can_open == false;
}

Result<std::vector<Port>> DeviceReader::Ports(Duration timeout) const {
  const std::scoped_lock lock(mutex_);
  const auto timed_out = [&] { return "timed out after " + FormatDuration(timeout); };
  if (!published_) return Error{.code = ErrorCode::kTimedOut, .cause = timed_out()};
  std::vector<Port> ports;
  for (Draft& draft : PORTCAP_TRY(*published_)) {
    for (const Stage& missed : std::span(Stages()).subspan(stages_done_)) {
      draft.port.device.timed_out = true;
      for (const std::string_view field : missed.fields) {
        draft.port.unknown.emplace(field, timed_out());
      }
    }
    Classify(draft.port, draft.evidence);
    ports.push_back(std::move(draft.port));
  }
  return ports;
}

SysfsDirectory DeviceReader::Directory(std::string_view relative) {
  return {sources_.root, relative, &shortage_};
}

const VerbsFacts::PortFacts& DeviceReader::FactsOf(const Port& port) const {
  static const auto* const none = new VerbsFacts::PortFacts;
  if (!verbs_facts_ || !*verbs_facts_) return *none;
  const auto found = (*verbs_facts_)->ports.find(port.number);
  return found == (*verbs_facts_)->ports.end() ? *none : found->second;
}

SysfsDirectory DeviceReader::PortDirectory(const Port& port) const {
  return directory_ / "ports" / std::to_string(port.number);
}

Result<std::vector<int>> DeviceReader::ListPorts() const {
  std::vector<int> numbers;
  if (sources_.nldev) {
    const int last = sources_.nldev->last_port;  // A switch has only port 0.
    for (int number = std::min(1, last); number <= last; ++number) numbers.push_back(number);
  } else {
    numbers = PORTCAP_TRY((directory_ / "ports").ListNumbers());
  }
  if (numbers.empty()) return Error{.code = ErrorCode::kInvalidFile, .cause = "it has no ports"};
  return numbers;
}

void DeviceReader::ReadNodeType(Draft& draft) {
  Device& device = draft.port.device;
  if (const auto& info = sources_.nldev) {
    device.index = info->index;
    device.node_type = info->node_type;
    if (info->first_port_protocol) draft.evidence.opa = info->first_port_protocol == "opa";
  }
  Complete(draft.port, "node_type", device.node_type,
           [&] { return directory_.Read("node_type", ParseNumbered<NodeType>); });
}

void DeviceReader::ReadLinkLayer(Draft& draft) {
  Port& port = draft.port;
  Record(port, "link_layer", port.link_layer,
         PortDirectory(port).Read("link_layer", ParseLinkLayer));
}

void DeviceReader::ReadPlacement(Draft& draft) {
  Port& port = draft.port;
  const SysfsDirectory parent = directory_ / "device";
  if (sources_.verbs_node) port.device.driver = sources_.verbs_node->driver;
  ReadParentDevice(parent, port);

  if (port.link_layer == LinkLayer::kInfiniBand) {
    draft.evidence.has_issm = HasIssm(parent / "infiniband_mad", port);
  } else if (!sources_.nldev) {
    port.netdev = SiblingNetdev(parent / "net", port);
  }
}

// configfs has the file only once someone has made the device's directory there.
void DeviceReader::ReadDefaultGidType(Draft& draft) {
  Port& port = draft.port;
  if (port.link_layer == LinkLayer::kInfiniBand) return;
  const SysfsDirectory settings = Directory("sys/kernel/config/rdma_cm") / sources_.name / "ports" /
                                  std::to_string(port.number);
  const Result<GidType> mode = settings.Read("default_roce_mode", ParseRoceType);
  if (mode || mode.error().os_error != ENOENT) {
    Record(port, "configured_gid_type", port.configured_gid_type, mode);
  }
}

void DeviceReader::ReadIdentity(Draft& draft) {
  Port& port = draft.port;
  if (const auto& info = sources_.nldev) {
    port.device.node_guid = info->node_guid;
    port.device.firmware = info->firmware;
  }
  Complete(port, "node_guid", port.device.node_guid,
           [&] { return directory_.Read("node_guid", Guid::Parse); });
  Complete(port, "firmware", port.device.firmware, [&] { return directory_.Text("fw_ver"); });
  Record(port, "description", port.device.description, directory_.Text("node_desc"));
}

// Each of these files costs a whole port query; nldev gives all four for one.
void DeviceReader::ReadState(Draft& draft) {
  Port& port = draft.port;
  if (sources_.nldev) {
    const Result<nldev::PortInfo> info = sources_.sockets->With([&](Netlink& socket) {
      return nldev::QueryPort(socket, sources_.nldev->index, port.number);
    });
    if (!info && IsOutOfDescriptors(info.error())) shortage_ = info.error();
    if (info) {
      port.state = info->state;
      port.physical_state = info->physical_state;
      port.lid = info->lid;
      port.sm_lid = info->sm_lid;
      port.netdev = info->netdev;
      draft.evidence.speaks_ib = info->lid.has_value();
    }
  }
  const SysfsDirectory files = PortDirectory(port);
  Complete(port, "state", port.state,
           [&] { return files.Read("state", ParseNumbered<PortState>); });
  Complete(port, "physical_state", port.physical_state,
           [&] { return files.Read("phys_state", ParsePhysicalState); });
  if (port.link_layer == LinkLayer::kEthernet) return;
  Complete(port, "lid", port.lid, [&] { return files.Read("lid", ParseLid); });
  Complete(port, "sm_lid", port.sm_lid, [&] { return files.Read("sm_lid", ParseLid); });
}

// libibverbs says only "no such device", and waits seconds for a node that is missing.
Result<VerbsFacts> DeviceReader::Open() {
  const auto node = sources_.verbs_node
                        ? sources_.verbs_node->name
                        : VerbsNodeInSysfs(Directory("sys/class/infiniband_verbs"), sources_.name);
  if (!node) return CannotOpen("the kernel offers no verbs node for it; portcap doctor says why");
  const std::string path = sources_.root / ("dev/infiniband/" + *node);
  // euidaccess takes six system calls, but some sandboxes refuse the one that replaces them.
  if (faccessat(AT_FDCWD, path.c_str(), R_OK | W_OK, AT_EACCESS) != 0 &&
      euidaccess(path.c_str(), R_OK | W_OK) != 0) {
    return CannotOpen(errno == ENOENT ? path + " is missing"
                                      : fmt::format("{}: {}", path, ErrnoText(errno)));
  }
  Result<VerbsFacts> facts = sources_.verbs(sources_.name);
  if (!facts && IsOutOfDescriptors(facts.error())) shortage_ = facts.error();
  return facts;
}

void DeviceReader::ReadVerbs(Draft& draft) {
  Port& port = draft.port;
  if (!sources_.verbs) {
    return MarkUnknown(port, {"can_open", "mtu", "max_mtu", "read_depth"}, sources_.why_no_verbs);
  }
  if (!verbs_facts_) verbs_facts_ = Open();
  const Result<VerbsFacts>& facts = *verbs_facts_;
  port.device.can_open = static_cast<bool>(facts);
  if (!facts) {
    port.device.why_not_open = facts.error().cause;
    return MarkUnknown(port, {"mtu", "max_mtu", "read_depth"}, "it takes an open device to tell");
  }
  port.device.read_depth = facts->read_depth;
  if (const auto found = facts->ports.find(port.number); found != facts->ports.end()) {
    RecordMtu(port, found->second);
    draft.evidence.grh_required = found->second.grh_required;
  }
  if (!port.mtu) port.unknown.emplace("mtu", "the driver did not give one");
  if (!port.max_mtu) port.unknown.emplace("max_mtu", "the driver did not give one");
}

void DeviceReader::ReadRate(Draft& draft) {
  Port& port = draft.port;
  port.rate_gbps = FactsOf(port).rate_gbps;
  port.lanes = FactsOf(port).lanes;
  if (port.rate_gbps) return;
  const Result<Rate> rate = PortDirectory(port).Read("rate", ParseRate);
  if (!rate) return MarkUnknown(port, {"rate_gbps", "lanes"}, rate.error().cause);
  port.rate_gbps = rate->gbps;
  port.lanes = rate->lanes;
}

// On Ethernet, that tells a RoCE port from a raw one, and is the only GID of an iWARP port.
void DeviceReader::ReadFirstGid(Draft& draft) {
  Port& port = draft.port;
  if (port.link_layer == LinkLayer::kInfiniBand) return;
  const Result<Gid> gid = (PortDirectory(port) / "gids").Read("0", Gid::Parse);
  draft.evidence.has_gid_table = gid || gid.error().os_error != ENOENT;
  if (gid) port.gids.push_back({.index = 0, .gid = *gid});
}

void DeviceReader::ReadGids(Draft& draft) {
  Port& port = draft.port;
  const SysfsDirectory files = PortDirectory(port);
  const VerbsFacts::PortFacts& facts = FactsOf(port);
  if (!facts.gids) {
    std::optional<std::vector<int>> slots;
    Record(port, "gids", slots, (files / "gids").ListNumbers());
    if (!slots) return;
    draft.evidence.has_gid_table = !slots->empty();
    return ScanGids(files, *slots, port);
  }
  draft.evidence.has_gid_table = facts.gid_slots > 0;
  for (const VerbsFacts::GidSlot& slot : *facts.gids) {
    if (IsEmptySlot(slot.gid, port.link_layer)) continue;
    port.gids.push_back(
        {.index = slot.index,
         .gid = slot.gid,
         .type = slot.type,
         .netdev = slot.has_netdev ? NetdevOfSlot(files, slot.index) : std::nullopt});
  }
}

void DeviceReader::ReadPkeys(Draft& draft) {
  Port& port = draft.port;
  const SysfsDirectory table = PortDirectory(port) / "pkeys";
  std::vector<int> slots;
  if (const std::optional<int> count = FactsOf(port).pkey_slots) {
    slots.resize(static_cast<std::size_t>(*count));
    std::iota(slots.begin(), slots.end(), 0);
  } else {
    Record(port, "pkeys", slots, table.ListNumbers());
  }
  for (const int index : slots) {
    Pkey pkey;
    Record(port, "pkeys", pkey, table.Read(std::to_string(index), Pkey::Parse));
    if (pkey.partition() != 0) port.pkeys.push_back({.index = index, .pkey = pkey});
  }
}

}  // namespace portcap
