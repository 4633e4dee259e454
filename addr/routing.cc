#include "portcap/addr/routing.h"

#include <fmt/core.h>

#include <algorithm>
#include <bitset>
#include <cerrno>
#include <iterator>
#include <tuple>

#include "portcap/addr/source_address.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

Error NoRoute(const Flow& flow, std::string_view detail, std::string remedy,
              int os_error = ENETUNREACH) {
  return {.code = ErrorCode::kNoRoute,
          .cause = fmt::format("no route to {}{}", flow.destination.ToString(), detail),
          .remedy = std::move(remedy),
          .os_error = os_error};
}

int ErrnoOf(RuleAction action) {
  if (action == RuleAction::kBlackhole) return EINVAL;
  return action == RuleAction::kProhibit ? EACCES : ENETUNREACH;
}

int ErrnoOf(RouteType type) {
  if (type == RouteType::kBlackhole) return EINVAL;
  return type == RouteType::kProhibit ? EACCES : EHOSTUNREACH;
}

std::string_view IpCommand(const Flow& flow) {
  return flow.destination.family == Family::kInet ? "ip" : "ip -6";
}

bool Refuses(const Route& route) { return route.type >= RouteType::kBlackhole; }

bool IsIpv4(const Flow& flow) { return flow.destination.family == Family::kInet; }

bool IsLoopback(const Link& link) { return link.index == 1 && !link.arp_type; }

// Being bound to a VRF picks its table, and none of its links.
const Link* OutputLink(const Flow& flow) {
  return flow.bound_link != nullptr && !flow.bound_link->vrf_table ? flow.bound_link : nullptr;
}

// IPv6 takes the link of a source address as no more than a preference.
bool MustUseOutputLink(const Flow& flow) {
  return OutputLink(flow) != nullptr &&
         (IsIpv4(flow) || flow.destination.IsLinkLocal() || !flow.source);
}

const NextHop* HopOnOutputLink(const Route& route, const Flow& flow) {
  if (OutputLink(flow) == nullptr) return nullptr;
  const auto hop = std::ranges::find(route.hops, flow.bound_link->index, &NextHop::link);
  return hop == route.hops.end() ? nullptr : &*hop;
}

bool Selects(const std::optional<Prefix>& from, const Flow& flow) {
  if (!from || from->length == 0) return true;
  if (flow.source) return from->Contains(*flow.source);
  // IPv4 matches a source that is not chosen yet as 0.0.0.0.
  return IsIpv4(flow) && from->Contains(IpAddress{});
}

bool Serves(const Route& route, const Flow& flow) {
  if (!Selects(route.from, flow)) return false;
  if (Refuses(route) && IsIpv4(flow)) return true;
  if (MustUseOutputLink(flow)) return HopOnOutputLink(route, flow) != nullptr;
  return Refuses(route) || !route.hops.empty();
}

// The search starts at the longest prefix, but passes over one that has routes for other sources,
// even if it also has a route for all.
int LongestPrefixSearched(const std::vector<const Route*>& covering, const Flow& flow) {
  std::bitset<129> by_source;  // By length, which tells prefixes of one address apart.
  const auto length = [](const Route* route) { return static_cast<std::size_t>(route->to.length); };
  for (const Route* route : covering) {
    if (route->from) by_source.set(length(route));
  }
  int longest = 0;
  for (const Route* route : covering) {
    if (route->from ? Selects(route->from, flow) : !by_source.test(length(route))) {
      longest = std::max(longest, route->to.length);
    }
  }
  return longest;
}

const Route* BestInTable(const Host& host, std::uint32_t table, const Flow& flow) {
  std::vector<const Route*> covering;
  for (const Route& route : host.ip->routes) {
    if (route.table == table && route.to.Contains(flow.destination)) covering.push_back(&route);
  }
  const auto rank = [&](const Route& route) {
    return std::tuple(route.to.length, route.from ? route.from->length : 0,
                      -std::int64_t{route.metric}, route.preference,
                      !IsIpv4(flow) && HopOnOutputLink(route, flow) != nullptr);
  };
  const int longest = LongestPrefixSearched(covering, flow);
  const Route* best = nullptr;
  for (const Route* route : covering) {
    if (route->to.length > longest || !Serves(*route, flow)) continue;
    if (best == nullptr || rank(*route) > rank(*best)) best = route;
  }
  return best;
}

bool Matches(const Host& host, const Rule& rule, const Flow& flow) {
  const Link* output = OutputLink(flow);
  const bool matches =
      !rule.other_traffic && Selects(rule.from, flow) &&
      (!rule.to || rule.to->Contains(flow.destination)) &&
      (!rule.output_link || (output != nullptr && rule.output_link == output->name)) &&
      (!rule.vrf || VrfOf(host, flow.bound_link) != nullptr);
  return matches != rule.inverted;
}

