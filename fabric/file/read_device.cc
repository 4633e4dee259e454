#include "portcap/fabric/file/read_device.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "portcap/capabilities/drivers.h"
#include "portcap/fabric/file/read_host.h"
#include "portcap/fabric/file/values.h"

namespace portcap::fabric::file {
namespace {

constexpr int kDefaultReadDepth = 128;
constexpr int kMaxReadDepth = 255;    // The CM's fields have 8 bits.
constexpr int kQpsPerDevice = 65536;  // For the depth that they serve together.
constexpr std::uint8_t kDefaultAckDelay = 15;
constexpr std::uint8_t kMaxTimeCode = 31;
constexpr std::size_t kMpaPrivateDataLimit = 512;  // RFC 5044.

ReadDepthLimits DepthOf(int depth) { return {depth, depth, depth * kQpsPerDevice}; }

Result<iwarp::RtrKinds> AsRtrKinds(const Node& node) {
  PORTCAP_TRY(node.Allow("rtr", {"send", "write", "read"}));
  iwarp::RtrKinds kinds = iwarp::Settings{}.rtr_kinds;
  PORTCAP_TRY(node.Read("send", kinds.send, AsFlag));
  PORTCAP_TRY(node.Read("write", kinds.write, AsFlag));
  PORTCAP_TRY(node.Read("read", kinds.read, AsFlag));
  return kinds;
}

Result<iwarp::Settings> AsMpa(const Node& node) {
  PORTCAP_TRY(node.Allow("mpa", {"revision", "peer_to_peer", "rtr", "crc", "private_data_limit"}));
  iwarp::Settings mpa;
  PORTCAP_TRY(node.Read("revision", mpa.revision, AsInteger(1, 2)));
  PORTCAP_TRY(node.Read("peer_to_peer", mpa.peer_to_peer, AsFlag));
  PORTCAP_TRY(node.Read("rtr", mpa.rtr_kinds, AsRtrKinds));
  PORTCAP_TRY(node.Read("crc", mpa.crc, AsFlag));
  PORTCAP_TRY(node.Read("private_data_limit", mpa.private_data_limit,
                        AsInteger<std::size_t>(4, kMpaPrivateDataLimit)));
  if (!mpa.peer_to_peer || mpa.revision == 2) return mpa;
  return node.Refuse("MPA revision 1 has no peer-to-peer mode", "use revision 2, or turn it off");
}

Result<std::string> AsDriver(const Node& node) {
  std::vector<std::string_view> names;
  for (const DriverTraits& driver : KnownDrivers()) names.push_back(driver.name);
  return std::string(names[PORTCAP_TRY(AsKeywordIn(node, names))]);
}

Result<std::string> AsLabel(const Node& node) {
  constexpr std::size_t kMaxSize = 63;  // As verbs has room for.
  std::string text = PORTCAP_TRY(AsText(node));
  const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  if (text.size() <= kMaxSize && std::ranges::all_of(text, printable)) return text;
  return node.IsNot(fmt::format("text of up to {} printable ASCII characters", kMaxSize));
}

Result<std::string> AsPciAddress(const Node& node) {
  const auto fits = [](char letter, char form) {
    return form == 'x' ? std::string_view("0123456789abcdef").find(letter) != std::string_view::npos
                       : letter == form;
  };
  const std::string_view text = TextIn(node);
  if (std::ranges::equal(text, std::string_view("xxxx:xx:xx.x"), fits)) return std::string(text);
  return node.IsNot(R"(a PCI address as sysfs has it, such as "0000:3b:00.0")");
}

Result<void> ReadIdentity(const Node& node, Device& device) {
  constexpr int kLastNumaNode = 1023;
  PORTCAP_TRY(node.Read("firmware", device.firmware, AsLabel));
  PORTCAP_TRY(node.Read("description", device.description, AsLabel));
  PORTCAP_TRY(node.Read("pci_address", device.pci_address, AsPciAddress));
  return node.Read("numa_node", device.numa_node, AsInteger(0, kLastNumaNode));
}

Result<PortOptions> ReadOptions(const Node& node) {
  constexpr std::uint32_t kLastOui = 0xffffff;
  constexpr std::uint32_t kLastPart = 0xffff;
  PortOptions options;
  PORTCAP_TRY(node.Read("xrc", options.xrc, AsFlag));
  PORTCAP_TRY(node.Read("lax_read_sink", options.lax_read_sink, AsFlag));
  Maker& maker = options.maker;
  PORTCAP_TRY(node.Read("vendor_id", maker.vendor_id, AsInteger(0U, kLastOui)));
  PORTCAP_TRY(node.Read("vendor_part_id", maker.part_id, AsInteger(0U, kLastPart)));
  PORTCAP_TRY(node.Read("hw_ver", maker.hardware_version, AsInteger(0U, UINT32_MAX)));
  constexpr std::uint32_t kMinInline = 16;  // Every QP gets this much.
  QueueLimits& limits = options.limits;
  PORTCAP_TRY(node.Read("max_qp_wr", limits.work_requests, AsInteger(1U, limits.work_requests)));
  PORTCAP_TRY(node.Read("max_sge", limits.sges, AsInteger(1U, limits.sges)));
  PORTCAP_TRY(
      node.Read("max_inline_data", limits.inline_data, AsInteger(kMinInline, limits.inline_data)));
  PORTCAP_TRY(node.Read("max_cqe", limits.cq_entries, AsInteger(1U, limits.cq_entries)));
  return options;
}

}  // namespace

void GiveDeviceDefaults(HostDescription& described) {
  for (Port& port : described.host.table.ports) {
    Device& device = port.device;
    device.can_open = true;
    device.why_not_open.reset();
    if (!device.read_depth) device.read_depth = DepthOf(kDefaultReadDepth);
    port.unknown.erase("can_open");
    port.unknown.erase("read_depth");
    described.settings.devices[device.name].ack_delay = kDefaultAckDelay;
  }
}

Result<std::string> ReadDevice(const Node& node, HostDescription& described) {
  PORTCAP_TRY(node.Allow("a device", {"name", "driver", "read_depth", "ack_delay", "mpa", "xrc",
                                      "lax_read_sink", "firmware", "description", "pci_address",
                                      "numa_node", "vendor_id", "vendor_part_id", "hw_ver",
                                      "max_qp_wr", "max_sge", "max_inline_data", "max_cqe"}));
  std::string name = PORTCAP_TRY(
      node.Need("name", [&](const Node& value) { return AsDeviceOf(described.host, value); }));
  cma::DeviceSettings& settings = described.settings.devices[name];
  std::optional<std::string> driver;
  PORTCAP_TRY(node.Read("driver", driver, AsDriver));
  if (driver && TraitsOf({.driver = driver}).first_frame == FirstFrame::kDeviceWaits) {
    settings.mpa.peer_to_peer = true;
  }
  std::optional<int> depth;
  PORTCAP_TRY(node.Read("read_depth", depth, AsInteger(0, kMaxReadDepth)));
  PORTCAP_TRY(node.Read("ack_delay", settings.ack_delay, AsInteger<std::uint8_t>(0, kMaxTimeCode)));
  PORTCAP_TRY(node.Read("mpa", settings.mpa, AsMpa));
  const PortOptions options = PORTCAP_TRY(ReadOptions(node));

  bool speaks_mpa = false;
  for (Port& port : described.host.table.ports) {
    if (port.device.name != name) continue;
    if (driver) port.device.driver = driver;
    PORTCAP_TRY(ReadIdentity(node, port.device));
    if (depth) port.device.read_depth = DepthOf(*depth);
    if (options != PortOptions{}) described.port_options[port.Name()] = options;
    speaks_mpa = speaks_mpa || port.Has(Cap::kIwCm);
  }
  if (speaks_mpa || node.Find("mpa") == nullptr) return name;
  return node.At("mpa").Refuse(fmt::format("mpa is for iWARP, and {} has no such port", name),
                               "remove it, or name another device");
}

}  // namespace portcap::fabric::file
