#include "portcap/tools/commands/sim/split_devices.h"

#include <algorithm>
#include <set>

#include "portcap/base/text.h"

namespace portcap::sim {
namespace {

using Renames = std::map<std::string, std::string>;

bool IsIwarp(const Port& port) { return port.Has(Cap::kIwCm); }

std::set<std::string> MixedDevices(const PortTable& table) {
  std::set<std::string> mixed;
  for (const Port& port : table.ports) {
    const auto is_unlike_sibling = [&](const Port& other) {
      return other.device.name == port.device.name && IsIwarp(other) != IsIwarp(port);
    };
    if (std::ranges::any_of(table.ports, is_unlike_sibling)) mixed.insert(port.device.name);
  }
  return mixed;
}

Device IwarpHalf(const PortTable& table, const std::string& name) {
  constexpr std::uint64_t kOtherGuid =
      0x8000;  // Clear of the ports' GUIDs, which count up from it.
  const auto device_name = [](const Port& port) { return port.device.name; };
  const auto index = [](const Port& port) { return port.device.index.value_or(0); };
  Device half = std::ranges::find(table.ports, name, device_name)->device;
  do {
    half.name += "_iw";
  } while (std::ranges::count(table.ports, half.name, device_name) > 0);
  half.index = index(*std::ranges::max_element(table.ports, {}, index)) + 1;
  half.node_type = NodeType::kRnic;
  if (half.node_guid) half.node_guid->value ^= kOtherGuid;
  return half;
}

Renames MovePorts(PortTable& table, const std::string& whole, const Device& half) {
  Renames renames;
  std::map<std::string, int> counts;
  for (Port& port : table.ports) {
    if (port.device.name != whole) continue;
    const std::string before = port.Name();
    if (IsIwarp(port)) {
      port.device = half;
    } else if (port.device.node_type == NodeType::kRnic) {
      port.device.node_type = NodeType::kCa;
    }
    port.number = ++counts[port.device.name];
    renames[before] = port.Name();
  }
  std::ranges::sort(table.ports, NaturalLess, &Port::Name);
  return renames;
}

std::string Renamed(const Renames& renames, const std::string& name) {
  const auto found = renames.find(name);
  return found != renames.end() ? found->second : name;
}

template <typename Value>
void RenameKeys(const Renames& renames, std::map<std::string, Value>& by_port) {
  for (const auto& [name, value] : std::exchange(by_port, {})) {
    by_port[Renamed(renames, name)] = value;
  }
}

void SplitDevice(fabric::HostDescription& host, const std::string& whole,
                 std::vector<fabric::TimedChange>& changes) {
  const Device half = IwarpHalf(host.host.table, whole);
  const Renames renames = MovePorts(host.host.table, whole, half);
  RenameKeys(renames, host.wires);
  RenameKeys(renames, host.port_options);
  auto& settings = host.settings.devices;
  if (settings.contains(whole)) settings[half.name] = settings.at(whole);

  for (auto [at, change] : std::exchange(changes, {})) {
    const bool here = change.host == host.host.name;
    if (here) change.target = Renamed(renames, change.target);
    changes.push_back({at, change});
    if (here && change.target == whole)
      changes.push_back({at, {change.kind, change.host, half.name}});
  }
}

}  // namespace

fabric::Description SplitMixedDevices(fabric::Description description) {
  for (fabric::HostDescription& host : description.hosts) {
    for (const std::string& device : MixedDevices(host.host.table)) {
      SplitDevice(host, device, description.changes);
    }
  }
  return description;
}

}  // namespace portcap::sim
