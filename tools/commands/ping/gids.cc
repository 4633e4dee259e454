#include "portcap/tools/commands/ping/gids.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/routing.h"
#include "portcap/base/text.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::ping {
namespace {

IpAddress AddressOf(const GidEntry& entry) { return IpAddress::FromGid(entry.gid); }

const Link* LinkOf(const Host& host, const GidEntry& entry) {
  return host.ip && entry.netdev ? FindLink(host.links, *entry.netdev) : nullptr;
}

// The route that leaves by the GID's own netdev, which is the only way that its packets can go.
// Unless `bound`, it must also be the one that the host prefers.
std::optional<Egress> RouteFrom(const Host& host, const GidEntry& own, const GidEntry& peer,
                                bool bound = true) {
  const Link* link = LinkOf(host, own);
  if (link == nullptr) return std::nullopt;
  const Flow flow{AddressOf(peer).WithScope(link->index), AddressOf(own), bound ? link : nullptr};
  for (const Result<Egress>& egress : FindEgresses(host, flow)) {
    if (egress && !egress->assumed_neighbour && (egress->link == link || egress->local)) {
      return *egress;
    }
  }
  return std::nullopt;
}

bool CanMeet(const GidEntry& a, const GidEntry& b) {
  return (!a.type || !b.type || a.type == b.type) && AddressOf(a).family == AddressOf(b).family;
}

bool Serves(const Host& host, const Port& port, const LocalAddress& local) {
  const Link* link = FindLink(host.links, local.link);
  return link != nullptr && !local.tentative && port.HasNetdev(link->name);
}

template <typename Predicate>
std::optional<std::string> PortWithPrefix(const Host& host, Predicate wanted) {
  if (!host.ip) return std::nullopt;
  std::optional<std::string> found;
  for (const Port* port : InRegistrationOrder(host.table)) {
    for (const LocalAddress& local : host.ip->addresses) {
      if (!wanted(local.prefix) || !Serves(host, *port, local)) continue;
      // One netdev may carry both kinds, and only one can be wired by hand.
      if (!port->Has(Cap::kIwCm)) return port->Name();
      if (!found) found = port->Name();
    }
  }
  return found;
}

}  // namespace

std::string TextOf(const GidEntry& entry) {
  if (entry.type == GidType::kIwarp) return AddressOf(entry).ToString();
  return fmt::format("{} (index {}, {})", entry.gid.ToString(), entry.index,
                     cli::TitleOf(entry.type));
}

bool IsLinkLocal(const GidEntry& entry) { return AddressOf(entry).IsLinkLocal(); }

std::optional<GidPair> ChooseGids(const Host& host, std::span<const GidEntry> own,
                                  std::span<const GidEntry> peer,
                                  const std::optional<Gid>& addressed) {
  std::optional<GidPair> best;
  for (const GidEntry& from : own) {
    for (const GidEntry& to : peer) {
      if (!CanMeet(from, to)) continue;
      const std::optional<Egress> route = RouteFrom(host, from, to);
      const GidPair pair{from,
                         to,
                         {IsLinkLocal(from) == IsLinkLocal(to), !IsLinkLocal(from),
                          to.gid == addressed, route.has_value(), route && !route->gateway,
                          from.type != GidType::kRoceV1, AddressOf(from).family == Family::kInet,
                          RouteFrom(host, from, to, /*bound=*/false).has_value()}};
      if (!best || pair.merit > best->merit) best = pair;
    }
  }
  return best;
}

std::optional<Error> DoubtRoute(const Host& host, const GidEntry& own, const GidEntry& peer) {
  if (LinkOf(host, own) == nullptr || IsLinkLocal(own) || IsLinkLocal(peer)) return std::nullopt;
  const IpAddress destination = AddressOf(peer);
  const std::optional<Egress> route = RouteFrom(host, own, peer);
  if (route && route->gateway && own.type == GidType::kRoceV1) {
    return Error{ErrorCode::kNoRoute,
                 "RoCE v1 cannot cross the router " + route->gateway->ToString(),
                 "use RoCE v2 GIDs at both ends"};
  }
  if (route) return std::nullopt;
  const std::optional<std::string> neighbour =
      PortWithPrefix(host, [&](const Prefix& prefix) { return prefix.Contains(destination); });
  return Error{ErrorCode::kNoRoute,
               fmt::format("no route to {} leaves by {}{}", destination.ToString(), *own.netdev,
                           neighbour ? "; the port in its subnet is " + *neighbour : ""),
               "keep traffic within a subnet (for rails, NCCL_CROSS_NIC=0), or on both hosts: ip "
               "route add SUBNET via GATEWAY dev NETDEV"};
}

std::optional<std::string> PortHolding(const Host& host, const IpAddress& address) {
  return PortWithPrefix(
      host, [&](const Prefix& prefix) { return prefix.address.ToGid() == address.ToGid(); });
}

PortTable WithAddressesAsGids(const Host& host, PortTable table) {
  for (Port& port : table.ports) {
    if (!port.Has(Cap::kIwCm)) continue;
    port.gids.clear();
    if (!host.ip) continue;
    for (const LocalAddress& local : host.ip->addresses) {
      if (!Serves(host, port, local) || local.prefix.address.IsLinkLocal()) continue;
      port.gids.push_back({static_cast<int>(port.gids.size()), local.prefix.address.ToGid(),
                           GidType::kIwarp, FindLink(host.links, local.link)->name});
    }
  }
  return table;
}

}  // namespace portcap::ping
