#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "portcap/capabilities/port.h"

// What verbs, sysfs and netlink must agree on, and a Port does not hold.
namespace portcap::fabric {

// A Port lists only the slots in use.
template <typename Entry>
int SlotsFor(const std::vector<Entry>& entries) {
  int slots = 0;
  for (const Entry& entry : entries) slots = std::max(slots, entry.index + 1);
  return slots;
}

// Null for a slot that is empty or beyond the table.
template <typename Entry>
const Entry* EntryAt(const std::vector<Entry>& entries, std::int64_t index) {
  const auto found = std::ranges::find(entries, index, &Entry::index);
  return found == entries.end() ? nullptr : &*found;
}

inline int GidSlots(const Port& port) {
  constexpr int kMinSlots = 16;
  return std::max(SlotsFor(port.gids), port.Has(Cap::kIwCm) ? 1 : kMinSlots);
}

// PortInfo's CapabilityMask.
inline std::uint32_t CapabilityMask(const Port& port) {
  constexpr std::uint32_t kConnectionManager = 1 << 16;
  constexpr std::uint32_t kIpBasedGids = 1 << 26;
  return (HasConnectionManager(port) ? kConnectionManager : 0) |
         (port.Has(Cap::kEthAh) ? kIpBasedGids : 0);
}

inline PortState StateOf(const Port& port) { return port.state.value_or(PortState::kDown); }

inline PhysicalState PhysicalStateOf(const Port& port) {
  return port.physical_state.value_or(IsActive(port) ? PhysicalState::kLinkUp
                                                     : PhysicalState::kDisabled);
}

inline NodeType NodeTypeOf(const Port& port) {
  return port.device.node_type.value_or(port.Has(Cap::kIwCm) ? NodeType::kRnic : NodeType::kCa);
}

// The name of its node in /dev/infiniband.
inline std::string NodeName(const Device& device) {
  return "uverbs" + std::to_string(device.index.value_or(0));
}

}  // namespace portcap::fabric
