#include "portcap/consumer/messaging/rail_plan.h"

#include <algorithm>
#include <map>

#include "portcap/addr/link_addresses.h"
#include "portcap/addr/resolve.h"

namespace portcap::messaging {
namespace {

ListenAddress::Transport TransportOf(const Port& port) {
  using enum ListenAddress::Transport;
  if (port.Has(Cap::kIwCm)) return kIwarp;
  return port.Has(Cap::kTechIb) ? kInfiniBand : kRoce;
}

// A wildcard or a loopback address stands for all of the host's.
bool Serves(const Endpoint& local, const IpAddress& address) {
  const auto* ip = std::get_if<IpAddress>(&local.address);
  return ip != nullptr && ip->family == address.family &&
         (ip->IsAny() || ip->IsLoopback() || *ip == address);
}

std::optional<Path> PathBetween(const Host& host, const Port& port, const IpAddress& source,
                                const ListenAddress& peer) {
  if (source.family != peer.address.family || TransportOf(port) != peer.transport)
    return std::nullopt;
  Result<Path, NoPath> path = Resolve(host, peer.address, source);
  if (!path || path->obstacle || path->port.Name() != port.Name()) return std::nullopt;
  return *std::move(path);
}

void SpreadOverPorts(std::vector<PortPair>& pairs) {
  std::map<std::string, int> uses;
  std::map<std::uint32_t, int> peer_uses;
  const auto load = [&](const PortPair& pair) {
    return uses[pair.port] + peer_uses[pair.peer_port];
  };
  for (auto next = pairs.begin(); next != pairs.end(); ++next) {
    const auto least = std::ranges::min_element(next, pairs.end(), {}, load);
    std::rotate(next, least, std::next(least));
    ++uses[next->port];
    ++peer_uses[next->peer_port];
  }
}

}  // namespace

std::vector<ListenAddress> ListenAddressesOf(const Host& host, std::span<const Endpoint> locals) {
  std::vector<ListenAddress> firsts;
  std::vector<ListenAddress> others;
  for (const Port& port : host.table.ports) {
    if (!HasConnectionManager(port)) continue;
    const std::size_t before = firsts.size();
    for (const auto& [link, prefix, tentative] : AddressesOf(host, port)) {
      const IpAddress& address = prefix.address;
      const auto local =
          std::ranges::find_if(locals, [&](const Endpoint& each) { return Serves(each, address); });
      if (tentative || local == locals.end()) continue;
      (firsts.size() == before ? firsts : others)
          .push_back({.address = address,
                      .port_number = local->port,
                      .port_id = static_cast<std::uint32_t>(std::hash<std::string>{}(port.Name())),
                      .transport = TransportOf(port),
                      .active = IsActive(port) && link->up && link->carrier != false});
    }
  }
  firsts.insert(firsts.end(), others.begin(), others.end());
  firsts.resize(std::min(firsts.size(), kMaxAddresses));
  return firsts;
}

std::vector<PortPair> PlanRails(const Host& host, std::span<const ListenAddress> peer) {
  std::vector<PortPair> pairs;
  for (const Port& port : host.table.ports) {
    if (!HasConnectionManager(port)) continue;
    std::map<std::uint32_t, PortPair> by_peer_port;
    std::map<std::uint32_t, std::ptrdiff_t> direct_routes;
    for (const auto& [link, prefix, tentative] : AddressesOf(host, port)) {
      for (const ListenAddress& remote : peer) {
        const std::optional<Path> path = PathBetween(host, port, prefix.address, remote);
        // With a source, Linux tries an address that has no route as a neighbour.
        if (!path ||
            (!path->gateway && !prefix.Contains(remote.address) && !path->warnings.empty()))
          continue;
        PortPair& pair = by_peer_port[remote.port_id];
        pair.peer_is_active = pair.peer_is_active || remote.active;
        const auto place = path->gateway ? pair.routes.end()
                                         : pair.routes.begin() + direct_routes[remote.port_id]++;
        pair.routes.insert(place, {prefix.address, {remote.address, remote.port_number}});
      }
    }
    for (auto& [peer_port, pair] : by_peer_port) {
      pair.port = port.Name();
      pair.peer_port = peer_port;
      pairs.push_back(std::move(pair));
    }
  }
  SpreadOverPorts(pairs);
  return pairs;
}

}  // namespace portcap::messaging
