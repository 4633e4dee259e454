#include "portcap/fabric/validate.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"

namespace portcap::fabric {
namespace {

constexpr int kLastUnicastLid = 0xbfff;
constexpr Duration kMaxDelay = std::chrono::weeks(1);

Error Invalid(std::string cause, std::string remedy) {
  return {ErrorCode::kInvalidArgument, std::move(cause), std::move(remedy)};
}

std::string HostName(const HostDescription& host) { return host.host.name.value_or(""); }
std::string DeviceName(const Port& port) { return port.device.name; }

template <typename Item, typename NameOf>
Result<std::size_t> Find(std::string_view owner, std::string_view kind, std::string_view name,
                         const std::vector<Item>& items, NameOf name_of) {
  const auto found = std::ranges::find(items, name, name_of);
  if (found != items.end()) return static_cast<std::size_t>(found - items.begin());
  std::set<std::string> names;
  for (const Item& item : items) names.insert(std::invoke(name_of, item));
  return Invalid(fmt::format("{} has no {} \"{}\"", owner, kind, Printable(name)),
                 names.empty()
                     ? fmt::format("add the {} to the fabric's description", kind)
                     : "use one of: " + Join(std::vector(names.begin(), names.end()), ", "));
}

template <typename Item, typename NameOf>
Result<void> CheckNames(std::string_view owner, std::string_view kind,
                        const std::vector<Item>& items, NameOf name_of) {
  std::set<std::string> seen;
  for (const Item& item : items) {
    const std::string name = std::invoke(name_of, item);
    if (!name.empty() && seen.insert(name).second) continue;
    return Invalid(name.empty() ? fmt::format("{} has a {} without a name", owner, kind)
                                : fmt::format("{} has two {}s named {}", owner, kind, name),
                   fmt::format("give each {} a name of its own", kind));
  }
  return {};
}

// As PlaceOfHost and PlaceOfWire, for those who ask often.
class Places {
 public:
  explicit Places(const Description& description) : description_(description) {
    for (const HostDescription& host : description.hosts)
      hosts_.emplace(*host.host.name, hosts_.size());
    for (const Wire& wire : description.wires) wires_.emplace(wire.name, wires_.size());
  }

  Result<std::size_t> OfHost(std::string_view name) const {
    return hosts_.contains(name) ? hosts_.at(name) : PlaceOfHost(description_, name);
  }
  Result<std::size_t> OfWire(std::string_view name) const {
    return wires_.contains(name) ? wires_.at(name) : PlaceOfWire(description_, name);
  }

 private:
  const Description& description_;
  std::map<std::string_view, std::size_t> hosts_;
  std::map<std::string_view, std::size_t> wires_;
};

Result<void> CheckDevice(const Host& host, std::string_view name) {
  PORTCAP_TRY(Find("host " + *host.name, "device", name, host.table.ports, DeviceName));
  return {};
}

Result<void> CheckBond(const Host& host, std::string_view name) {
  const Link& link =
      host.links[PORTCAP_TRY(Find("host " + *host.name, "link", name, host.links, &Link::name))];
  if (link.kind == "bond" && !link.address.bytes.empty()) return {};
  return Invalid(fmt::format("{} of host {} cannot fail over", name, *host.name),
                 "name a bond that has a hardware address");
}

Result<void> CheckCanBeActive(const Host& host, const Port& port) {
  if (!port.Has(Cap::kTechIb) || (port.lid > 0 && port.lid <= kLastUnicastLid)) return {};
  return Invalid(
      fmt::format("{} of host {} cannot be active without a LID", port.Name(), *host.name),
      fmt::format("give it a LID from 1 to {}", kLastUnicastLid));
}

Result<void> CheckPorts(const Host& host) {
  PORTCAP_TRY(CheckNames("host " + *host.name, "port", host.table.ports, &Port::Name));
  std::map<int, std::string> names;
  std::map<std::string, int> indexes;
  for (const Port& port : host.table.ports) {
    const Device& device = port.device;
    if (!device.index || names.emplace(*device.index, device.name).first->second != device.name ||
        indexes.emplace(device.name, *device.index).first->second != device.index) {
      return Invalid(fmt::format("{} of host {} has no index of its own", device.name, *host.name),
                     "give each device one index, and no two the same");
    }
    if (IsActive(port)) PORTCAP_TRY(CheckCanBeActive(host, port));
  }
  return {};
}

Result<void> CheckSettings(const Host& host, const cma::Settings& settings) {
  for (const auto& [device, unused] : settings.devices) PORTCAP_TRY(CheckDevice(host, device));
  const int first = settings.first_ephemeral_port;
  const int last = settings.last_ephemeral_port;
  if (first > 0 && first <= last) return {};
  return Invalid(fmt::format("host {} has the ephemeral ports {} to {}", *host.name, first, last),
                 "start the range above 0, and end it no lower");
}

// The ports that have been seen on one wire.
class Neighbours {
 public:
  Result<void> Add(std::string_view wire, const Host& host, const Port& port) {
    const std::string name = fmt::format("{} of host {}", port.Name(), *host.name);
    const bool infiniband = port.Has(Cap::kTechIb);
    const auto& [first_is_infiniband, first] = first_ ? *first_ : first_.emplace(infiniband, name);
    if (first_is_infiniband != infiniband) {
      return Invalid(
          fmt::format("wire {} joins InfiniBand and Ethernet: {} and {}", wire, first, name),
          "give each link layer a wire of its own");
    }
    if (!infiniband) return {};
    std::vector<std::string> addresses;
    if (port.lid > 0) addresses.push_back(fmt::format("LID {}", *port.lid));
    for (const GidEntry& entry : port.gids) addresses.push_back("GID " + entry.gid.ToString());
    for (const std::string& address : addresses) {
      const std::string& owner = owners_.emplace(address, name).first->second;
      if (owner == name) continue;
      return Invalid(fmt::format("on wire {}, {} and {} both have {}", wire, owner, name, address),
                     "give each port of a subnet its own");
    }
    return {};
  }

