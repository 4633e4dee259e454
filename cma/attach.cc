#include "portcap/cma/attach.h"

#include <algorithm>
#include <cerrno>

#include "portcap/addr/match_port.h"
#include "portcap/addr/resolve_family.h"
#include "portcap/addr/routing.h"
#include "portcap/cma/multicast.h"
#include "portcap/cma/refusal.h"

namespace portcap::cma {
namespace {

constexpr std::size_t kIpoibAddressSize = 20;
constexpr std::size_t kIpoibGidAt = 4;

bool TakesAfIb(const Site& site, const Port& port) {
  return port.Has(Cap::kAfIb) && (port.Has(Cap::kTechIb) || !site.Has(Quirk::kNoAfIbOnRoce));
}

// Null if the port lacks it. RoCE lists a GID once for each version.
const GidEntry* FindGid(const Port& port, const Gid& gid) {
  const auto entry = std::ranges::find_if(port.gids, [&](const GidEntry& candidate) {
    return candidate.gid == gid &&
           (!port.Has(Cap::kEthAh) || candidate.type == DefaultGidType(port));
  });
  return entry == port.gids.end() ? nullptr : &*entry;
}

const GidEntry* MatchSource(const Site& site, const Port& port, const Addressing& ends) {
  if (ends.source.Is(Family::kIb)) {
    return TakesAfIb(site, port) ? FindGid(port, ends.local_gid) : nullptr;
  }
  const Link* link = FindLink(site.host->links, ends.link);
  return link ? MatchPort(*site.host, port, *link, ends.source.ip().WithScope(0)).gid : nullptr;
}

void Attach(Station& station, const GidEntry& entry, const Site& site, Addressing& ends) {
  ends.station = &station;
  ends.gid_entry = entry;
  // Ethernet needs a link, which an AF_IB address names only through its GID.
  if (ends.source.Is(Family::kIb) && entry.netdev && TakesAfIb(site, station.port)) {
    if (const Link* link = FindLink(site.host->links, *entry.netdev)) ends.link = link->index;
  }
}

Result<void> AttachToFirst(std::span<Station* const> stations, const Site& site, Addressing& ends) {
  const bool needs_ipoib = ends.space == PortSpace::kIpoib;
  for (Station* station : stations) {
    const GidEntry* entry = MatchSource(site, station->port, ends);
    if (entry == nullptr) continue;
    if (needs_ipoib && !station->port.Has(Cap::kIpoib)) {
      return Refusal(EINVAL, "the IPoIB port space needs a port that runs IPoIB");
    }
    Attach(*station, *entry, site, ends);
    return {};
  }
  return Refusal(needs_ipoib && !ends.over_infiniband ? EINVAL : ENODEV,
                 "no RDMA port serves the source address");
}

Result<Egress> FindEgress(const Host& host, const Flow& flow) {
  if (flow.destination.IsMulticast() && flow.bound_link != nullptr) {
    return Egress{.link = flow.bound_link, .source = flow.source};
  }
  Result<Egress> egress = FindEgresses(host, flow).front();
  if (egress) return egress;
  return Refusal(egress.error().os_error, egress.error().cause);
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
    if (link == nullptr) return Refusal(ENODEV, "the link that the id is tied to does not exist");
    UseLink(ends, *link);
  } else {
    const std::vector<const Link*> owners = FindOwners(host, ends.source.ip().WithScope(0));
    if (owners.empty()) return Refusal(EADDRNOTAVAIL, "the source is not an address of this host");
    UseLink(ends, *owners.front());
  }
  return {};
}

Result<void> AttachBySource(const Site& site, Addressing& ends) {
  std::vector<Station*> stations;
  stations.reserve(site.stations.size());
  for (const auto& station : site.stations) stations.push_back(station.get());
  return AttachToFirst(stations, site, ends);
}

Result<void> AttachTo(Station& station, const Site& site, Addressing& ends) {
  return AttachToFirst(std::array{&station}, site, ends);
}

Result<void> AttachByDestination(const Site& site, Addressing& ends) {
  const Result<Path, NoPath> path = ResolveIb(*site.host, ends.destination.ib(), std::nullopt);
  if (!path) return Refusal(ENODEV, path.error().cause);
  Station* station = site.FindStation(path->port.Name());
  if (station == nullptr) return Refusal(ENODEV, "that port has no connection manager");
  const GidEntry* usual = FindGid(station->port, path->gid->gid);
  ends.source.SetGid(path->gid->gid);
  UseIbAddress(ends, ends.source.ib());
  Attach(*station, usual != nullptr ? *usual : *path->gid, site, ends);
  return {};
}

Result<void> AttachToAny(const Site& site, Addressing& ends) {
  Station* chosen = nullptr;
  for (const auto& station : site.stations) {
    if (ends.source.Is(Family::kIb) && !station->port.Has(Cap::kAfIb)) continue;
    if (chosen == nullptr || (!IsActive(chosen->port) && IsActive(station->port))) {
      chosen = station.get();
    }
  }
  if (chosen == nullptr) return Refusal(ENODEV, "this host has no RDMA port");
  const Port& port = chosen->port;
  if (port.gids.empty() || port.gids.front().index != 0) {
    return Refusal(ENOENT, "a loopback address takes the first port's GID 0, which is empty");
  }
  if (port.pkeys.empty()) {
    return Refusal(EINVAL, "a loopback address takes the first port's pkey, and it has none");
  }
  ends.station = chosen;
  ends.gid_entry = port.gids.front();
  ends.over_infiniband = port.Has(Cap::kTechIb);
  ends.local_gid = port.gids.front().gid;
  ends.pkey = port.pkeys.front().index == 0 ? port.pkeys.front().pkey : Pkey{};
  ends.source.SetLoopback();
  return {};
}

std::optional<IpAddress> FirstOwnAddress(const Site& site, Family family) {
  for (const auto& station : site.stations) {
    for (const LocalAddress& local : site.host->ip->addresses) {
      const IpAddress& address = local.prefix.address;
      const Link* link = FindLink(site.host->links, local.link);
      if (address.family != family || address.IsLinkLocal() || link == nullptr) continue;
      if (IsActive(station->port) && MatchPort(*site.host, station->port, *link, address).gid) {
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
    return Refusal(ENETUNREACH, "the source is not an address of this host");
  }
  if (ends.link != 0 && flow.bound_link == nullptr) {
    return Refusal(flow.destination.family == Family::kInet ? ENODEV : ENETUNREACH,
                   "the link that the id is tied to does not exist");
  }
  const Egress egress = PORTCAP_TRY(FindEgress(host, flow));
  if (ends.source.Is(Family::kInet) && ends.source.IsLoopback() && !egress.local) {
    return Refusal(EINVAL, "a loopback source cannot leave the host");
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
    return Refusal(EADDRNOTAVAIL, "a gateway on IPoIB does not tell the destination's GID");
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
