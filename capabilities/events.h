#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "portcap/capabilities/link.h"
#include "portcap/capabilities/port.h"

namespace portcap {

enum class PortEventType {
  kPortUp,
  kPortDown,
  kDeviceAdded,
  kDeviceRemoved,
  kGidAdded,
  kGidRemoved,
  kPkeyAdded,
  kPkeyRemoved,
  kLidChanged,  // The port's own, or its subnet manager's.
};

constexpr auto NamesOf(PortEventType) {
  using enum PortEventType;
  return std::to_array<Named<PortEventType>>({{kPortUp, "port_up"},
                                              {kPortDown, "port_down"},
                                              {kDeviceAdded, "device_added"},
                                              {kDeviceRemoved, "device_removed"},
                                              {kGidAdded, "gid_added"},
                                              {kGidRemoved, "gid_removed"},
                                              {kPkeyAdded, "pkey_added"},
                                              {kPkeyRemoved, "pkey_removed"},
                                              {kLidChanged, "lid_changed"}});
}

struct PortEvent {
  PortEventType type = PortEventType::kPortUp;
  std::string device;
  std::optional<int> port;           // Empty for an event of the whole device.
  std::vector<std::string> netdevs;  // Of that port or device, just before and after.

  // Each is set only for the types that name it. An entry that moves is removed and added.
  std::optional<GidEntry> gid;
  std::optional<PkeyEntry> pkey;
  std::optional<int> lid;
  std::optional<int> sm_lid;

  std::string Name() const;  // "mlx4_0/1", or "mlx4_0"

  bool operator==(const PortEvent&) const = default;
};

// Which events are wanted. An empty list allows all.
struct PortFilter {
  std::vector<std::string> names{};  // Devices, ports ("mlx4_0/1") or netdevs, present or not.
  std::vector<PortEventType> types{};

  // A port's name also lets through the events of its whole device.
  bool Allows(const PortEvent& event) const;
};

// The Ethernet link without which the port moves no data. Null if it has none here.
const Link* CarrierOf(const Port& port, std::span<const Link> links);

// Active, and that link has a carrier. Some drivers stay active without one.
bool IsUp(const Port& port, std::span<const Link> links);

}  // namespace portcap