 private:
  std::optional<std::pair<bool, std::string>> first_;
  std::map<std::string, std::string> owners_;  // By "LID 1" or "GID fe80::1".
};

Result<void> CheckWiring(const Description& description, const Places& places) {
  std::vector<Neighbours> neighbours(description.wires.size());
  for (const HostDescription& host : description.hosts) {
    for (const auto& [port_name, wire_name] : host.wires) {
      const Port* port = PORTCAP_TRY(RequirePort(host.host, port_name));
      const std::size_t wire = PORTCAP_TRY(places.OfWire(wire_name));
      PORTCAP_TRY(neighbours[wire].Add(wire_name, host.host, *port));
    }
  }
  return {};
}

Result<void> CheckHost(const HostDescription& described) {
  const Host& host = described.host;
  if (!host.ip) {
    return Invalid(fmt::format("the addresses and routes of host {} are unknown", *host.name),
                   "describe them, or use a snapshot that was taken on the host itself");
  }
  PORTCAP_TRY(CheckPorts(host));
  for (const auto& [port, unused] : described.port_options) PORTCAP_TRY(RequirePort(host, port));
  return CheckSettings(host, described.settings);
}

Result<void> CheckFaults(std::string_view wire, const Faults& faults) {
  for (const auto& [name, chance] :
       {std::pair("drop", faults.drop), std::pair("duplicate", faults.duplicate),
        std::pair("reorder", faults.reorder)}) {
    if (chance >= 0 && chance <= 1) continue;
    return Invalid(fmt::format("wire {} has a chance of {} to {} a packet", wire, chance, name),
                   "give a chance from 0 to 1");
  }
  if (faults.delay >= Duration::zero() && faults.delay <= kMaxDelay) return {};
  return Invalid(fmt::format("wire {} has a delay of {} ns", wire, faults.delay.count()),
                 "give a delay from 0 to a week");
}

Result<void> CheckChange(const Host& host, const Change& change) {
  using enum Change::Kind;
  if (change.kind == kRemoveDevice || change.kind == kRestoreDevice) {
    return CheckDevice(host, change.target);
  }
  if (change.kind == kSilenceHost || change.kind == kResumeHost) {
    if (change.target.empty()) return {};
    return Invalid(fmt::format("only a whole host is silenced, not {}", Printable(change.target)),
                   "name only the host, or take the port down");
  }
  if (change.kind == kFailOver) return CheckBond(host, change.target);
  const Port* port = PORTCAP_TRY(RequirePort(host, change.target));
  return change.kind == kPortUp ? CheckCanBeActive(host, *port) : Result<void>();
}

}  // namespace

Result<std::size_t> PlaceOfHost(const Description& description, std::string_view name) {
  return Find("the fabric", "host", name, description.hosts, HostName);
}

Result<std::size_t> PlaceOfWire(const Description& description, std::string_view name) {
  return Find("the fabric", "wire", name, description.wires, &Wire::name);
}

Result<const Port*> RequirePort(const Host& host, std::string_view name) {
  const std::vector<Port>& ports = host.table.ports;
  return &ports[PORTCAP_TRY(Find("host " + *host.name, "port", name, ports, &Port::Name))];
}

Result<void> Validate(const Description& description, std::string_view wire, const Faults& faults) {
  if (faults.from) PORTCAP_TRY(PlaceOfHost(description, *faults.from));
  return CheckFaults(wire, faults);
}

Result<void> Validate(const Description& description, const Change& change) {
  const std::size_t place = PORTCAP_TRY(PlaceOfHost(description, change.host));
  return CheckChange(description.hosts[place].host, change);
}

Result<void> Validate(const Description& description) {
  if (description.hosts.empty()) return Invalid("the fabric has no host", "describe at least one");
  PORTCAP_TRY(CheckNames("the fabric", "host", description.hosts, HostName));
  PORTCAP_TRY(CheckNames("the fabric", "wire", description.wires, &Wire::name));
  for (const HostDescription& host : description.hosts) PORTCAP_TRY(CheckHost(host));
  const Places places(description);
  for (const Wire& wire : description.wires) {
    if (wire.faults.from) PORTCAP_TRY(places.OfHost(*wire.faults.from));
    PORTCAP_TRY(CheckFaults(wire.name, wire.faults));
    if (!wire.gbps || *wire.gbps >= Wire::kMinGbps) continue;
    return Invalid(fmt::format("wire {} has a bandwidth of {} Gb/s", wire.name, *wire.gbps),
                   fmt::format("give at least {}, or none", Wire::kMinGbps));
  }
  for (const auto& [at, change] : description.changes) {
    PORTCAP_TRY(
        CheckChange(description.hosts[PORTCAP_TRY(places.OfHost(change.host))].host, change));
    if (at >= Duration::zero()) continue;
    return Invalid(fmt::format("a change to {} comes before the fabric's start", change.target),
                   "give a time of 0 or later");
  }
  return CheckWiring(description, places);
}

}  // namespace portcap::fabric
