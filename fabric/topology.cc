#include "portcap/fabric/topology.h"

#include <algorithm>
#include <ranges>

#include "portcap/addr/routing.h"
#include "portcap/base/text.h"

namespace portcap::fabric {
namespace {

using ib::PathRecord;

// The entries of a multimap that have this key.
template <typename Map>
auto Under(const Map& map, const typename Map::key_type& key) {
  const auto [first, last] = map.equal_range(key);
  return std::ranges::subrange(first, last);
}

// A Link does not hold its VLAN's id, so that is the number that ends its name: eth0.7 or vlan7.
int VlanOf(const Host& host, const Link* link) {
  constexpr int kUnnumbered = -1;
  for (std::size_t depth = 0; link != nullptr && depth < host.links.size(); ++depth) {
    if (link->kind == "vlan") {
      const std::string_view name = link->name;
      const std::string_view digits = name.substr(name.find_last_not_of("0123456789") + 1);
      return ParseDigits<int>(digits, 10).value_or(kUnnumbered);
    }
    link = link->parent ? FindLink(host.links, *link->parent) : nullptr;
  }
  return 0;
}

// The receiver's entry, if the partition lets the packet in: two limited members cannot talk.
const PkeyEntry* Admit(const FabricPort& from, const FabricPort& to, Pkey pkey) {
  const PkeyEntry* sender = FindPkey(*from.port, pkey);
  const PkeyEntry* receiver = FindPkey(*to.port, pkey);
  if (sender == nullptr || receiver == nullptr) return nullptr;
  return sender->pkey.full_member() || receiver->pkey.full_member() ? receiver : nullptr;
}

std::optional<Arrival> ArriveInSubnet(const FabricPort& from, const PathRecord& path,
                                      const FabricPort& to) {
  const PkeyEntry* entry = Admit(from, to, path.pkey);
  if (entry == nullptr) return std::nullopt;
  Arrival arrival{&to, path.Reversed()};
  arrival.path.pkey = entry->pkey;
  arrival.path.remote_lid = static_cast<std::uint16_t>(*from.port->lid);
  return arrival;
}

Arrival ArriveOnEthernet(const PathRecord& path, const FabricPort& to, const GidEntry& entry) {
  Arrival arrival{&to, path.Reversed()};
  arrival.path.pkey = kDefaultPkey;
  arrival.path.netdev = entry.netdev;
  return arrival;
}

// Locally administered, and ending as the router's IP address does.
HardwareAddress RouterAddress(const Link& beside, const IpAddress& router) {
  constexpr std::size_t kMacSize = 6;
  constexpr int kBytesKept = 4;
  const Gid gid = router.ToGid();
  std::vector<std::uint8_t> bytes(std::max(beside.address.bytes.size(), kMacSize));
  bytes[0] = 0x02;
  bytes[1] = 0xff;
  std::copy(gid.bytes.end() - kBytesKept, gid.bytes.end(), bytes.end() - kBytesKept);
  return {bytes};
}

}  // namespace

int LaneOf(const Host& host, const Link* link) {
  const std::optional<Pkey> pkey = link != nullptr ? IpoibPkey(*link) : std::nullopt;
  return pkey ? pkey->partition() : VlanOf(host, link);
}

bool Topology::Interface::HasCarrier() const {
  if (link != nullptr && !link->up) return false;
  return fabric_port->port->Has(Cap::kTechIb) ? fabric_port->Works() : fabric_port->carrier;
}

bool Topology::Interface::Meets(const Interface& other) const {
  if (fabric_port->wire != other.fabric_port->wire || lane != other.lane) return false;
  return !fabric_port->port->Has(Cap::kTechIb) ||
         Admit(*fabric_port, *other.fabric_port, Pkey{static_cast<std::uint16_t>(lane)}) != nullptr;
}

Topology::Topology(const Description& description) : description_(description) {
  std::map<std::string_view, std::size_t> wires;
  for (const Wire& wire : description.wires) wires.emplace(wire.name, wires.size());
  std::size_t spare_wire = wires.size();
  for (std::size_t host = 0; host < description.hosts.size(); ++host) {
    const HostDescription& described = description.hosts[host];
    for (const Port& port : described.host.table.ports) {
      FabricPort& fabric_port = fabric_ports_[{host, port.device.name, port.number}];
      fabric_port = {.host = host, .name = port.Name(), .port = &port, .carrier = IsActive(port)};
      fabric_port.host_name = *described.host.name;
      const auto plugged = described.wires.find(fabric_port.name);
      fabric_port.wire =
          plugged == described.wires.end() ? spare_wire++ : wires.at(plugged->second);
      Index(fabric_port);
    }
  }
}

void Topology::Index(const FabricPort& fabric_port) {
  const Port& port = *fabric_port.port;
  in_order_.push_back(&fabric_port);
  if (port.Has(Cap::kTechIb) && port.lid > 0) by_lid_[{fabric_port.wire, *port.lid}] = &fabric_port;
  for (const GidEntry& entry : port.gids) {
    by_gid_.emplace(entry.gid, std::pair(&entry, InterfaceOf(fabric_port, entry.netdev)));
  }
  for (const std::string& netdev : port.netdevs) {
    const Interface interface = InterfaceOf(fabric_port, netdev);
    if (interface.link == nullptr) continue;
    by_link_.emplace(std::pair(fabric_port.host, interface.link->index), interface);
    for (const LocalAddress& local : HostOf(fabric_port).ip->addresses) {
      if (local.link != interface.link->index || local.tentative) continue;
      by_address_.emplace(local.prefix.address.ToGid(), interface);
    }
  }
}

Topology::Interface Topology::InterfaceOf(const FabricPort& fabric_port,
                                          const std::optional<std::string>& netdev) const {
  const Host& host = HostOf(fabric_port);
  const Link* link = netdev ? FindLink(host.links, *netdev) : nullptr;
  return {&fabric_port, link, LaneOf(host, link)};
}

Topology::Interface Topology::SenderOf(const FabricPort& from, const PathRecord& path) const {
  return InterfaceOf(from, path.netdev ? path.netdev : from.port->netdev);
}

const FabricPort& Topology::FabricPortOf(std::size_t host, const Port& port) const {
  return fabric_ports_.at({host, port.device.name, port.number});
}

void Topology::SetState(std::size_t host, const Port& port, bool present) {
  FabricPort& fabric_port = fabric_ports_.at({host, port.device.name, port.number});
  fabric_port.carrier = IsActive(port);
  fabric_port.present = present;
}

void Topology::SetSilent(std::size_t host, bool silent) {
  for (auto& [key, fabric_port] : fabric_ports_) {
    if (fabric_port.host == host) fabric_port.silent = silent;
  }
}

std::optional<Arrival> Topology::Follow(const FabricPort& from, const PathRecord& path) const {
  if (!from.Works()) return std::nullopt;
  return from.port->Has(Cap::kTechIb) ? FollowLid(from, path) : FollowGid(from, path);
}

std::optional<Arrival> Topology::FollowLid(const FabricPort& from, const PathRecord& path) const {
  const auto found = by_lid_.find({from.wire, path.remote_lid});
  if (found == by_lid_.end() || !found->second->Works()) return std::nullopt;
  const FabricPort& to = *found->second;
  // Only a packet with a global route header carries the GIDs.
  if (path.HasGrh() && FindInSubnet(from, path.remote_gid) != &to) return std::nullopt;
  return ArriveInSubnet(from, path, to);
}

std::optional<Arrival> Topology::FollowGid(const FabricPort& from, const PathRecord& path) const {
  const Interface sender = SenderOf(from, path);
  const IpAddress source = IpAddress::FromGid(path.local_gid);
  const IpAddress destination = IpAddress::FromGid(path.remote_gid);
  // RoCE v1 has no IP header for a router to read.
  Nearness best = path.gid_type == GidType::kRoceV2 ? Nearness::kUnreached : Nearness::kRouted;
  std::optional<Arrival> arrival;
  for (const auto& [gid, holder] : Under(by_gid_, path.remote_gid)) {
    const auto& [entry, receiver] = holder;
    if (entry->type != path.gid_type || !receiver.fabric_port->Works()) continue;
    const Nearness nearness = Measure(sender, receiver, source, destination);
    if (nearness <= best) continue;
    best = nearness;
    arrival = ArriveOnEthernet(path, *receiver.fabric_port, *entry);
  }
  return arrival;
}

std::optional<Arrival> Topology::FollowToMember(const FabricPort& from, const PathRecord& path,
                                                const FabricPort& to) const {
  if (!from.Works() || !to.Works() || from.wire != to.wire) return std::nullopt;
  if (from.port->Has(Cap::kTechIb)) return ArriveInSubnet(from, path, to);
  const Interface sender = SenderOf(from, path);
  for (const GidEntry& entry : to.port->gids) {
    const Interface receiver = InterfaceOf(to, entry.netdev);
    const bool joined = sender.HasCarrier() && receiver.HasCarrier() && sender.Meets(receiver);
    if (joined && entry.type == path.gid_type) return ArriveOnEthernet(path, to, entry);
  }
  return std::nullopt;
}

std::optional<IpArrival> Topology::Follow(const FabricPort& from, const IpAddress& source,
                                          const IpAddress& destination) const {
  if (!from.Works()) return std::nullopt;
  Interface sender = InterfaceOf(from, from.port->netdev);
  for (const auto& [address, holder] : Under(by_address_, source.ToGid())) {
    const bool in_scope = source.scope == 0 || source.scope == holder.link->index;
    if (holder.fabric_port == &from && in_scope) sender = holder;
  }
  std::optional<IpArrival> arrival;
  std::pair<bool, Nearness> best{false, Nearness::kUnreached};
  for (const auto& [address, receiver] : Under(by_address_, destination.ToGid())) {
    const std::pair rank(receiver.fabric_port->port->Has(Cap::kIwCm),
                         Measure(sender, receiver, source, destination));
    if (rank.second == Nearness::kUnreached || rank <= best) continue;
    best = rank;
    arrival = {receiver.fabric_port, receiver.link->index};
  }
  return arrival;
}

Topology::Nearness Topology::Measure(const Interface& from, const Interface& to,
                                     const IpAddress& source, const IpAddress& destination) const {
  if (!from.HasCarrier() || !to.HasCarrier()) return Nearness::kUnreached;
  if (from.fabric_port == to.fabric_port && from.link == to.link) return Nearness::kSameInterface;
  const bool link_local = destination.IsLinkLocal();
  if (from.fabric_port->host == to.fabric_port->host && !link_local) return Nearness::kSameHost;
  if (from.Meets(to)) return Nearness::kOnLink;
  const bool routed =
      !link_local && !RoutersOf(*to.fabric_port).empty() && UsesRouter(from, source, destination);
  return routed ? Nearness::kRouted : Nearness::kUnreached;
}

bool Topology::UsesRouter(const Interface& from, const IpAddress& source,
                          const IpAddress& destination) const {
  return std::ranges::any_of(
      FindEgresses(HostOf(*from.fabric_port), {destination, source, from.link}),
      [&](const Result<Egress>& egress) {
        return egress && egress->gateway && IsRouter(*from.fabric_port, *egress->gateway);
      });
}

std::span<const IpAddress> Topology::RoutersOf(const FabricPort& fabric_port) const {
  if (fabric_port.wire >= description_.wires.size()) return {};
  return description_.wires[fabric_port.wire].routers;
}

bool Topology::IsRouter(const FabricPort& beside, const IpAddress& address) const {
  return std::ranges::count(RoutersOf(beside), address.ToGid(), &IpAddress::ToGid) > 0;
}

std::optional<HardwareAddress> Topology::FindNeighbour(std::size_t host, const Link& link,
                                                       const IpAddress& address) const {
  for (const auto& [key, asker] : Under(by_link_, {host, link.index})) {
    if (!asker.HasCarrier() || asker.fabric_port->silent) continue;
    for (const auto& [gid, holder] : Under(by_address_, address.ToGid())) {
      if (holder.fabric_port->silent) continue;
      if (holder.HasCarrier() && asker.Meets(holder)) return holder.link->address;
    }
    if (IsRouter(*asker.fabric_port, address)) return RouterAddress(link, address);
  }
  return std::nullopt;
}

const FabricPort* Topology::FindInSubnet(const FabricPort& from, const Gid& gid) const {
  for (const auto& [key, holder] : Under(by_gid_, gid)) {
    const FabricPort* fabric_port = holder.second.fabric_port;
    if (fabric_port->wire == from.wire && fabric_port->Works()) return fabric_port;
  }
  return nullptr;
}

}  // namespace portcap::fabric
