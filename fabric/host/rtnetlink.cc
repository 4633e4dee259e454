#include "portcap/fabric/host/rtnetlink.h"

#include <linux/fib_rules.h>
#include <linux/icmpv6.h>
#include <linux/if_addrlabel.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>

#include "portcap/addr/routing.h"
#include "portcap/base/errno_error.h"
#include "portcap/fabric/host/link_flags.h"
#include "portcap/fabric/topology.h"

namespace portcap::fabric::host {
namespace {

using std::uint32_t;
using std::uint8_t;

template <typename Number>
uint8_t Octet(Number number) {
  return static_cast<uint8_t>(number);
}

ByteView OctetsOf(const IpAddress& address) {
  return BytesOf(address.bytes).first(static_cast<std::size_t>(address.bits() / 8));
}

uint8_t LengthOf(const std::optional<Prefix>& prefix) { return Octet(prefix ? prefix->length : 0); }
uint8_t ShortTable(uint32_t table) {
  return table <= UINT8_MAX ? Octet(table) : Octet(RT_TABLE_COMPAT);
}

NetlinkPayload LinkInfoOf(const Host& host, const Link& link) {
  NetlinkPayload data;
  if (link.kind == "vlan")
    data.Put<std::uint16_t>(IFLA_VLAN_ID, static_cast<std::uint16_t>(LaneOf(host, &link)));
  if (const auto pkey = IpoibPkey(link); pkey && link.kind == "ipoib") {
    data.Put<std::uint16_t>(IFLA_IPOIB_PKEY, pkey->value);
  }
  if (link.vrf_table) data.Put<uint32_t>(IFLA_VRF_TABLE, *link.vrf_table);
  return NetlinkPayload().PutText(IFLA_INFO_KIND, link.kind).Put(IFLA_INFO_DATA, data);
}

NetlinkPayload Ipv6SettingsOf(const Link& link) {
  std::array<int, DEVCONF_MAX> settings{};
  settings[DEVCONF_USE_TEMPADDR] = link.prefers_temporary ? 2 : 0;
  settings[DEVCONF_USE_OIF_ADDRS_ONLY] = link.own_sources_only ? 1 : 0;
  return NetlinkPayload().Put(AF_INET6, NetlinkPayload().Put(IFLA_INET6_CONF, BytesOf(settings)));
}

NetlinkMessage LinkMessage(const Host& host, const Link& link) {
  constexpr uint32_t kQueueLength = 1000;
  // IF_OPER_*, whose header clashes with the C library's.
  constexpr int kUnknown = 0;
  constexpr int kDown = 2;
  constexpr int kUp = 6;
  const bool carrier = HasCarrier(host, link);
  const int working = IsLoopback(link) ? kUnknown : kUp;
  NetlinkPayload payload(ifinfomsg{
      .ifi_type = HardwareTypeOf(link), .ifi_index = link.index, .ifi_flags = FlagsOf(host, link)});
  payload.PutText(IFLA_IFNAME, link.name)
      .Put<uint32_t>(IFLA_TXQLEN, kQueueLength)
      .Put<uint8_t>(IFLA_OPERSTATE, Octet(carrier ? working : kDown))
      .Put<uint8_t>(IFLA_CARRIER, carrier ? 1 : 0)
      .Put<int>(IFLA_MTU, link.mtu)
      .Put<uint32_t>(IFLA_GROUP, link.group)
      .Put(IFLA_AF_SPEC, Ipv6SettingsOf(link));
  if (!link.address.bytes.empty()) {
    payload.Put(IFLA_ADDRESS, std::as_bytes(std::span(link.address.bytes)))
        .Put(IFLA_BROADCAST, std::as_bytes(std::span(link.broadcast.bytes)));
  }
  if (link.parent) payload.Put<int>(IFLA_LINK, *link.parent);
  if (link.master) payload.Put<int>(IFLA_MASTER, *link.master);
  if (!link.kind.empty()) payload.Put(IFLA_LINKINFO, LinkInfoOf(host, link));
  return {RTM_NEWLINK, payload};
}

NetlinkMessage LabelMessage(const AddressLabel& entry) {
  return {RTM_NEWADDRLABEL,
          NetlinkPayload(ifaddrlblmsg{.ifal_family = AF_INET6,
                                      .ifal_prefixlen = LengthOf(entry.prefix),
                                      .ifal_index = static_cast<uint32_t>(entry.link)})
              .Put(IFAL_ADDRESS, OctetsOf(entry.prefix.address))
              .Put<uint32_t>(IFAL_LABEL, entry.label)};
}

void PutGateway(NetlinkPayload& payload, const NextHop& hop, Family family) {
  if (!hop.gateway) return;
  if (hop.gateway->family == family) {
    payload.Put(RTA_GATEWAY, OctetsOf(*hop.gateway));
    return;
  }
  Bytes via = ToBytes(BytesOf(static_cast<sa_family_t>(hop.gateway->family)));
  std::ranges::copy(OctetsOf(*hop.gateway), std::back_inserter(via));
  payload.Put(RTA_VIA, via);
}

NetlinkPayload MultipathOf(const Route& route, unsigned flags) {
  NetlinkPayload hops;
  for (const NextHop& hop : route.hops) {
    NetlinkPayload details;
    PutGateway(details, hop, route.to.address.family);
    const auto length = static_cast<std::uint16_t>(sizeof(rtnexthop) + details.bytes().size());
    hops.Append(BytesOf(rtnexthop{length, Octet(flags), 0, hop.link})).Append(details.bytes());
  }
  return hops;
}

// Everything of a host that a dump of this type lists. Each payload starts with its family.
NetlinkAnswer ListAll(const Host& host, int type) {
  std::vector<NetlinkMessage> all;
  if (type == RTM_GETLINK) {
    for (const Link& link : host.links) all.push_back(LinkMessage(host, link));
  } else if (type == RTM_GETADDR) {
    for (const LocalAddress& local : host.ip->addresses) all.push_back(AddressMessage(host, local));
  } else if (type == RTM_GETROUTE) {
    for (const Route& route : host.ip->routes) all.push_back(RouteMessage(route));
  } else if (type == RTM_GETRULE) {
    for (const Rule& rule : host.ip->rules) all.push_back(RuleMessage(rule));
  } else if (type == RTM_GETADDRLABEL && host.ip->labels) {
    for (const AddressLabel& entry : *host.ip->labels) all.push_back(LabelMessage(entry));
  } else {
    return ErrnoError(EOPNOTSUPP, "a simulated host has no such table");
  }
  return all;
}

int FamilyIn(ByteView payload) { return Load<uint8_t>(payload); }

NetlinkAnswer Dump(const Host& host, const NetlinkQuery& query) {
  std::vector<NetlinkMessage> all = PORTCAP_TRY(ListAll(host, query.type));
  const int family = FamilyIn(query.payload);
  if (family == AF_UNSPEC || (query.type == RTM_GETLINK && family != AF_BRIDGE)) return all;
  std::erase_if(all,
                [&](const auto& message) { return FamilyIn(message.payload.bytes()) != family; });
  return all;
}

NetlinkAnswer GetLink(const Host& host, ByteView request) {
  const std::optional<std::string> name = AttributesAfter<ifinfomsg>(request).Text(IFLA_IFNAME);
  const Link* link =
      name ? FindLink(host.links, *name) : FindLink(host.links, Load<ifinfomsg>(request).ifi_index);
  if (link == nullptr) return ErrnoError(ENODEV, "the host has no such link");
  return std::vector{LinkMessage(host, *link)};
}

NetlinkAnswer GetRoute(const Host& host, ByteView request) {
  const int family = FamilyIn(request);
  if (family != AF_INET && family != AF_INET6) return ErrnoError(EOPNOTSUPP, "it is not of IP");
  const Attributes attributes = AttributesAfter<rtmsg>(request);
  const auto address_in = [&](int type) {
    return IpAddress{static_cast<Family>(family),
                     attributes.Get<decltype(IpAddress::bytes)>(type).value_or(Gid{}.bytes)};
  };
  Flow flow{.destination = address_in(RTA_DST),
            .bound_link = FindLink(host.links, attributes.Get<int>(RTA_OIF).value_or(0))};
  if (const IpAddress source = address_in(RTA_SRC); !source.IsAny()) flow.source = source;
  const Egress egress = PORTCAP_TRY(FindEgresses(host, flow).front());
  const Link* link = egress.local ? FindLink(host.links, "lo") : nullptr;
  return std::vector{
      RouteMessage({.type = egress.local ? RouteType::kLocal : RouteType::kUnicast,
                    .to = {flow.destination, flow.destination.bits()},
                    .preferred_source = egress.source,
                    .hops = {{(link != nullptr ? link : egress.link)->index, egress.gateway}}})};
}

int GroupOf(const NetlinkMessage& message) {
  const bool ipv4 = FamilyIn(message.payload.bytes()) == AF_INET;
  if (message.type == RTM_NEWLINK) return RTNLGRP_LINK;
  if (message.type == RTM_NEWADDR) return ipv4 ? RTNLGRP_IPV4_IFADDR : RTNLGRP_IPV6_IFADDR;
  return ipv4 ? RTNLGRP_IPV4_ROUTE : RTNLGRP_IPV6_ROUTE;
}

// A link that changes is announced anew, and not deleted first.
void AddLinkNotices(const Host& before, const Host& after, std::vector<NetlinkNotice>& notices) {
  for (const Link& link : after.links) {
    NetlinkMessage now = LinkMessage(after, link);
    const Link* old = FindLink(before.links, link.index);
    if (old != nullptr && LinkMessage(before, *old) == now) continue;
    if (old != nullptr && old->address != link.address) {
      now.payload.Put<uint32_t>(IFLA_EVENT, IFLA_EVENT_BONDING_FAILOVER);
    }
    notices.push_back({RTNLGRP_LINK, now});
  }
  for (const Link& link : before.links) {
    if (FindLink(after.links, link.index) != nullptr) continue;
    notices.push_back({RTNLGRP_LINK, {RTM_DELLINK, LinkMessage(before, link).payload}});
  }
}

}  // namespace

NetlinkMessage AddressMessage(const Host& host, const LocalAddress& local, uint32_t flags) {
  constexpr uint32_t kForEver = UINT32_MAX;
  const IpAddress& address = local.prefix.address;
  flags |= IFA_F_PERMANENT | (local.secondary ? IFA_F_SECONDARY : 0U) |
           (local.tentative ? IFA_F_TENTATIVE : 0U) | (local.deprecated ? IFA_F_DEPRECATED : 0U);
  NetlinkPayload payload(ifaddrmsg{Octet(address.family), LengthOf(local.prefix), Octet(flags),
                                   Octet(local.scope), static_cast<uint32_t>(local.link)});
  payload.Put(IFA_ADDRESS, OctetsOf(address))
      .Put<uint32_t>(IFA_FLAGS, flags)
      .Put<ifa_cacheinfo>(IFA_CACHEINFO,
                          {local.deprecated ? 0 : kForEver, kForEver, local.added, local.added});
  const Link* link = FindLink(host.links, local.link);
  if (address.family == Family::kInet) payload.Put(IFA_LOCAL, OctetsOf(address));
  if (address.family == Family::kInet && link != nullptr) payload.PutText(IFA_LABEL, link->name);
  return {RTM_NEWADDR, payload};
}

NetlinkMessage RouteMessage(const Route& route, unsigned flags) {
  const Family family = route.to.address.family;
  const bool of_kernel = route.table == kLocalTable || route.scope == RT_SCOPE_LINK;
  NetlinkPayload payload(rtmsg{.rtm_family = Octet(family),
                               .rtm_dst_len = LengthOf(route.to),
                               .rtm_src_len = LengthOf(route.from),
                               .rtm_table = ShortTable(route.table),
                               .rtm_protocol = Octet(of_kernel ? RTPROT_KERNEL : RTPROT_BOOT),
                               .rtm_scope = Octet(route.scope),
                               .rtm_type = Octet(route.type),
                               .rtm_flags = flags});
  payload.Put<uint32_t>(RTA_TABLE, route.table);
  if (route.to.length > 0) payload.Put(RTA_DST, OctetsOf(route.to.address));
  if (route.from) payload.Put(RTA_SRC, OctetsOf(route.from->address));
  if (route.metric != 0) payload.Put<uint32_t>(RTA_PRIORITY, route.metric);
  if (route.preferred_source) payload.Put(RTA_PREFSRC, OctetsOf(*route.preferred_source));
  if (family == Family::kInet6) {
    payload.Put<uint8_t>(RTA_PREF,
                         Octet(route.preference < 0 ? ICMPV6_ROUTER_PREF_LOW : route.preference));
  }
  if (route.hops.size() == 1) {
    PutGateway(payload.Put<int>(RTA_OIF, route.hops.front().link), route.hops.front(), family);
  } else if (!route.hops.empty()) {
    payload.Put(RTA_MULTIPATH, MultipathOf(route, flags));
  }
  return {RTM_NEWROUTE, payload};
}

NetlinkMessage RuleMessage(const Rule& rule) {
  const bool jumps = rule.action == RuleAction::kGoto;
  NetlinkPayload payload(fib_rule_hdr{.family = Octet(rule.family),
                                      .dst_len = LengthOf(rule.to),
                                      .src_len = LengthOf(rule.from),
                                      .table = jumps ? uint8_t{0} : ShortTable(rule.target),
                                      .action = Octet(rule.action),
                                      .flags = rule.inverted ? FIB_RULE_INVERT : 0U});
  payload.Put<uint32_t>(FRA_PRIORITY, rule.priority)
      .Put<uint32_t>(jumps ? FRA_GOTO : FRA_TABLE, rule.target);
  if (rule.from) payload.Put(FRA_SRC, OctetsOf(rule.from->address));
  if (rule.to) payload.Put(FRA_DST, OctetsOf(rule.to->address));
  if (rule.output_link) payload.PutText(FRA_OIFNAME, *rule.output_link);
  // A Rule does not say which other traffic, so a mark stands for it.
  if (rule.other_traffic)
    payload.Put<uint32_t>(FRA_FWMARK, 1).Put<uint32_t>(FRA_FWMASK, UINT32_MAX);
  if (rule.vrf) payload.Put<uint8_t>(FRA_L3MDEV, 1);
  if (rule.suppress_prefix_length)
    payload.Put<int>(FRA_SUPPRESS_PREFIXLEN, *rule.suppress_prefix_length);
  if (rule.suppress_group) payload.Put<uint32_t>(FRA_SUPPRESS_IFGROUP, *rule.suppress_group);
  return {RTM_NEWRULE, payload};
}

NetlinkAnswer AnswerRtnetlink(const Host& host, const NetlinkQuery& query) {
  constexpr int kKinds = 4;  // Each object has NEW, DEL, GET and SET, in that order.
  if (query.type % kKinds != RTM_GETLINK % kKinds)
    return ErrnoError(EPERM, "use `portcap sim ctl`");
  if (query.dump) return Dump(host, query);
  if (query.type == RTM_GETLINK) return GetLink(host, query.payload);
  if (query.type == RTM_GETROUTE) return GetRoute(host, query.payload);
  return ErrnoError(EOPNOTSUPP, "a simulated host has no such table");
}

std::vector<NetlinkNotice> RtnetlinkNotices(const Host& before, const Host& after) {
  std::vector<NetlinkNotice> notices;
  AddLinkNotices(before, after, notices);
  if (before.ip == after.ip) return notices;
  for (const auto& [get, remove] :
       {std::pair(RTM_GETADDR, RTM_DELADDR), std::pair(RTM_GETROUTE, RTM_DELROUTE)}) {
    const std::vector<NetlinkMessage> old = *ListAll(before, get);
    const std::vector<NetlinkMessage> now = *ListAll(after, get);
    for (const NetlinkMessage& message : old) {
      if (std::ranges::count(now, message) == 0)
        notices.push_back({GroupOf(message), {remove, message.payload}});
    }
    for (const NetlinkMessage& message : now) {
      if (std::ranges::count(old, message) == 0) notices.push_back({GroupOf(message), message});
    }
  }
  return notices;
}

}  // namespace portcap::fabric::host
