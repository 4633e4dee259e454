#include "portcap/cma/attach.h"

#include <algorithm>
#include <cerrno>

#include "portcap/addr/match_port.h"
#include "portcap/addr/resolve_family.h"
#include "portcap/addr/routing.h"
#include "portcap/base/errno_error.h"
#include "portcap/cma/multicast.h"

namespace portcap::cma {
namespace {

constexpr std::size_t kIpoibAddressSize = 20;
constexpr std::size_t kIpoibGidAt = 4;

bool TakesAfIb(const HostContext& context, const Port& port) {
  return port.Has(Cap::kAfIb) && (port.Has(Cap::kTechIb) || !context.Has(Quirk::kNoAfIbOnRoce));
}

// Null if the port lacks it. RoCE lists a GID once for each version.
const GidEntry* FindGid(const Port& port, const Gid& gid) {
  const auto entry = std::ranges::find_if(port.gids, [&](const GidEntry& candidate) {
    return candidate.gid == gid &&
           (!port.Has(Cap::kEthAh) || candidate.type == DefaultGidType(port));
  });
  return entry == port.gids.end() ? nullptr : &*entry;
}

const GidEntry* MatchSource(const HostContext& context, const Port& port, const Addressing& ends) {
  if (ends.source.Is(Family::kIb)) {
    return TakesAfIb(context, port) ? FindGid(port, ends.local_gid) : nullptr;
  }
  const Link* link = FindLink(context.host->links, ends.link);
  return link ? MatchPort(*context.host, port, *link, ends.source.ip().WithScope(0)).gid : nullptr;
}

void Attach(CmPort& cm_port, const GidEntry& entry, const HostContext& context, Addressing& ends) {
  ends.cm_port = &cm_port;
  ends.gid_entry = entry;
  // Ethernet needs a link, which an AF_IB address names only through its GID.
  if (ends.source.Is(Family::kIb) && entry.netdev && TakesAfIb(context, cm_port.port)) {
    const Link* link = FindLink(context.host->links, *entry.netdev);
    ends.link_from_gid = link != nullptr;
    if (link != nullptr) ends.link = link->index;
  }
}

Result<void> AttachToFirst(std::span<CmPort* const> cm_ports, const HostContext& context,
                           Addressing& ends) {
  const bool needs_ipoib = ends.space == PortSpace::kIpoib;
  for (CmPort* cm_port : cm_ports) {
    const GidEntry* entry = MatchSource(context, cm_port->port, ends);
    if (entry == nullptr) continue;
    if (needs_ipoib && !cm_port->port.Has(Cap::kIpoib)) {
      return ErrnoError(EINVAL, "the IPoIB port space needs a port that runs IPoIB");
    }
    Attach(*cm_port, *entry, context, ends);
    return {};
  }
  return ErrnoError(needs_ipoib && !ends.over_infiniband ? EINVAL : ENODEV,
                    "no RDMA port serves the source address");
}

Result<Egress> FindEgress(const Host& host, const Flow& flow) {
  if (flow.destination.IsMulticast() && flow.bound_link != nullptr) {
    return Egress{.link = flow.bound_link, .source = flow.source};
  }
  Result<Egress> egress = FindEgresses(host, flow).front();
  if (egress) return egress;
  return ErrnoError(egress.error().os_error, egress.error().cause);
}

}  // namespace

Gid GidOf(const HardwareAddress& address) {
  const ByteView bytes = std::as_bytes(std::span(address.bytes));
  return Load<Gid>(bytes.size() == kIpoibAddressSize ? bytes.subspan(kIpoibGidAt) : bytes);
}

void UseLink(Addressing& ends, const Link& link) {
  ends.link = link.index;
  ends.over_infiniband = link.arp_type == ArpType::kInfiniBand;
  ends.local_gid = GidOf(link.address);
  ends.broadcast_gid = GidOf(link.broadcast);
  ends.pkey = IpoibPkey(link).value_or(Pkey{});
}

void UseIbAddress(Addressing& ends, const IbAddress& source) {
  ends.over_infiniband = true;
  ends.local_gid = source.gid;
  ends.pkey = source.pkey;
}

Result<void> LocateSource(const Host& host, Addressing& ends) {
  if (ends.source.Is(Family::kIb)) {
    UseIbAddress(ends, ends.source.ib());
  } else if (ends.link != 0) {
    const Link* link = FindLink(host.links, ends.link);
    if (link == nullptr)
      return ErrnoError(ENODEV, "the link that the id is tied to does not exist");
    UseLink(ends, *link);
  } else {
    const std::vector<const Link*> owners = FindOwners(host, ends.source.ip().WithScope(0));
    if (owners.empty())
      return ErrnoError(EADDRNOTAVAIL, "the source is not an address of this host");
    UseLink(ends, *owners.front());
  }
  return {};
}

Result<void> AttachBySource(const HostContext& context, Addressing& ends) {
  std::vector<CmPort*> cm_ports;
  cm_ports.reserve(context.cm_ports.size());
  for (const auto& cm_port : context.cm_ports) cm_ports.push_back(cm_port.get());
  return AttachToFirst(cm_ports, context, ends);
}

Result<void> AttachTo(CmPort& cm_port, const HostContext& context, Addressing& ends) {
  return AttachToFirst(std::array{&cm_port}, context, ends);
}

Result<void> AttachByDestination(const HostContext& context, Addressing& ends) {
  const Result<Path, NoPath> path = ResolveIb(*context.host, ends.destination.ib(), std::nullopt);
  if (!path) return ErrnoError(ENODEV, path.error().cause);
  CmPort* cm_port = context.FindCmPort(path->port.Name());
  if (cm_port == nullptr) return ErrnoError(ENODEV, "that port has no connection manager");
  const GidEntry* usual = FindGid(cm_port->port, path->gid->gid);
  ends.source.SetGid(path->gid->gid);
  UseIbAddress(ends, ends.source.ib());
  Attach(*cm_port, usual != nullptr ? *usual : *path->gid, context, ends);
  return {};
}

Result<void> AttachToAny(const HostContext& context, Addressing& ends) {
  CmPort* chosen = nullptr;
  for (const auto& cm_port : context.cm_ports) {
    if (ends.source.Is(Family::kIb) && !cm_port->port.Has(Cap::kAfIb)) continue;
    if (chosen == nullptr || (!IsActive(chosen->port) && IsActive(cm_port->port))) {
      chosen = cm_port.get();
    }
  }
  if (chosen == nullptr) return ErrnoError(ENODEV, "this host has no RDMA port");
  const Port& port = chosen->port;
  if (port.gids.empty() || port.gids.front().index != 0) {
    return ErrnoError(ENOENT, "a loopback address takes the first port's GID 0, which is empty");
  }
  if (port.pkeys.empty()) {
    return ErrnoError(EINVAL, "a loopback address takes the first port's pkey, and it has none");
  }
  ends.cm_port = chosen;
  ends.gid_entry = port.gids.front();
  ends.over_infiniband = port.Has(Cap::kTechIb);
  ends.local_gid = port.gids.front().gid;
  ends.pkey = port.pkeys.front().index == 0 ? port.pkeys.front().pkey : Pkey{};
  ends.source.SetLoopback();
  return {};
}

std::optional<IpAddress> FirstOwnAddress(const HostContext& context, Family family) {
  for (const auto& cm_port : context.cm_ports) {
    for (const LocalAddress& local : context.host->ip->addresses) {
      const IpAddress& address = local.prefix.address;
      const Link* link = FindLink(context.host->links, local.link);
      if (address.family != family || address.IsLinkLocal() || link == nullptr) continue;
      if (IsActive(cm_port->port) && MatchPort(*context.host, cm_port->port, *link, address).gid) {
        return address;
      }
    }
  }
  return std::nullopt;
}

Result<FirstHop> FindFirstHop(const Host& host, Addressing& ends) {
  Flow flow{.destination = ends.destination.ip(), .bound_link = FindLink(host.links, ends.link)};
  if (!ends.source.IsAny()) flow.source = ends.source.ip().WithScope(0);
  // It may have gone since the bind, and an id that is tied to a link binds any address.
  if (ends.source.Is(Family::kInet) && !ends.source.IsUnspecific() &&
      FindOwners(host, ends.source.ip()).empty()) {
    return ErrnoError(ENETUNREACH, "the source is not an address of this host");
  }
  if (ends.link != 0 && flow.bound_link == nullptr) {
    return ErrnoError(flow.destination.family == Family::kInet ? ENODEV : ENETUNREACH,
                      "the link that the id is tied to does not exist");
  }
  const Egress egress = PORTCAP_TRY(FindEgress(host, flow));
  if (ends.source.Is(Family::kInet) && ends.source.IsLoopback() && !egress.local) {
    return ErrnoError(EINVAL, "a loopback source cannot leave the host");
  }
  UseLink(ends, *egress.link);
  ends.routed = true;

  FirstHop hop{.source = egress.source.value_or(ends.source.ip()),
               .neighbour = egress.gateway.value_or(flow.destination).WithScope(0)};
  if (egress.local) {
    hop.gid = ends.local_gid;
  } else if (flow.destination.IsMulticast()) {
    hop.gid = ends.over_infiniband ? IpoibGroupOf(flow.destination, ends.broadcast_gid) : Gid{};
  } else if (egress.gateway && ends.over_infiniband) {
    return ErrnoError(EADDRNOTAVAIL, "a gateway on IPoIB does not tell the destination's GID");
  }
  return hop;
}

bool RoutesBack(const Host& host, const Link& link, const IpAddress& local,
                const IpAddress& remote) {
  if (!link.up || local.IsAny() || local.IsLoopback() || remote.IsAny() || remote.IsLoopback()) {
    return false;
  }
  const Flow flow{remote.WithScope(link.index), local, &link};
  return std::ranges::any_of(FindEgresses(host, flow), [&](const Result<Egress>& egress) {
    if (!egress || egress->assumed_neighbour || egress->link != &link) return false;
    return !egress->local || std::ranges::count(FindOwners(host, flow.destination), &link) > 0;
  });
}

}  // namespace portcap::cma
