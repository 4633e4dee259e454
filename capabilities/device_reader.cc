#include "portcap/capabilities/device_reader.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/capabilities/sysfs_values.h"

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
std::optional<std::string> VerbsNodeInSysfs(const DeviceSources& sources) {
  const SysfsDirectory nodes(sources.root, "sys/class/infiniband_verbs");
  for (const std::string& name : nodes.List().value_or({})) {
    if ((nodes / name).Text("ibdev").value_or("") == sources.name) return name;
  }
  return std::nullopt;
}

void ReadParentDevice(const SysfsDirectory& parent, Port& port) {
  Device& device = port.device;
  if (const Result<std::string> uevent = parent.Text("uevent"); !uevent) {
    // A software device has no parent, but nldev has named its driver.
    if (!device.driver) port.unknown.emplace("driver", uevent.error().cause);
    if (!device.driver || uevent.error().os_error != ENOENT) {
      port.unknown.emplace("pci_address", uevent.error().cause);
    }
  }
  if (!device.driver) device.driver = parent.UeventValue("DRIVER");
  if (!device.driver) port.unknown.emplace("driver", "its uevent file names none");
  device.pci_address = parent.UeventValue("PCI_SLOT_NAME");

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

}  // namespace

DeviceReader::DeviceReader(DeviceSources sources)
    : sources_(std::move(sources)),
      directory_(SysfsDirectory(sources_.root, "sys/class/infiniband") / sources_.name) {}

const std::vector<DeviceReader::Stage>& DeviceReader::Stages() {
  // Never destroyed: a thread that hung may wake while the process exits.
  static const auto* const stages = new std::vector<Stage>{
      {&DeviceReader::ReadNodeType, {"node_type"}},
      {&DeviceReader::ReadLinkLayer, {"link_layer"}},
      {&DeviceReader::ReadPlacement, {"driver", "pci_address", "numa_node"}},
      {&DeviceReader::ReadDefaultGidType, {"configured_gid_type"}},
      {&DeviceReader::ReadIdentity, {"node_guid", "description", "firmware"}},
      {&DeviceReader::ReadState, {"state", "physical_state", "lid", "sm_lid"}},
      {&DeviceReader::ReadRate, {"rate_gbps", "lanes"}},
      {&DeviceReader::ReadVerbs, {"can_open", "mtu", "max_mtu", "read_depth"}},
      {&DeviceReader::ReadGids, {"gids"}},
      {&DeviceReader::ReadPkeys, {"pkeys"}}};
  return *stages;
}

void DeviceReader::Read() {
  const auto publish = [&](Result<std::vector<Draft>> drafts, std::size_t stages_done) {
    const std::scoped_lock lock(mutex_);
    published_ = std::move(drafts);
    stages_done_ = stages_done;
  };
  const Result<std::vector<int>> numbers = ListPorts();
  if (!numbers) return publish(numbers.error(), 0);

  std::vector<Draft> drafts;
  for (const int number : *numbers) {
    drafts.push_back({.port = {.device = {.name = sources_.name}, .number = number}});
  }
  if (sources_.nldev) {
    if (Result<Netlink> socket = nldev::Open()) socket_ = *std::move(socket);
  }
  for (std::size_t stage = 0; stage < Stages().size(); ++stage) {
    publish(drafts, stage);
    for (Draft& draft : drafts) (this->*Stages()[stage].read)(draft);
  }
  socket_.reset();
  publish(std::move(drafts), Stages().size());
}

