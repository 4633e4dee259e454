#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/addr/link_addresses.h"
#include "portcap/addr/match_port.h"
#include "portcap/addr/resolve_family.h"
#include "portcap/addr/routing.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

constexpr char kNoRouteReason[] = "there is no route";

// Points at the ports that could have been meant.
std::string SuggestPorts(const Host& host, const IpAddress& destination) {
  constexpr std::size_t kMaxHints = 4;
  std::vector<std::string> served;
  std::optional<std::string> unconfigured;
  for (const Port& port : host.table.ports) {
    if (!HasConnectionManager(port)) continue;
    const std::vector<LinkAddress> addresses = AddressesOf(host, port);
    for (const auto& [link, prefix, tentative] : addresses) {
      if (prefix.Contains(destination)) {
        return fmt::format("{} is in its subnet; use {} as the source", port.Name(),
                           prefix.address.ToString());
      }
    }
    if (!addresses.empty() && served.size() < kMaxHints) {
      served.push_back(fmt::format("{} is {}", port.Name(), addresses.front().prefix.ToString()));
    } else if (addresses.empty() && IsActive(port) && !unconfigured) {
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

// The links that an id may be tied to before its route is looked up. One null if it is not tied.
Result<std::vector<const Link*>> Bind(const Host& host, const IpAddress& destination,
                                      const std::optional<IpAddress>& source) {
  const IpAddress& anchor = source ? *source : destination;
  if (anchor.IsLinkLocal() && anchor.scope == 0) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} is link-local, but names no link", anchor.ToString()),
                 .remedy = fmt::format("write it as {}%NETDEV", anchor.ToString())};
  }
  if (source) {
    if (std::vector<const Link*> owners = FindOwners(host, *source); !owners.empty()) return owners;
  } else if (destination.scope == 0) {
    return std::vector<const Link*>{nullptr};
  } else if (const Link* link = FindLink(host.links, destination.scope)) {
    return std::vector{link};
  }
  return Error{.code = ErrorCode::kAddressNotLocal,
               .cause = source ? source->ToString() + " is not an address of this host"
                               : fmt::format("there is no link {}", destination.scope),
               .remedy = "choose one that `ip address` lists"};
}

// Empty for an address that one port can hold.
std::string_view SpecialKindOf(const IpAddress& address) {
  if (address.IsAny()) return "wildcard";
  if (address.IsLoopback()) return "loopback";
  if (address.IsMulticast()) return "multicast";
  return address == IpAddress{Family::kInet, {255, 255, 255, 255}} ? "broadcast" : "";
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
  const bool own_address = std::ranges::any_of(host.ip->addresses, [&](const LocalAddress& local) {
    return local.link == link.index && local.prefix.address == source;
  });
  if (!own_address) {
    error.remedy =
        fmt::format("give {} an {} address of its own: ip address add ADDRESS/PREFIX dev {}",
                    link.name, TitleOf(source.family), ShellQuote(link.name));
  } else if (port.Has(Cap::kIwCm) && port.netdev == link.name) {
    error.remedy = "restore the MAC address, or remove the device and add it again";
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
                                const Flow& flow) {
  const IpAddress& destination = flow.destination;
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
      if (match.carries_link && !near_miss) {
        near_miss = NoGid(host, *port, link, source, match.reason);
      }
    }
    rejected.insert(rejected.end(), match.other_gids.begin(), match.other_gids.end());
  }
  if (path) {
    path->rejected = std::move(rejected);
    if (path->port.Has(Cap::kIbCm)) {
      path->pkey = path->port.Has(Cap::kTechIb) ? IpoibPkey(link) : kDefaultPkey;
    }
    return *std::move(path);
  }
  const std::string subject = flow.source ? fmt::format("the source {} is on", source.ToString())
                                          : destination.ToString() + " is routed over";
  return NoPath{near_miss.value_or(
                    Error{.code = ErrorCode::kNoRdmaPort,
                          .cause = fmt::format("{} {}, which has no RDMA port", subject, link.name),
                          .remedy = SuggestPorts(host, destination)}),
                std::move(rejected)};
}

// Adds where the packets go, and what is doubtful about it.
void AddRoute(const Host& host, const Egress& egress, Path& path) {
  const auto& destination = std::get<IpAddress>(path.destination);
  std::vector<std::string>& warnings = path.warnings;
  path.gateway = egress.gateway;
  if (egress.assumed_neighbour) {
    warnings.push_back(fmt::format("no route to {} leaves by {}, so it is tried as a neighbour; {}",
                                   destination.ToString(), egress.link->name,
                                   SuggestPorts(host, destination)));
  }
  if (egress.link->name != path.netdev && !egress.link->vrf_table) {
    warnings.push_back(fmt::format("the source is on {}, but the route leaves by {}", *path.netdev,
                                   egress.link->name));
  }
  if (egress.gateway && path.gid->type == GidType::kRoceV1) {
    warnings.emplace_back("RoCE v1 cannot cross the router " + egress.gateway->ToString());
  }
  if (egress.gateway && path.port.Has(Cap::kIpoib)) {
    warnings.emplace_back("through a gateway on IPoIB, rdma_cm needs ibacm to find the peer's GID");
  }
}