bool Suppresses(const Host& host, const Rule& rule, const Route& route, const Flow& flow) {
  if (Refuses(route)) return false;
  if (route.to.length <= rule.suppress_prefix_length) return true;
  // IPv4 goes by a route's first hop, whichever it will use.
  const NextHop* bound = IsIpv4(flow) ? nullptr : HopOnOutputLink(route, flow);
  const Link* link = FindLink(host.links, (bound != nullptr ? *bound : route.hops.front()).link);
  return link != nullptr && link->group == rule.suppress_group;
}

// Null if the rule leaves the decision to the next one.
const Route* LookUp(const Host& host, const Rule& rule, const Flow& flow) {
  const Link* vrf = rule.vrf ? VrfOf(host, flow.bound_link) : nullptr;
  const Route* route = BestInTable(host, vrf != nullptr ? *vrf->vrf_table : rule.target, flow);
  if (route == nullptr || route->type == RouteType::kThrow) return nullptr;
  return Suppresses(host, rule, *route, flow) ? nullptr : route;
}

Error NoMatchingRoute(const Flow& flow) {
  return NoRoute(flow, "",
                 fmt::format("check the address, or add a route: {} route add {} dev NETDEV",
                             IpCommand(flow), flow.destination.ToString()));
}

Result<const Route*> FollowRules(const Host& host, const Flow& flow) {
  const std::vector<Rule>& rules = host.ip->rules;
  std::uint32_t resume_at = 0;
  for (const Rule& rule : rules) {
    if (rule.family != flow.destination.family || rule.priority < resume_at) continue;
    if (!Matches(host, rule, flow) || rule.action == RuleAction::kNop) continue;
    if (rule.action == RuleAction::kGoto) {
      const auto is_target = [&](const Rule& other) {
        return other.family == rule.family && other.priority == rule.target;
      };
      if (std::ranges::any_of(rules, is_target)) resume_at = rule.target;
    } else if (rule.action != RuleAction::kLookup) {
      return NoRoute(flow, fmt::format(": rule {} says {}", rule.priority, NameOf(rule.action)),
                     fmt::format("review the rules: {} rule show", IpCommand(flow)),
                     ErrnoOf(rule.action));
    } else if (const Route* route = LookUp(host, rule, flow)) {
      if (!Refuses(*route)) return route;
      return NoRoute(
          flow, fmt::format(": {} is marked {}", route->to.ToString(), NameOf(route->type)),
          fmt::format("review it: {} route show table {}", IpCommand(flow), route->table),
          ErrnoOf(route->type));
    }
  }
  return NoMatchingRoute(flow);
}

Result<const Route*> FindRoute(const Host& host, const Flow& flow) {
  const Link* vrf = VrfOf(host, flow.bound_link);
  if (vrf == nullptr || !flow.destination.IsLinkLocal()) return FollowRules(host, flow);
  // In a VRF, no rule applies to a link-local destination.
  const Route* route = vrf == flow.bound_link ? nullptr : BestInTable(host, *vrf->vrf_table, flow);
  if (route == nullptr || Refuses(*route)) return NoMatchingRoute(flow);
  return route;
}

// IPv4 moves between default routes of one metric as their gateways answer or fall silent.
std::vector<const Route*> WithStandbys(const Host& host, const Route& route, const Flow& flow) {
  const auto takes_turns = [&](const Route& other) {
    return other.to == route.to && other.table == route.table && other.metric == route.metric &&
           other.scope == route.scope && other.type == RouteType::kUnicast && !other.hops.empty() &&
           other.hops.front().gateway;
  };
  std::vector<const Route*> routes{&route};
  if (!IsIpv4(flow) || OutputLink(flow) != nullptr || route.to.length > 0) return routes;
  if (route.hops.size() > 1 || !takes_turns(route)) return routes;
  for (const Route& other : host.ip->routes) {
    if (&other != &route && takes_turns(other)) routes.push_back(&other);
  }
  return routes;
}

std::optional<IpAddress> SourceFor(const Host& host, const Route& route, const NextHop& hop,
                                   const Link& link, const Flow& flow) {
  if (flow.source) return flow.source;
  if (route.preferred_source) return route.preferred_source;
  if (!IsIpv4(flow)) return ChooseIpv6Source(host, &link, flow.destination);
  if (route.type == RouteType::kLocal) return flow.destination;
  return ChooseIpv4Source(host, link, hop.gateway, route.scope);
}

