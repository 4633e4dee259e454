#include "portcap/fabric/file/snapshot_host.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "portcap/addr/memory_lock.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/fabric/file/read_port.h"
#include "portcap/fabric/file/values.h"

namespace portcap::fabric::file {
namespace {

constexpr std::size_t kMaxBytes = std::size_t{512} << 20;

// Those of a snapshot's facts that a simulated host takes on.
struct Facts {
  std::optional<MemoryLock> memory_lock;
};

void Describe(Json& json, Facts& facts) { json.Field("memory_lock", facts.memory_lock); }

std::optional<std::uint64_t> LimitIn(const std::optional<Facts>& facts) {
  const MemoryLock limit = facts.value_or(Facts{}).memory_lock.value_or(MemoryLock{});
  return limit.exempt || limit.soft < 0 ? std::nullopt : std::optional<std::uint64_t>(limit.soft);
}

Result<HostDescription> AsSnapshot(const Node& node, std::size_t& bytes_read) {
  const auto path = std::filesystem::path(node.file).parent_path() / PORTCAP_TRY(AsText(node));
  const Result<std::string> text = ReadFile(path, kMaxBytes);
  if (!text) return node.Refuse(text.error().cause, "give its path from the fabric file's folder");
  bytes_read += text->size();
  if (bytes_read > kMaxBytes) {
    return node.Refuse(fmt::format("the snapshots up to here hold more than {} bytes", kMaxBytes),
                       "use fewer hosts, or describe some of them in the file");
  }
  std::optional<Facts> facts;
  Result<Host> host =
      ReadSnapshot(*text, path.native(), [&](Json& json) { json.Field("facts", facts); });
  if (!host) return node.Refuse(host.error().cause, host.error().remedy);
  if (host->ip) return HostDescription{.host = *std::move(host), .memory_lock = LimitIn(facts)};
  return node.Refuse(path.native() + " has no addresses or routes, as it was taken from a sysroot",
                     "run `portcap snapshot` on the host itself");
}

// A snapshot that could not open its devices has no MTUs.
void CompleteMtu(const Host& host, Port& port) {
  const Link* link = port.netdev ? FindLink(host.links, *port.netdev) : nullptr;
  const bool framed = link != nullptr && !port.Has(Cap::kTechIb);
  if (!port.mtu) port.mtu = framed ? RdmaMtu(port, link->mtu) : kMaxRdmaMtu;
  if (!port.max_mtu) port.max_mtu = kMaxRdmaMtu;
  port.unknown.erase("mtu");
  port.unknown.erase("max_mtu");
}

Result<void> ClaimAddresses(const Host& host, const Port& port, Segment& segment,
                            const Node& where) {
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* link = FindLink(host.links, local.link);
    if (link == nullptr || !port.HasNetdev(link->name)) continue;
    PORTCAP_TRY(segment.Claim(local.prefix.address, {*host.name, link->name}, where));
  }
  if (!port.Has(Cap::kTechIb)) return {};
  for (const GidEntry& entry : port.gids) {
    PORTCAP_TRY(segment.Claim(IpAddress::FromGid(entry.gid), {*host.name, port.Name()}, where));
  }
  return {};
}

Result<void> Plug(HostDescription& described, Port& port, Segment& segment, const Node& where) {
  if (!HasConnectionManager(port)) {
    return where.Refuse(port.Name() + " has no connection manager, so a wire is of no use to it",
                        "leave it out of wires");
  }
  PORTCAP_TRY(segment.Plug(port, where));
  described.wires[port.Name()] = segment.wire().name;
  return ClaimAddresses(described.host, port, segment, where);
}

Result<void> PlugAsMapped(HostDescription& described, const Node& map, Wiring& wiring) {
  std::vector<Port>& ports = described.host.table.ports;
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::Name);
  PORTCAP_TRY(map.Allow("wires, which takes the snapshot's ports",
                        std::vector<std::string_view>(names.begin(), names.end())));
  for (Port& port : ports) {
    const Node* wire = map.Find(port.Name());
    if (wire == nullptr) continue;
    PORTCAP_TRY(Plug(described, port, *PORTCAP_TRY(wiring.Named(*wire)), *wire));
  }
  return {};
}

}  // namespace

Result<HostDescription> ReadSnapshotHost(const Node& node, const std::string& name, Wiring& wiring,
                                         std::size_t& bytes_read) {
  const auto as_snapshot = [&](const Node& path) { return AsSnapshot(path, bytes_read); };
  HostDescription described = PORTCAP_TRY(node.Need("snapshot", as_snapshot));
  Host& host = described.host;
  host.name = name;
  for (Port& port : host.table.ports) {
    CompleteMtu(host, port);
    PORTCAP_TRY(Segment(Wire{}).Plug(port, node));  // Even a port on no wire needs a LID.
  }

  if (const Node* map = node.Find("wires")) {
    PORTCAP_TRY(PlugAsMapped(described, *map, wiring));
    return described;
  }
  if (wiring.declared()) {
    return node.Refuse("this host has no wires, which it needs in a file that declares some",
                       R"(add wires = { "DEVICE/PORT" = "WIRE" })");
  }
  for (Port& port : host.table.ports) {
    if (!HasConnectionManager(port)) continue;
    PORTCAP_TRY(Plug(described, port, *wiring.DefaultFor(port), node.At("snapshot")));
  }
  return described;
}

void IdentifyDevices(Host& host, Serial serial, std::set<Guid>& taken) {
  std::vector<Port>& ports = host.table.ports;
  const bool numbered =
      std::ranges::all_of(ports, [](const Port& port) { return port.device.index.has_value(); });
  std::map<std::string, Device> devices;
  for (Port& port : ports) {
    const auto position = static_cast<int>(devices.size());
    const auto [entry, fresh] = devices.try_emplace(port.device.name, port.device);
    Device& device = entry->second;
    if (fresh) {
      if (!numbered) device.index = position;
      const Guid own = device.node_guid.value_or(Guid{});
      if (own == Guid{} || !taken.insert(own).second) device.node_guid = NodeGuid(serial, position);
    }
    port.device = device;
    port.unknown.erase("node_guid");
  }
}

}  // namespace portcap::fabric::file