Result<std::vector<Port>> DeviceReader::Ports(Duration timeout) const {
  const std::scoped_lock lock(mutex_);
  const std::string timed_out = fmt::format("timed out after {}", FormatDuration(timeout));
  if (!published_) return Error{.code = ErrorCode::kTimedOut, .cause = timed_out};
  std::vector<Port> ports;
  for (Draft& draft : PORTCAP_TRY(*published_)) {
    for (const Stage& missed : std::span(Stages()).subspan(stages_done_)) {
      draft.port.device.timed_out = true;
      for (const std::string_view field : missed.fields) {
        draft.port.unknown.emplace(field, timed_out);
      }
    }
    Classify(draft.port, draft.evidence);
    ports.push_back(std::move(draft.port));
  }
  return ports;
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
  if (socket_ && !verbs_node_) {
    Result<nldev::VerbsNode> node = nldev::FindVerbsNode(*socket_, sources_.nldev->index);
    if (node) verbs_node_ = *std::move(node);
  }
  if (verbs_node_) port.device.driver = verbs_node_->driver;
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
  const SysfsDirectory settings = SysfsDirectory(sources_.root, "sys/kernel/config/rdma_cm") /
                                  sources_.name / "ports" / std::to_string(port.number);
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
  if (socket_) {
    if (const auto info = nldev::QueryPort(*socket_, sources_.nldev->index, port.number)) {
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

void DeviceReader::ReadRate(Draft& draft) {
  const Result<Rate> rate = PortDirectory(draft.port).Read("rate", ParseRate);
  if (!rate) return MarkUnknown(draft.port, {"rate_gbps", "lanes"}, rate.error().cause);
  draft.port.rate_gbps = rate->gbps;
  draft.port.lanes = rate->lanes;
}

// libibverbs says only "no such device", and waits seconds for a node that is missing.
Result<VerbsFacts> DeviceReader::Open() const {
  const auto node = verbs_node_ ? verbs_node_->name : VerbsNodeInSysfs(sources_);
  if (!node) return CannotOpen("the kernel offers no verbs node for it; is ib_uverbs loaded?");
  const std::string path = sources_.root / "dev/infiniband" / *node;
  if (euidaccess(path.c_str(), R_OK | W_OK) != 0) {
    return CannotOpen(errno == ENOENT ? path + " is missing"
                                      : fmt::format("{}: {}", path, ErrnoText(errno)));
  }
  return sources_.verbs(sources_.name);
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
    draft.gid_slots = found->second.gid_slots;
  }
  if (!port.mtu) port.unknown.emplace("mtu", "the driver did not give one");
  if (!port.max_mtu) port.unknown.emplace("max_mtu", "the driver did not give one");
}

void DeviceReader::ReadGids(Draft& draft) {
  Port& port = draft.port;
  const SysfsDirectory files = PortDirectory(port);
  if (draft.gid_slots && !draft.gid_slots->empty()) {
    draft.evidence.has_gid_table = true;
  } else {
    draft.gid_slots.reset();
    Record(port, "gids", draft.gid_slots, (files / "gids").ListNumbers());
    if (!draft.gid_slots) return;
    draft.evidence.has_gid_table = !draft.gid_slots->empty();
  }
  for (const int index : *draft.gid_slots) {
    const std::string slot = std::to_string(index);
    const Result<Gid> gid = (files / "gids").Read(slot, Gid::Parse);
    // EINVAL is how some kernels say that a slot is empty.
    if (!gid && gid.error().os_error != EINVAL) port.unknown.emplace("gids", gid.error().cause);
    if (!gid || IsEmptySlot(*gid, port.link_layer)) continue;
    GidEntry& entry = port.gids.emplace_back(GidEntry{.index = index, .gid = *gid});
    if (port.link_layer == LinkLayer::kInfiniBand) continue;
    const SysfsDirectory attributes = files / "gid_attrs";
    Record(port, "gid_type", entry.type, (attributes / "types").Read(slot, ParseRoceType));
    if (const auto netdev = (attributes / "ndevs").Text(slot); netdev && !netdev->empty()) {
      entry.netdev = *netdev;
    }
  }
}

void DeviceReader::ReadPkeys(Draft& draft) {
  Port& port = draft.port;
  const SysfsDirectory table = PortDirectory(port) / "pkeys";
  std::vector<int> slots;
  Record(port, "pkeys", slots, table.ListNumbers());
  for (const int index : slots) {
    Pkey pkey;
    Record(port, "pkeys", pkey, table.Read(std::to_string(index), Pkey::Parse));
    if (pkey.partition() != 0) port.pkeys.push_back({.index = index, .pkey = pkey});
  }
}

}  // namespace portcap
