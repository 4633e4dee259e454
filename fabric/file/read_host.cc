#include "portcap/fabric/file/read_host.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "portcap/fabric/carriers.h"
#include "portcap/fabric/file/read_device.h"
#include "portcap/fabric/file/read_network.h"
#include "portcap/fabric/file/read_port.h"
#include "portcap/fabric/file/snapshot_host.h"
#include "portcap/fabric/file/values.h"
#include "portcap/fabric/memory_limit.h"

namespace portcap::fabric::file {
namespace {

constexpr std::size_t kMaxHosts = 10'000;
constexpr std::size_t kMaxPorts = 256;
constexpr std::size_t kMaxLinks = 256;
constexpr std::size_t kMaxRoutes = 4096;

Result<std::string> AsOneName(const Node& node, const std::vector<std::string>& names) {
  if (names.empty()) return node.Refuse("that host has no RDMA ports", "give it one");
  const std::vector<std::string_view> views(names.begin(), names.end());
  return names[PORTCAP_TRY(AsPositionIn(node, views))];
}

Result<Segment*> WireOf(const Node& node, const Port& port, Wiring& wiring) {
  if (const Node* name = node.Find("wire")) return wiring.Named(*name);
  if (!wiring.declared()) return wiring.DefaultFor(port);
  return node.Refuse(port.Name() + " has no wire, which it needs in a file that declares some",
                     "add wire = ...");
}

// Linux numbers a device's ports from 1, and leaves none out.
Result<void> CheckNumbering(const Host& host, std::span<const Node> nodes) {
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Port& port = host.table.ports[i];
    const std::string previous = fmt::format("{}/{}", port.device.name, port.number - 1);
    if (port.number == 1 || FindPort(host.table, previous) != nullptr) continue;
    return nodes[i].At("name").Refuse(fmt::format("there is {}, but no {}", port.Name(), previous),
                                      "number a device's ports from 1, without gaps");
  }
  return {};
}

Result<HostDescription> ReadDescribedHost(const Node& node, HostBuilder builder, Wiring& wiring) {
  HostDescription described;
  NetworkReader network(node, builder);
  const std::span<const Node> ports = PORTCAP_TRY(node.Items("port", kMaxPorts));
  for (const Node& item : ports) {
    Port port = PORTCAP_TRY(ReadPort(item));
    port.device = builder.DeviceNamed(port.device.name);
    Segment& segment = *PORTCAP_TRY(WireOf(item, port, wiring));
    if (!described.wires.emplace(port.Name(), segment.wire().name).second) {
      return item.At("name").Refuse("this host already has a port named " + port.Name(),
                                    "rename one, or start another [[host]] before it");
    }
    PORTCAP_TRY(segment.Plug(port, item.At("wire")));
    PORTCAP_TRY(network.ReadNetdevsOf(port, item, segment));
    builder.AddPort(std::move(port));
  }
  PORTCAP_TRY(CheckNumbering(builder.host(), ports));
  for (const Node& item : PORTCAP_TRY(node.Items("link", kMaxLinks))) {
    PORTCAP_TRY(network.ReadLink(item));
  }
  for (const Node& item : PORTCAP_TRY(node.Items("route", kMaxRoutes))) {
    PORTCAP_TRY(network.ReadRoute(item));
  }
  described.host = std::move(builder).Finish();
  for (const Port& port : described.host.table.ports) FollowWithCarriers(described.host, port);
  return described;
}

Result<void> ReadEphemeralPorts(const Node& node, cma::Settings& settings) {
  if (node.Find("ephemeral_ports") == nullptr) return {};
  std::vector<std::uint16_t> range;
  PORTCAP_TRY(
      node.ReadList("ephemeral_ports", 2, range,
                    AsInteger<std::uint16_t>(1, std::numeric_limits<std::uint16_t>::max())));
  if (range.size() != 2 || range.front() > range.back()) {
    return node.At("ephemeral_ports")
        .Refuse("ephemeral_ports is not a range", "write the first and the last: [32768, 60999]");
  }
  settings.first_ephemeral_port = range.front();
  settings.last_ephemeral_port = range.back();
  return {};
}

Result<void> ReadMemoryLock(const Node& host, HostDescription& described) {
  const Node* node = host.Find("memlock");
  if (node == nullptr) return {};
  const auto limit = ParseMemoryLimit(TextIn(*node));
  if (!limit) return node->IsNot(kMemoryLimitForm);
  described.memory_lock = *limit;
  return {};
}

Result<void> ReadSettings(const Node& node, HostDescription& described) {
  GiveDeviceDefaults(described);
  std::set<std::string> seen;
  for (const Node& device : PORTCAP_TRY(node.Items("device", kMaxPorts))) {
    const std::string name = PORTCAP_TRY(ReadDevice(device, described));
    if (seen.insert(name).second) continue;
    return device.At("name").Refuse("this host already has settings for " + name, "merge the two");
  }
  PORTCAP_TRY(ReadMemoryLock(node, described));
  return ReadEphemeralPorts(node, described.settings);
}

bool IsFromSnapshot(const Node& host) { return host.Find("snapshot") != nullptr; }

Result<std::vector<std::string>> ReadNames(std::span<const Node> hosts) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const Node& node : hosts) {
    PORTCAP_TRY(IsFromSnapshot(node)
                    ? node.Allow("a host from a snapshot", {"name", "snapshot", "wires", "device",
                                                            "ephemeral_ports", "memlock"})
                    : node.Allow("a host", {"name", "port", "link", "route", "device",
                                            "ephemeral_ports", "memlock", "snapshot"}));
    names.push_back(PORTCAP_TRY(node.Need("name", AsName)));
    if (seen.insert(names.back()).second) continue;
    return node.At("name").Refuse("there is already a host named " + names.back(), "rename one");
  }
  return names;
}

