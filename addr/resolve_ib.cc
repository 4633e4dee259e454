#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/resolve_family.h"

namespace portcap {
namespace {

struct GidMatch {
  const GidEntry* gid = nullptr;
  std::string reason;
};

GidMatch MatchSource(const Port& port, const IbAddress& source) {
  const auto entry = std::ranges::find(port.gids, source.gid, &GidEntry::gid);
  if (entry == port.gids.end()) return {.reason = "it does not have the source GID"};
  return {.gid = &*entry};
}

GidMatch MatchDestination(const Port& port, const IbAddress& destination) {
  if (FindPkey(port, destination.pkey) == nullptr) {
    return {.reason = fmt::format("it is not in partition {}",
                                  Pkey{destination.pkey.partition()}.ToString())};
  }
  bool in_subnet = false;
  for (const GidEntry& entry : port.gids) {
    if (entry.gid.subnet_prefix() != destination.gid.subnet_prefix()) continue;
    if (entry.gid == destination.gid || port.state == PortState::kActive) return {.gid = &entry};
    in_subnet = true;
  }
  return {.reason = in_subnet ? "it is not active" : "none of its GIDs has that subnet prefix"};
}

GidMatch Match(const Port& port, const IbAddress& destination,
               const std::optional<IbAddress>& source) {
  if (!port.Has(Cap::kAfIb)) return {.reason = "AF_IB addresses do not apply to it"};
  if (port.gids.empty() && port.unknown.contains("gids")) {
    return {.reason = "its GIDs are unknown: " + port.unknown.at("gids")};
  }
  return source ? MatchSource(port, *source) : MatchDestination(port, destination);
}

// Linux gives RoCE ports the af_ib flag, but its rdma_cm then fails with ENODEV.
Error RefusedOnRoce(const Path& path, const GidEntry* infiniband_gid) {
  const IpAddress peer = IpAddress::FromGid(std::get<IbAddress>(path.destination).gid);
  std::string remedy = fmt::format("use the IP address {}", peer.ToString());
  if (peer.IsLinkLocal()) remedy += "%" + path.gid->netdev.value_or("NETDEV");
  if (infiniband_gid != nullptr) {
    remedy = fmt::format("for InfiniBand, give ib:{} as the source; for RoCE, {}",
                         infiniband_gid->gid.ToString(), remedy);
  }
  return {.code = ErrorCode::kUnsupported,
          .cause = fmt::format("the GID leads to {}, and Linux cannot connect by AF_IB over RoCE",
                               path.port.Name()),
          .remedy = std::move(remedy)};
}

Error NoPort(const IbAddress& destination, const std::optional<IbAddress>& source) {
  return {.code = source ? ErrorCode::kAddressNotLocal : ErrorCode::kNoRdmaPort,
          .cause = source ? fmt::format("no port has the GID {}", source->gid.ToString())
                          : fmt::format("no active port is in the subnet and partition of {}",
                                        destination.ToString()),
          .remedy = "compare it with the GIDs and pkeys that `portcap ports -v` lists"};
}

}  // namespace

Result<Path, NoPath> ResolveIb(const Host& host, const IbAddress& destination,
                               const std::optional<IbAddress>& source) {
  std::optional<Path> path;
  std::vector<Rejection> rejected;
  const GidEntry* infiniband_gid = nullptr;
  for (const Port* port : InRegistrationOrder(host.table)) {
    const GidMatch match = Match(*port, destination, source);
    if (infiniband_gid == nullptr && port->Has(Cap::kTechIb)) infiniband_gid = match.gid;
    if (match.gid == nullptr || path) {
      rejected.push_back({port->Name(), {}, match.gid ? LostTo(path->port) : match.reason});
      continue;
    }
    // The pkey is the source address's, and a source that is not given takes the destination's.
    const IbAddress chosen{match.gid->gid, source.value_or(destination).pkey};
    path = Path{.port = *port,
                .source = chosen,
                .destination = destination,
                .gid = *match.gid,
                .pkey = port->Has(Cap::kTechIb) ? chosen.pkey : kDefaultPkey};
    for (const GidEntry& other : port->gids) {
      if (&other == match.gid) continue;
      rejected.push_back({port->Name(), other.index,
                          source ? "not the source GID" : "not the first GID in that subnet"});
    }
  }
  if (!path) return NoPath{NoPort(destination, source), std::move(rejected)};
  path->rejected = std::move(rejected);
  if (!path->port.Has(Cap::kTechIb)) path->obstacle = RefusedOnRoce(*path, infiniband_gid);
  return *std::move(path);
}

}  // namespace portcap
