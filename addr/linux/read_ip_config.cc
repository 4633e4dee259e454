// Messages are parsed here, not by libnl-route, whose rules lose `not` and suppress_prefixlength.

#include "portcap/addr/linux/read_ip_config.h"

#include <linux/fib_rules.h>
#include <linux/icmpv6.h>
#include <linux/if_addr.h>
#include <linux/if_addrlabel.h>
#include <linux/nexthop.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>
#include <map>

namespace portcap {
namespace {

IpAddress ToAddress(int family, ByteView bytes) {
  return {static_cast<Family>(family), Load<decltype(IpAddress::bytes)>(bytes)};
}

std::optional<IpAddress> AddressIn(const Attributes& attributes, int type, int family) {
  const std::optional<ByteView> bytes = attributes.Find(type);
  return bytes ? std::optional(ToAddress(family, *bytes)) : std::nullopt;
}

std::optional<Prefix> PrefixIn(const Attributes& attributes, int type, int family, int length) {
  const std::optional<IpAddress> address = AddressIn(attributes, type, family);
  return address ? std::optional(Prefix{*address, length}) : std::nullopt;
}

std::optional<LocalAddress> ParseAddress(const ifaddrmsg& header, const Attributes& attributes) {
  // On a point-to-point link, IFA_ADDRESS is the peer's.
  const int own = attributes.Find(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS;
  const auto prefix = PrefixIn(attributes, own, header.ifa_family, header.ifa_prefixlen);
  if (!prefix) return std::nullopt;
  const auto has = [&](int flag) { return (header.ifa_flags & flag) != 0; };
  return LocalAddress{
      .link = static_cast<int>(header.ifa_index),
      .prefix = *prefix,
      .scope = header.ifa_scope,
      .secondary = has(IFA_F_SECONDARY),
      .tentative = has(IFA_F_TENTATIVE) && !has(IFA_F_OPTIMISTIC),
      .deprecated = has(IFA_F_DEPRECATED) || has(IFA_F_OPTIMISTIC),
      .added = attributes.Get<ifa_cacheinfo>(IFA_CACHEINFO).value_or(ifa_cacheinfo{}).cstamp};
}

std::optional<IpAddress> GatewayIn(const Attributes& attributes, int family) {
  const std::optional<ByteView> via = attributes.Find(RTA_VIA);  // A gateway of another family.
  if (!via || via->size() < sizeof(sa_family_t)) return AddressIn(attributes, RTA_GATEWAY, family);
  return ToAddress(Load<sa_family_t>(*via), via->subspan(sizeof(sa_family_t)));
}

std::vector<NextHop> ParseHops(const rtmsg& header, const Attributes& attributes) {
  std::vector<NextHop> hops;
  if (const auto link = attributes.Get<int>(RTA_OIF); link && !(header.rtm_flags & RTNH_F_DEAD)) {
    hops.push_back({*link, GatewayIn(attributes, header.rtm_family)});
  }
  ByteView rest = attributes.Find(RTA_MULTIPATH).value_or(ByteView());
  while (!rest.empty()) {
    const auto hop = Load<rtnexthop>(rest);
    if (hop.rtnh_len < sizeof hop || hop.rtnh_len > rest.size()) break;
    const Attributes details = AttributesAfter<rtnexthop>(rest.first(hop.rtnh_len));
    if ((hop.rtnh_flags & RTNH_F_DEAD) == 0) {
      hops.push_back({hop.rtnh_ifindex, GatewayIn(details, header.rtm_family)});
    }
    rest = rest.subspan(hop.rtnh_len);
  }
  return hops;
}

// With the id of its nexthop object, if it has one.
struct DumpedRoute {
  Route route;
  std::optional<std::uint32_t> nexthop;
};

std::optional<DumpedRoute> ParseRoute(const rtmsg& header, const Attributes& attributes) {
  const std::optional<RouteType> type = FromNumber<RouteType>(header.rtm_type);
  // Cached exceptions only repeat a route, and rdma_cm looks up with no ToS.
  if (!type || (header.rtm_flags & RTM_F_CLONED) != 0 || header.rtm_tos != 0) return std::nullopt;
  const int family = header.rtm_family;
  const int preference = attributes.Get<std::uint8_t>(RTA_PREF).value_or(0);
  Route route{.table = attributes.Get<std::uint32_t>(RTA_TABLE).value_or(header.rtm_table),
              .type = *type,
              .to = PrefixIn(attributes, RTA_DST, family, header.rtm_dst_len)
                        .value_or(Prefix{ToAddress(family, {})}),
              .from = PrefixIn(attributes, RTA_SRC, family, header.rtm_src_len),
              .metric = attributes.Get<std::uint32_t>(RTA_PRIORITY).value_or(0),
              .preference = preference == ICMPV6_ROUTER_PREF_LOW ? -1 : preference,
              .scope = header.rtm_scope,
              .preferred_source = AddressIn(attributes, RTA_PREFSRC, family),
              .hops = ParseHops(header, attributes)};
  return DumpedRoute{std::move(route), attributes.Get<std::uint32_t>(RTA_NH_ID)};
}

bool SelectsOtherTraffic(const fib_rule_hdr& header, const Attributes& attributes) {
  // FRA_DSCP and FRA_FLOWLABEL are newer than the oldest headers that we build with.
  constexpr int kDscp = 25;
  constexpr int kFlowLabel = 26;
  const auto value = [&](int type) { return attributes.Get<std::uint64_t>(type).value_or(0); };
  const auto users = attributes.Get<fib_rule_uid_range>(FRA_UID_RANGE);
  return header.tos != 0 || value(kDscp) != 0 || value(kFlowLabel) != 0 ||
         (value(FRA_FWMARK) & value(FRA_FWMASK)) != 0 || value(FRA_TUN_ID) != 0 ||
         value(FRA_IP_PROTO) != 0 || value(FRA_SPORT_RANGE) != 0 || value(FRA_DPORT_RANGE) != 0 ||
         (users && users->start != 0) || attributes.Text(FRA_IIFNAME).value_or("lo") != "lo";
}

std::optional<Rule> ParseRule(const fib_rule_hdr& header, const Attributes& attributes) {
  const RuleAction action = FromNumber<RuleAction>(header.action).value_or(RuleAction::kBlackhole);
  const int target = action == RuleAction::kGoto ? FRA_GOTO : FRA_TABLE;
  const int suppress = attributes.Get<int>(FRA_SUPPRESS_PREFIXLEN).value_or(-1);
  return Rule{.family = static_cast<Family>(header.family),
              .priority = attributes.Get<std::uint32_t>(FRA_PRIORITY).value_or(0),
              .from = PrefixIn(attributes, FRA_SRC, header.family, header.src_len),
              .to = PrefixIn(attributes, FRA_DST, header.family, header.dst_len),
              .output_link = attributes.Text(FRA_OIFNAME),
              .other_traffic = SelectsOtherTraffic(header, attributes),
              .vrf = attributes.Get<std::uint8_t>(FRA_L3MDEV).value_or(0) != 0,
              .inverted = (header.flags & FIB_RULE_INVERT) != 0,
              .action = action,
              .target = attributes.Get<std::uint32_t>(target).value_or(header.table),
              .suppress_prefix_length = suppress < 0 ? std::nullopt : std::optional(suppress),
              .suppress_group = attributes.Get<std::uint32_t>(FRA_SUPPRESS_IFGROUP)};
}

std::optional<AddressLabel> ParseLabel(const ifaddrlblmsg& header, const Attributes& attributes) {
  const auto prefix = PrefixIn(attributes, IFAL_ADDRESS, AF_INET6, header.ifal_prefixlen);
  const auto label = attributes.Get<std::uint32_t>(IFAL_LABEL);
  if (!prefix || !label) return std::nullopt;
  return AddressLabel{*prefix, static_cast<int>(header.ifal_index), *label};
}

// Keeps IP's families. A request of zeros asks for all. Each of the headers starts with the family.
template <typename T, typename Header>
Result<std::vector<T>> Dump(Netlink& rtnetlink, int type,
                            std::optional<T> (*parse)(const Header&, const Attributes&),
                            const Header& request = {}) {
  std::vector<T> items;
  for (const Bytes& message :
       PORTCAP_TRY(rtnetlink.Ask({.type = type, .dump = true, .header = BytesOf(request)}))) {
    const auto family = Load<std::uint8_t>(message);
    if (family != AF_INET && family != AF_INET6) continue;
    if (auto item = parse(Load<Header>(message), AttributesAfter<Header>(message))) {
      items.push_back(*std::move(item));
    }
  }
  return items;
}

// The hops of each nexthop object and group, by id.
Result<std::map<std::uint32_t, std::vector<NextHop>>> ReadNexthops(Netlink& rtnetlink) {
  const nhmsg all{};
  const std::vector<Bytes> messages =
      PORTCAP_TRY(rtnetlink.Ask({.type = RTM_GETNEXTHOP, .dump = true, .header = BytesOf(all)}));
  std::map<std::uint32_t, std::vector<NextHop>> hops;
  std::map<std::uint32_t, ByteView> groups;
  for (const Bytes& message : messages) {
    const Attributes attributes = AttributesAfter<nhmsg>(message);
    const std::uint32_t id = attributes.Get<std::uint32_t>(NHA_ID).value_or(0);
    if (const std::optional<ByteView> members = attributes.Find(NHA_GROUP)) groups[id] = *members;
    if (const std::optional<int> link = attributes.Get<int>(NHA_OIF)) {
      hops[id] = {{*link, AddressIn(attributes, NHA_GATEWAY, Load<nhmsg>(message).nh_family)}};
    }
  }
  for (auto [id, members] : groups) {
    for (; members.size() >= sizeof(nexthop_grp); members = members.subspan(sizeof(nexthop_grp))) {
      const std::vector<NextHop>& member = hops[Load<nexthop_grp>(members).id];
      if (!member.empty()) hops[id].push_back(member.front());
    }
  }
  return hops;
}

// With nexthop_compat_mode=0, a route names its nexthop object and does not repeat the hops.
Result<std::vector<Route>> ReadRoutes(Netlink& rtnetlink) {
  std::vector<DumpedRoute> dumped = PORTCAP_TRY(Dump(rtnetlink, RTM_GETROUTE, ParseRoute));
  std::optional<std::map<std::uint32_t, std::vector<NextHop>>> nexthops;
  std::vector<Route> routes;
  routes.reserve(dumped.size());
  for (auto& [route, id] : dumped) {
    if (id && route.hops.empty()) {
      if (!nexthops) nexthops = PORTCAP_TRY(ReadNexthops(rtnetlink));
      route.hops = (*nexthops)[*id];
    }
    routes.push_back(std::move(route));
  }
  return routes;
}

bool HasChoiceOfIpv6Source(const IpConfig& config) {
  const auto is_candidate = [](const LocalAddress& local) {
    return local.prefix.address.family == Family::kInet6 && local.scope < RT_SCOPE_LINK;
  };
  return std::ranges::count_if(config.addresses, is_candidate) > 1;
}

// A kernel without policy routing lists no rules, and looks in these two tables.
void AddImpliedRules(std::vector<Rule>& rules) {
  for (const Family family : {Family::kInet, Family::kInet6}) {
    if (std::ranges::count(rules, family, &Rule::family) > 0) continue;
    rules.push_back({.family = family, .priority = 0, .target = kLocalTable});
    rules.push_back({.family = family, .priority = 32766, .target = kMainTable});
  }
}

}  // namespace

Result<IpConfig> ReadIpConfig(Netlink& rtnetlink) {
  IpConfig config;
  config.addresses = PORTCAP_TRY(Dump(rtnetlink, RTM_GETADDR, ParseAddress));
  config.routes = PORTCAP_TRY(ReadRoutes(rtnetlink));
  const Result<std::vector<Rule>> rules = Dump(rtnetlink, RTM_GETRULE, ParseRule);
  if (!rules && rules.error().os_error == EAGAIN) return rules.error();
  config.rules = rules.value_or({});
  AddImpliedRules(config.rules);
  if (HasChoiceOfIpv6Source(config)) {
    const auto labels =
        Dump(rtnetlink, RTM_GETADDRLABEL, ParseLabel, ifaddrlblmsg{.ifal_family = AF_INET6});
    if (!labels && labels.error().os_error == EAGAIN) return labels.error();
    if (labels) config.labels = *labels;  // A sandbox may have none to list.
  }
  return config;
}

}  // namespace portcap
