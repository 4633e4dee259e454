#include "portcap/consumer/connect/candidates.h"

#include <fmt/core.h>

#include <algorithm>

namespace portcap {
namespace {

bool IsRoce(const Port& port) { return port.Has(Cap::kAfIb) && !port.Has(Cap::kTechIb); }

int LinkOf(const Host& host, const GidEntry& entry) {
  const Link* link = entry.netdev ? FindLink(host.links, *entry.netdev) : nullptr;
  return link != nullptr ? link->index : 0;
}

// The table says why there is no path, where the kernel would give a bare errno.
Candidate Judge(PathCache& paths, const Endpoint& peer, const std::optional<Address>& source) {
  if (peer.port == 0) {
    return {peer, source,
            Error{.code = ErrorCode::kInvalidArgument,
                  .cause = fmt::format("{} names no port to connect to", peer.ToString()),
                  .remedy = "give the number that the listener was given"}};
  }
  return {peer, source, paths.To(peer.address, source)};
}

std::vector<Candidate> ForLoopback(PathCache& paths, const Endpoint& peer,
                                   const std::optional<Address>& source) {
  std::vector<Candidate> found;
  const Host& host = paths.host();
  if (!host.ip) return found;
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress own = local.prefix.address.WithScope(local.link);
    if (own.family != FamilyOf(peer.address) || own.IsLoopback() || local.tentative) continue;
    found.push_back(Judge(paths, {own, peer.port}, source));
  }
  return found;
}

// Left to itself the kernel takes the first port in the GID's subnet, even a RoCE port, and fails.
std::vector<Candidate> ForGid(PathCache& paths, const Endpoint& peer,
                              const std::optional<Address>& source) {
  const Host& host = paths.host();
  const auto& destination = std::get<IbAddress>(peer.address);
  const IpAddress ip = IpAddress::FromGid(destination.gid);
  if (source) {
    const Address own = AsLocalIp(host, *source);
    const auto* own_ip = std::get_if<IpAddress>(&own);
    if (own_ip == nullptr) return {};
    return {Judge(paths, {ip.WithScope(own_ip->scope), peer.port}, own)};
  }
  std::vector<Candidate> found;
  for (const Port* port : InRegistrationOrder(host.table)) {
    for (const GidEntry& entry : port->gids) {
      const bool near = entry.gid.subnet_prefix() == destination.gid.subnet_prefix();
      if (port->Has(Cap::kTechIb) && near) {
        found.push_back(Judge(paths, peer, IbAddress{entry.gid, destination.pkey}));
        break;
      }
      if (!IsRoce(*port) || (ip.IsLinkLocal() && !near)) continue;
      Candidate candidate = Judge(paths, {ip.WithScope(LinkOf(host, entry)), peer.port}, {});
      if (candidate.path && IsRoce((*candidate.path)->port)) found.push_back(std::move(candidate));
      if (!ip.IsLinkLocal()) break;
    }
  }
  return found;
}

std::vector<Candidate> Expand(PathCache& paths, const Endpoint& peer,
                              const std::optional<Address>& source) {
  std::vector<Candidate> found;
  if (FamilyOf(peer.address) == Family::kIb) found = ForGid(paths, peer, source);
  if (IsLoopback(peer.address) && peer.port != 0) {
    found = ForLoopback(paths, peer, source);
    std::erase_if(found, [](const Candidate& candidate) { return !candidate.path; });
    if (!found.empty()) return found;
    return {{peer, source,
             Error{.code = ErrorCode::kNoRdmaPort,
                   .cause = fmt::format("no active RDMA port has an {} address to stand for {}",
                                        TitleOf(FamilyOf(peer.address)), ToString(peer.address)),
                   .remedy = "give an address to a netdev that `portcap ports` lists"}}};
  }
  if (found.empty()) found.push_back(Judge(paths, peer, source));
  return found;
}

}  // namespace

std::vector<Candidate> FindCandidates(PathCache& paths, std::span<const Endpoint> peers,
                                      const ConnectionOptions& options,
                                      std::string_view last_port) {
  const auto before = [&](const Candidate& a, const Candidate& b) {
    if (!a.path || !b.path) return a.path && !b.path;
    const bool a_last = (*a.path)->port.Name() == last_port;
    const bool b_last = (*b.path)->port.Name() == last_port;
    if (a_last != b_last) return b_last;
    return options.ranking && options.ranking(**a.path, **b.path);
  };
  std::vector<Candidate> all;
  for (const Endpoint& peer : peers) {
    for (Candidate& candidate : Expand(paths, peer, options.source)) {
      const auto is_same = [&](const Candidate& other) {
        return other.peer == candidate.peer && other.source == candidate.source;
      };
      if (std::ranges::any_of(all, is_same)) continue;
      const auto place = std::ranges::upper_bound(all, candidate, before);
      all.insert(place, std::move(candidate));
    }
  }
  return all;
}

Address AsLocalIp(const Host& host, const Address& address) {
  const auto* ib = std::get_if<IbAddress>(&address);
  if (ib == nullptr) return address;
  Address found = address;
  for (const Port& port : host.table.ports) {
    const auto entry = std::ranges::find(port.gids, ib->gid, &GidEntry::gid);
    if (entry == port.gids.end()) continue;
    if (port.Has(Cap::kTechIb)) return address;
    if (IsRoce(port)) found = IpAddress::FromGid(ib->gid).WithScope(LinkOf(host, *entry));
  }
  return found;
}

bool IsLoopback(const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  return ip != nullptr && ip->IsLoopback();
}

bool IsOwnAddress(const Host& host, const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  return ip != nullptr && host.ip &&
         std::ranges::any_of(host.ip->addresses, [&](const LocalAddress& local) {
           return !local.tentative && local.prefix.address == ip->WithScope(0);
         });
}

}  // namespace portcap