// Without a source, the route picks the port.
Result<Path, NoPath> ResolveByRoute(const Host& host, const Flow& flow,
                                    const Result<Egress>& egress) {
  if (!egress) return RejectAll(host, egress.error(), kNoRouteReason);
  const IpAddress source = egress->source.value_or(IpAddress{.family = flow.destination.family});
  Path path = PORTCAP_TRY(ChoosePort(host, *egress->link, source, flow));
  // The connection is routed once more, now with its source, which rules may send another way.
  const Result<Egress> sent = FindEgresses(host, {flow.destination, source, egress->link}).front();
  AddRoute(host, sent ? *sent : *egress, path);
  if (!sent) {
    path.warnings.push_back(
        fmt::format("with {} as its source, there is {}", source.ToString(), sent.error().cause));
  }
  return path;
}

// With one, the port is picked first, and the route has only to exist.
Result<Path, NoPath> ResolveBySource(const Host& host, const Flow& flow,
                                     const Result<Egress>& egress) {
  Path path = PORTCAP_TRY(ChoosePort(host, *flow.bound_link, flow.source->WithScope(0), flow));
  if (!egress) return RejectAll(host, egress.error(), kNoRouteReason);
  AddRoute(host, *egress, path);
  return path;
}

std::string Summarize(const Result<Path, NoPath>& outcome) {
  if (!outcome) return "fail: " + outcome.error().cause;
  return fmt::format("pick {}, from {} on {}", outcome->port.Name(), ToString(outcome->source),
                     *outcome->netdev);
}

}  // namespace

std::vector<Result<Path, NoPath>> PossibleIpPaths(const Host& host, const IpAddress& destination,
                                                  const std::optional<IpAddress>& source) {
  if (!host.ip) {
    return {Error{.code = ErrorCode::kNoRoute,
                  .cause = "the host's addresses and routes are unknown, as in any sysroot",
                  .remedy = "run `portcap snapshot` on the host itself, and use that file"}};
  }
  Flow flow{.destination = destination,
            .source = source && !source->IsAny() ? source : std::nullopt};
  for (const auto& [way, address] :
       {std::pair("to", destination), std::pair("from", flow.source.value_or(destination))}) {
    if (SpecialKindOf(address).empty()) continue;
    return {RejectAll(host,
                      {.code = ErrorCode::kNoRdmaPort,
                       .cause = fmt::format("rdma_cm cannot connect {} {}, a {} address", way,
                                            address.ToString(), SpecialKindOf(address)),
                       .remedy = SuggestPorts(host, destination)},
                      "the address belongs to no port")};
  }
  const Result<std::vector<const Link*>> bindings = Bind(host, destination, flow.source);
  if (!bindings) return {bindings.error()};

  std::vector<Result<Path, NoPath>> outcomes;
  for (const Link* link : *bindings) {
    flow.bound_link = link;
    for (const Result<Egress>& egress : FindEgresses(host, flow)) {
      outcomes.push_back(flow.source ? ResolveBySource(host, flow, egress)
                                     : ResolveByRoute(host, flow, egress));
    }
  }
  return outcomes;
}

Result<Path, NoPath> ResolveIp(const Host& host, const IpAddress& destination,
                               const std::optional<IpAddress>& source) {
  const std::vector<Result<Path, NoPath>> outcomes = PossibleIpPaths(host, destination, source);
  const auto chosen = std::ranges::find_if(
      outcomes, [](const Result<Path, NoPath>& outcome) { return static_cast<bool>(outcome); });
  if (chosen == outcomes.end()) return outcomes.front();

  Path path = **chosen;
  std::set<std::string> named{Summarize(*chosen)};
  for (const Result<Path, NoPath>& other : outcomes) {
    if (!named.insert(Summarize(other)).second) continue;
    path.warnings.push_back(fmt::format("{}, and the kernel may instead {}",
                                        source && !source->IsAny() ? "several links hold the source"
                                        : FindOwners(host, destination).empty()
                                            ? "the route is multipath"
                                            : "several links hold the address",
                                        Summarize(other)));
  }
  return path;
}

}  // namespace portcap