std::vector<Result<Egress>> Follow(const Host& host, const Route& route, const NextHop& hop,
                                   const Flow& flow) {
  if (route.type == RouteType::kBroadcast || route.type == RouteType::kMulticast) {
    return {NoRoute(flow, fmt::format(": it is a {} address", NameOf(route.type)),
                    "name one host's address")};
  }
  const Link* link = FindLink(host.links, hop.link);
  if (link == nullptr) {
    return {NoRoute(flow, fmt::format(": its route names link {}, which is gone", hop.link),
                    "read the host again")};
  }
  const std::optional<IpAddress> source = SourceFor(host, route, hop, *link, flow);
  if (!source && !IsIpv4(flow)) {
    return {NoRoute(flow, fmt::format(": {} has no IPv6 address to send from", link->name),
                    "run: ip address add ADDRESS/PREFIX dev " + ShellQuote(link->name),
                    EADDRNOTAVAIL)};
  }
  if (route.type == RouteType::kUnicast && !IsLoopback(*link)) {
    return {Egress{link, source, hop.gateway}};
  }
  // What is for this host goes through the VRF's own device, or else through loopback, for which
  // rdma_cm puts the link that holds the address.
  const Link* vrf = flow.destination.IsLinkLocal() ? nullptr : VrfOf(host, link);
  if (vrf != nullptr) return {Egress{.link = vrf, .source = source, .local = true}};
  std::vector<Result<Egress>> egresses;
  for (const Link* owner : FindOwners(host, flow.destination.WithScope(0))) {
    const Link* holder = flow.bound_link != nullptr ? flow.bound_link : owner;
    egresses.emplace_back(Egress{.link = holder, .source = source, .local = true});
  }
  if (!egresses.empty()) return egresses;
  return {Error{.code = ErrorCode::kNoRdmaPort,
                .cause = fmt::format("{} is routed to this host, but no link holds it",
                                     flow.destination.ToString()),
                .remedy = fmt::format("review the route: {} route show table {}", IpCommand(flow),
                                      route.table),
                .os_error = ENODEV}};
}

}  // namespace

std::vector<Result<Egress>> FindEgresses(const Host& host, Flow flow) {
  const Link* bound = flow.bound_link;
  if (bound != nullptr && !bound->up && (IsIpv4(flow) || flow.destination.IsLinkLocal())) {
    return {NoRoute(flow, fmt::format(": {} is down", bound->name),
                    fmt::format("run: ip link set {} up", ShellQuote(bound->name)))};
  }
  Result<const Route*> found = FindRoute(host, flow);
  const bool tied = OutputLink(flow) != nullptr && !flow.destination.IsLinkLocal();
  if (!found && !flow.source && !IsIpv4(flow) && !tied) {
    // IPv6 picks a source anyway and looks again, which lets rules on the source match.
    flow.source = ChooseIpv6Source(host, nullptr, flow.destination);
    if (flow.source) found = FindRoute(host, flow);
  }
  if (!found && IsIpv4(flow) && bound != nullptr && VrfOf(host, bound) == nullptr) {
    return {Egress{.link = bound, .source = flow.source, .assumed_neighbour = true}};
  }
  if (!found) return {found.error()};

  std::vector<Result<Egress>> egresses;
  for (const Route* route : WithStandbys(host, **found, flow)) {
    const NextHop* pinned = HopOnOutputLink(*route, flow);
    for (const NextHop& hop : route->hops) {
      if (pinned != nullptr && &hop != pinned) continue;
      std::ranges::move(Follow(host, *route, hop, flow), std::back_inserter(egresses));
    }
  }
  return egresses;
}

std::vector<const Link*> FindOwners(const Host& host, const IpAddress& address) {
  const bool ipv4 = address.family == Family::kInet;
  std::vector<const Link*> owners;
  std::int64_t best = 0;
  for (const LocalAddress& local : host.ip->addresses) {
    if (local.tentative || local.prefix.address != address.WithScope(0)) continue;
    const Link* link = FindLink(host.links, local.link);
    if (link == nullptr || (address.scope != 0 && address.scope != local.link)) continue;
    // Of several holders, IPv4 finds the latest and IPv6 the first link.
    const std::int64_t rank = ipv4 ? std::int64_t{local.added} : -std::int64_t{local.link};
    if (owners.empty() || rank > best) {
      owners = {link};
      best = rank;
    } else if (rank == best && std::ranges::count(owners, link) == 0) {
      owners.insert(owners.begin(), link);
    }
  }
  if (!owners.empty() || !ipv4) return owners;
  // A local route makes a whole range the host's own.
  const Route* route = BestInTable(host, kLocalTable, {.destination = address});
  if (route == nullptr || route->type != RouteType::kLocal) return {};
  const Link* link = FindLink(host.links, route->hops.front().link);
  return link != nullptr ? std::vector{link} : owners;
}

}  // namespace portcap
