#include "portcap/addr/routing.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "portcap/addr/source_address.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

Error NoRoute(const Flow& flow, std::string_view detail, std::string remedy) {
  return {.code = ErrorCode::kNoRoute,
          .cause = fmt::format("no route to {}{}", flow.destination.ToString(), detail),
          .remedy = std::move(remedy)};
}

std::string_view IpCommand(const Flow& flow) {
  return flow.destination.family == Family::kInet ? "ip" : "ip -6";
}

bool Refuses(const Route& route) { return route.type >= RouteType::kBlackhole; }

// IPv6 takes the link of a source address as no more than a preference.
bool MustUseBoundLink(const Flow& flow) {
  return flow.bound_link != nullptr && !flow.bound_link->vrf_table &&
         (flow.destination.family == Family::kInet || flow.destination.IsLinkLocal());
}

const NextHop* HopOnBoundLink(const Route& route, const Flow& flow) {
  if (flow.bound_link == nullptr) return nullptr;
  const auto hop = std::ranges::find(route.hops, flow.bound_link->index, &NextHop::link);
  return hop == route.hops.end() ? nullptr : &*hop;
}

bool Selects(const std::optional<Prefix>& from, const Flow& flow) {
  if (!from || from->length == 0) return true;
  if (flow.source) return from->Contains(*flow.source);
  // IPv4 matches a source that is not chosen yet as 0.0.0.0.
  return flow.destination.family == Family::kInet && from->Contains(IpAddress{});
}

bool Serves(const Route& route, const Flow& flow) {
  if (!route.to.Contains(flow.destination) || !Selects(route.from, flow)) return false;
  if (Refuses(route) && flow.destination.family == Family::kInet) return true;
  if (MustUseBoundLink(flow)) return HopOnBoundLink(route, flow) != nullptr;
  return Refuses(route) || !route.hops.empty();
}

const Route* BestInTable(const Host& host, std::uint32_t table, const Flow& flow) {
  const auto rank = [&](const Route& route) {
    const bool on_bound_link =
        flow.destination.family == Family::kInet6 && HopOnBoundLink(route, flow) != nullptr;
    return std::tuple(route.to.length, route.from ? route.from->length : 0,
                      -std::int64_t{route.metric}, on_bound_link, route.preference);
  };
  const Route* best = nullptr;
  for (const Route& route : host.ip->routes) {
    if (route.table != table || !Serves(route, flow)) continue;
    if (best == nullptr || rank(route) > rank(*best)) best = &route;
  }
  return best;
}

bool Matches(const Host& host, const Rule& rule, const Flow& flow) {
  const bool matches =
      !rule.other_traffic && Selects(rule.from, flow) &&
      (!rule.to || rule.to->Contains(flow.destination)) &&
      (!rule.output_link || (flow.bound_link && rule.output_link == flow.bound_link->name)) &&
      (!rule.vrf || VrfOf(host, flow.bound_link) != nullptr);
  return matches != rule.inverted;
}

// Null if the rule leaves the decision to the next one.
const Route* LookUp(const Host& host, const Rule& rule, const Flow& flow) {
  const Link* vrf = rule.vrf ? VrfOf(host, flow.bound_link) : nullptr;
  const Route* route = BestInTable(host, vrf != nullptr ? *vrf->vrf_table : rule.target, flow);
  if (route == nullptr || route->type == RouteType::kThrow) return nullptr;
  const bool suppressible = !Refuses(*route) || flow.destination.family == Family::kInet6;
  return suppressible && route->to.length <= rule.suppress_prefix_length ? nullptr : route;
}

Result<const Route*> FindRoute(const Host& host, const Flow& flow) {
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
                     fmt::format("review the rules: {} rule show", IpCommand(flow)));
    } else if (const Route* route = LookUp(host, rule, flow)) {
      if (!Refuses(*route)) return route;
      return NoRoute(
          flow, fmt::format(": {} is marked {}", route->to.ToString(), NameOf(route->type)),
          fmt::format("review it: {} route show table {}", IpCommand(flow), route->table));
    }
  }
  return NoRoute(flow, "",
                 fmt::format("check the address, or add a route: {} route add {} dev NETDEV",
                             IpCommand(flow), flow.destination.ToString()));
}

Result<Egress> Follow(const Host& host, const Route& route, const Flow& flow) {
  if (route.type == RouteType::kBroadcast || route.type == RouteType::kMulticast) {
    return NoRoute(flow, fmt::format(": it is a {} address", NameOf(route.type)),
                   "name one host's address");
  }
  const NextHop* pinned = HopOnBoundLink(route, flow);
  const NextHop& hop = pinned != nullptr ? *pinned : route.hops.front();
  Egress egress{.link = FindLink(host.links, hop.link),
                .source = flow.source ? flow.source : route.preferred_source,
                .gateway = hop.gateway};
  if (egress.link == nullptr) {
    return NoRoute(flow, fmt::format(": its route names link {}, which is gone", hop.link),
                   "read the host again");
  }
  if (route.type != RouteType::kUnicast) {
    const Link* owner = FindOwner(host, flow.destination.WithScope(hop.link));
    if (owner != nullptr) egress.link = owner;
    if (!egress.source) egress.source = flow.destination;
  }
  if (!egress.source && flow.destination.family == Family::kInet) {
    egress.source = ChooseIpv4Source(host, *egress.link, hop.gateway, route.scope);
  } else if (!egress.source) {
    egress.source = ChooseIpv6Source(host, egress.link, flow.destination);
  }
  for (const NextHop& other : route.hops) {
    const Link* link = FindLink(host.links, other.link);
    if (pinned == nullptr && link != nullptr && other.link != hop.link) {
      egress.equal_choices.push_back(link);
    }
  }
  return egress;
}

}  // namespace

Result<Egress> FindEgress(const Host& host, Flow flow) {
  if (MustUseBoundLink(flow) && !flow.bound_link->up) {
    return NoRoute(flow, fmt::format(": {} is down", flow.bound_link->name),
                   fmt::format("run: ip link set {} up", ShellQuote(flow.bound_link->name)));
  }
  Result<const Route*> route = FindRoute(host, flow);
  if (!route && !flow.source && flow.destination.family == Family::kInet6) {
    // IPv6 picks a source anyway and looks again, which lets rules on the source match.
    flow.source = ChooseIpv6Source(host, nullptr, flow.destination);
    if (flow.source) route = FindRoute(host, flow);
  }
  if (route) return Follow(host, **route, flow);
  if (flow.destination.family == Family::kInet && MustUseBoundLink(flow) &&
      VrfOf(host, flow.bound_link) == nullptr) {
    return Egress{.link = flow.bound_link, .source = flow.source, .assumed_neighbour = true};
  }
  return route.error();
}

const Link* FindOwner(const Host& host, const IpAddress& address) {
  const LocalAddress* owner = nullptr;
  for (const LocalAddress& local : host.ip->addresses) {
    if (local.tentative || local.prefix.address != address.WithScope(0)) continue;
    if (address.scope != 0 && address.scope != local.link) continue;
    // Of several holders, IPv4 finds the latest and IPv6 the first link.
    const bool better =
        owner == nullptr ||
        (address.family == Family::kInet ? local.added >= owner->added : local.link < owner->link);
    if (better) owner = &local;
  }
  return owner == nullptr ? nullptr : FindLink(host.links, owner->link);
}

}  // namespace portcap
