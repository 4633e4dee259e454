#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/match_port.h"
#include "portcap/addr/resolve_family.h"
#include "portcap/addr/routing.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

// The addresses on a port's netdevs that a peer could be given.
std::vector<Prefix> AddressesOf(const Host& host, const Port& port) {
  std::vector<Prefix> prefixes;
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* link = FindLink(host.links, local.link);
    const IpAddress& address = local.prefix.address;
    if (link == nullptr || address.IsLinkLocal() || address.IsLoopback()) continue;
    if (std::ranges::count(port.netdevs, link->name) > 0) prefixes.push_back(local.prefix);
  }
  return prefixes;
}

// Points at the ports that could have been meant.
std::string SuggestPorts(const Host& host, const IpAddress& destination) {
  constexpr std::size_t kMostHints = 4;
  std::vector<std::string> served;
  std::optional<std::string> unconfigured;
  for (const Port& port : host.table.ports) {
    if (!HasConnectionManager(port)) continue;
    const std::vector<Prefix> prefixes = AddressesOf(host, port);
    for (const Prefix& prefix : prefixes) {
      if (prefix.Contains(destination)) {
        return fmt::format("{} is in its subnet; use {} as the source", port.Name(),
                           prefix.address.ToString());
      }
    }
    if (!prefixes.empty() && served.size() < kMostHints) {
      served.push_back(fmt::format("{} is {}", port.Name(), prefixes.front().ToString()));
    } else if (prefixes.empty() && IsActive(port) && !unconfigured) {
      unconfigured =
          port.netdev
              ? fmt::format(
                    "{} is active, but {} has no address: ip address add ADDRESS/PREFIX dev {}",
                    port.Name(), *port.netdev, ShellQuote(*port.netdev))
              : fmt::format("{} is active, but has no netdev here: {}", port.Name(),
                            port.Has(Cap::kIpoib) ? "modprobe ib_ipoib"
                                                  : "add a macvlan or a VF to this namespace");
    }
  }
  if (served.empty()) {
    return unconfigured.value_or(
        "add an RDMA port; a software one is: rdma link add rxe0 type rxe netdev NETDEV");
  }
  return fmt::format("use an address on an RDMA network ({}){}", Join(served, ", "),
                     unconfigured ? "; " + *unconfigured : "");
}

// The link that an id is tied to before its route is looked up, or null.
Result<const Link*> Bind(const Host& host, const IpAddress& destination,
                         const std::optional<IpAddress>& source) {
  const IpAddress& anchor = source.value_or(destination);
  if (anchor.IsLinkLocal() && anchor.scope == 0) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} is link-local, but names no link", anchor.ToString()),
                 .remedy = fmt::format("write it as {}%NETDEV", anchor.ToString())};
  }
  const Link* link = source ? FindOwner(host, *source) : FindLink(host.links, destination.scope);
  if (link != nullptr || (!source && destination.scope == 0)) return link;
  return Error{.code = ErrorCode::kAddressNotLocal,
               .cause = source ? source->ToString() + " is not an address of this host"
                               : fmt::format("there is no link {}", destination.scope),
               .remedy = "choose one that `ip address` lists"};
}

NoPath RejectAll(const Host& host, Error error, const std::string& reason) {
  NoPath failure{std::move(error)};
  for (const Port& port : host.table.ports) failure.rejected.push_back({port.Name(), {}, reason});
  return failure;
}

Error NoGid(const Host& host, const Port& port, const Link& link, const IpAddress& source,
            const std::string& reason) {
  Error error{.code = ErrorCode::kNoGid,
              .cause = fmt::format("the route leaves by {}, over {}, but {}", link.name,
                                   port.Name(), reason)};
  if (FindOwner(host, source.WithScope(link.index)) != &link ||
      (source.IsLinkLocal() && port.Has(Cap::kEthAh))) {
    error.remedy =
        fmt::format("give {} an {} address of its own: ip address add ADDRESS/PREFIX dev {}",
                    link.name, TitleOf(source.family), ShellQuote(link.name));
  } else if (port.Has(Cap::kIwCm)) {
    error.remedy = fmt::format("put the address on {}, or on a VLAN of it",
                               port.netdev.value_or("the port's own netdev"));
  } else {
    error.remedy =
        fmt::format("check that the link is up and the GID table has room: portcap ports {} -v",
                    ShellQuote(port.Name()));
  }
  return error;
}

