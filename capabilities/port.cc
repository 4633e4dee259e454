#include "portcap/capabilities/port.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

namespace portcap {

std::string Port::Name() const { return fmt::format("{}/{}", device.name, number); }

bool Port::HasNetdev(std::string_view name) const { return std::ranges::count(netdevs, name) > 0; }

const Port* FindPort(const PortTable& table, std::string_view name) {
  const std::size_t slash = name.rfind('/');
  if (slash == std::string_view::npos) return nullptr;
  const auto found = std::ranges::find_if(table.ports, [&](const Port& port) {
    return port.device.name == name.substr(0, slash) &&
           std::to_string(port.number) == name.substr(slash + 1);
  });
  return found == table.ports.end() ? nullptr : &*found;
}

std::vector<const Port*> InRegistrationOrder(const PortTable& table) {
  std::vector<const Port*> ports;
  ports.reserve(table.ports.size());
  for (const Port& port : table.ports) ports.push_back(&port);
  std::ranges::sort(ports, {}, [](const Port* port) {
    return std::pair(port->device.index.value_or(std::numeric_limits<int>::max()), port);
  });
  return ports;
}

bool HasConnectionManager(const Port& port) { return port.Has(Cap::kIbCm) || port.Has(Cap::kIwCm); }

bool IsActive(const Port& port) {
  return port.state == PortState::kActive || port.state == PortState::kActiveDefer;
}

std::optional<ArpType> ArpTypeOf(const Port& port) {
  if (!HasConnectionManager(port)) return std::nullopt;
  return port.Has(Cap::kTechIb) ? ArpType::kInfiniBand : ArpType::kEther;
}

std::optional<GidType> DefaultGidType(const Port& port) {
  if (port.Has(Cap::kTechIb)) return GidType::kIb;
  if (port.Has(Cap::kIwCm)) return GidType::kIwarp;
  if (port.configured_gid_type) return port.configured_gid_type;
  if (port.Has(Cap::kRoceV2)) return GidType::kRoceV2;
  if (port.Has(Cap::kRoceV1) && port.caps.Get(Cap::kRoceV2) == false) return GidType::kRoceV1;
  return std::nullopt;
}

const PkeyEntry* FindPkey(const Port& port, Pkey pkey) {
  const PkeyEntry* limited = nullptr;
  for (const PkeyEntry& entry : port.pkeys) {
    if (entry.pkey.partition() != pkey.partition()) continue;
    if (entry.pkey.full_member()) return &entry;
    limited = &entry;
  }
  return limited;
}

std::optional<PrivateDataLimits> PrivateDataLimitsOf(const Port& port) {
  // An IP request gives 36 of the REQ's 92 bytes to its addresses.
  constexpr PrivateDataLimits kIbCm{
      .connect = 56, .connect_af_ib = 92, .accept = 196, .reject = 148, .padded = true};
  // The command channel takes 255, but the peer may be siw, which drops more than this.
  constexpr PrivateDataLimits kIwCm{.connect = 251, .accept = 251, .reject = 251};
  if (port.Has(Cap::kIbCm)) return kIbCm;
  if (port.Has(Cap::kIwCm)) return kIwCm;
  return std::nullopt;
}

}  // namespace portcap