// A snapshot may be of a software fabric's host, and so hold a serial.
void NoteSerials(const Host& host, std::set<Serial>& serials) {
  for (const Port& port : host.table.ports) {
    if (const auto serial = SerialIn(port.device.node_guid.value_or(Guid{})))
      serials.insert(*serial);
  }
}

Serial NextFree(Serial last, const std::set<Serial>& taken) {
  Serial next = last + 1;
  while (next != 0 && taken.contains(next)) ++next;
  return next;
}

}  // namespace

Result<std::string> AsPortOf(const Host& host, const Node& node) {
  std::vector<std::string> names(host.table.ports.size());
  std::ranges::transform(host.table.ports, names.begin(), &Port::Name);
  return AsOneName(node, names);
}

Result<std::string> AsDeviceOf(const Host& host, const Node& node) {
  std::vector<std::string> names;
  for (const Port& port : host.table.ports) {
    if (names.empty() || names.back() != port.device.name) names.push_back(port.device.name);
  }
  return AsOneName(node, names);
}

Result<std::vector<HostDescription>> ReadHosts(const Node& root, Wiring& wiring) {
  const std::span<const Node> nodes = PORTCAP_TRY(root.Items("host", kMaxHosts));
  if (nodes.empty()) return root.Refuse("this fabric has no hosts", "add a [[host]] table");
  const std::vector<std::string> names = PORTCAP_TRY(ReadNames(nodes));
  std::vector<HostDescription> hosts(nodes.size());

  // Snapshots come first, so that nothing made up for another host clashes with what they hold.
  std::set<Serial> serials;
  std::size_t bytes_read = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!IsFromSnapshot(nodes[i])) continue;
    hosts[i] = PORTCAP_TRY(ReadSnapshotHost(nodes[i], names[i], wiring, bytes_read));
    NoteSerials(hosts[i].host, serials);
  }
  Serial serial = 0;
  std::set<Guid> guids;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    serial = NextFree(serial, serials);
    if (IsFromSnapshot(nodes[i])) {
      IdentifyDevices(hosts[i].host, serial, guids);
    } else {
      hosts[i] = PORTCAP_TRY(ReadDescribedHost(nodes[i], HostBuilder(names[i], serial), wiring));
    }
    PORTCAP_TRY(ReadSettings(nodes[i], hosts[i]));
  }
  return hosts;
}

}  // namespace portcap::fabric::file