// The first port that matches wins, whatever its state.
Result<Path, NoPath> ChoosePort(const Host& host, const Link& link, const IpAddress& source,
                                const IpAddress& destination) {
  std::optional<Path> path;
  std::optional<Error> near_miss;
  std::vector<Rejection> rejected;
  for (const Port* port : InRegistrationOrder(host.table)) {
    const PortMatch match = MatchPort(host, *port, link, source);
    if (match.gid != nullptr && !path) {
      path = Path{.port = *port,
                  .netdev = link.name,
                  .source = source.WithScope(link.index),
                  .destination = destination,
                  .gid = *match.gid};
    } else {
      rejected.push_back({port->Name(), {}, match.gid ? LostTo(path->port) : match.reason});
      if (match.gid != nullptr) continue;
      if (match.carries_link && !near_miss)
        near_miss = NoGid(host, *port, link, source, match.reason);
    }
    rejected.insert(rejected.end(), match.other_gids.begin(), match.other_gids.end());
  }
  if (path) {
    path->rejected = std::move(rejected);
    return *std::move(path);
  }
  return NoPath{
      near_miss.value_or(Error{.code = ErrorCode::kNoRdmaPort,
                               .cause = fmt::format("{} is routed over {}, which has no RDMA port",
                                                    destination.ToString(), link.name),
                               .remedy = SuggestPorts(host, destination)}),
      std::move(rejected)};
}

void AddWarnings(const Host& host, const Egress& egress, Path& path) {
  const auto& destination = std::get<IpAddress>(path.destination);
  std::vector<std::string>& warnings = path.warnings;
  if (egress.assumed_neighbour) {
    warnings.push_back(fmt::format("no route to {} leaves by {}, so it is tried as a neighbour; {}",
                                   destination.ToString(), egress.link->name,
                                   SuggestPorts(host, destination)));
  }
  if (egress.link->name != path.netdev) {
    warnings.push_back(fmt::format("the source is on {}, but the route leaves by {}", *path.netdev,
                                   egress.link->name));
  }
  for (const Link* other : egress.equal_choices) {
    warnings.push_back(fmt::format(
        "the route is multipath, and the kernel's hash may pick {}; give a source to fix the port",
        other->name));
  }
  if (egress.gateway && path.gid->type == GidType::kRoceV1) {
    warnings.emplace_back("RoCE v1 cannot cross the router " + egress.gateway->ToString());
  }
  if (egress.gateway && path.port.Has(Cap::kIpoib)) {
    warnings.emplace_back("through a gateway on IPoIB, rdma_cm needs ibacm to find the peer's GID");
  }
}

}  // namespace

Result<Path, NoPath> ResolveIp(const Host& host, const IpAddress& destination,
                               const std::optional<IpAddress>& source) {
  if (!host.ip) {
    return Error{.code = ErrorCode::kNoRoute,
                 .cause = "the host's addresses and routes are unknown, as in any sysroot",
                 .remedy = "run `portcap snapshot` on the host itself, and use that file"};
  }
  if (destination.IsAny() || destination.IsLoopback() || destination.IsMulticast()) {
    return RejectAll(
        host,
        {.code = ErrorCode::kNoRdmaPort,
         .cause = fmt::format("rdma_cm cannot connect to {}, a {} address", destination.ToString(),
                              destination.IsAny()        ? "wildcard"
                              : destination.IsLoopback() ? "loopback"
                                                         : "multicast"),
         .remedy = SuggestPorts(host, destination)},
        "the address belongs to no port");
  }
  // To rdma_cm, binding to loopback is binding to nothing.
  const bool unbound = !source || source->IsAny() || source->IsLoopback();
  Flow flow{.destination = destination, .source = unbound ? std::nullopt : source};
  flow.bound_link = PORTCAP_TRY(Bind(host, destination, flow.source));

  const Result<Egress> egress = FindEgress(host, flow);
  if (!egress) return RejectAll(host, egress.error(), "there is no route");
  const Link& link = unbound ? *egress->link : *flow.bound_link;
  const IpAddress chosen = egress->source.value_or(IpAddress{.family = destination.family});
  Path path = PORTCAP_TRY(ChoosePort(host, link, chosen.WithScope(0), destination));
  path.gateway = egress->gateway;
  if (path.port.Has(Cap::kTechIb)) {
    path.pkey = IpoibPkey(link);
  } else if (path.port.Has(Cap::kIbCm)) {
    path.pkey = kDefaultPkey;
  }
  AddWarnings(host, *egress, path);
  return path;
}

}  // namespace portcap
