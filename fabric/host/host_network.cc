#include "portcap/fabric/host/host_network.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_addr.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "portcap/base/blocking_io.h"
#include "portcap/capabilities/linux/read_links.h"
#include "portcap/fabric/host/rtnetlink.h"

namespace portcap::fabric::host {
namespace {

constexpr int kLoopbackIndex = 1;

bool KernelHas(Family family) {
  return static_cast<bool>(Fd(socket(static_cast<int>(family), SOCK_DGRAM | SOCK_CLOEXEC, 0)));
}

// The kernel makes the others from the addresses.
bool NeedsAdding(const Host& host, const Route& route) {
  const Link* link = route.hops.empty() ? nullptr : FindLink(host.links, route.hops.front().link);
  if (route.type == RouteType::kUnicast) return link != nullptr && link->up;
  return route.type >= RouteType::kBlackhole;
}

// Every namespace starts with rules for the local, main and default tables. No VRF is made.
bool NeedsAdding(const Rule& rule) {
  const Rule plain{.family = rule.family, .priority = rule.priority, .target = rule.target};
  return !rule.vrf &&
         (rule != plain || rule.target < RT_TABLE_DEFAULT || rule.target > RT_TABLE_LOCAL);
}

// A gateway is taken to be on its link, so the order of routes does not matter. Not every kernel
// has multipath routing, and the first way will do.
Result<void> Add(Netlink& rtnetlink, Route route) {
  route.hops.resize(route.type == RouteType::kUnicast ? 1 : 0);
  const bool via = !route.hops.empty() && route.hops.front().gateway;
  return rtnetlink.Change(RouteMessage(route, via ? RTNH_F_ONLINK : 0),
                          NLM_F_CREATE | NLM_F_APPEND);
}

}  // namespace

bool SetNetworkSysctl(const std::string& name, std::string_view value) {
  const Fd file(open(("/proc/sys/net/" + name).c_str(), O_WRONLY | O_CLOEXEC));
  return file && WriteAll(file.get(), value, name);
}

Result<void> BringUp(Netlink& rtnetlink, int index) {
  return rtnetlink.Change(
      {RTM_SETLINK,
       NetlinkPayload(ifinfomsg{.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP})});
}

void AskNeighboursOften(const std::string& link) {
  for (const char* family : {"ipv4", "ipv6"}) {
    SetNetworkSysctl(fmt::format("{}/neigh/{}/retrans_time_ms", family, link), "50");
    SetNetworkSysctl(fmt::format("{}/neigh/{}/mcast_solicit", family, link), "60");
  }
}

void QuietenNetwork() {
  SetNetworkSysctl("ipv6/conf/default/addr_gen_mode", "1");
  SetNetworkSysctl("ipv6/conf/default/accept_ra", "0");
  // A new namespace takes these from the machine.
  SetNetworkSysctl("ipv4/conf/default/rp_filter", "0");
  SetNetworkSysctl("ipv4/conf/all/rp_filter", "0");
  SetNetworkSysctl("ipv4/ping_group_range", fmt::format("{0} {0}", getegid()));
}

Result<Host> FitAmongExistingLinks(Netlink& rtnetlink, Host host) {
  constexpr int kFarAbove = 1 << 30;
  const std::vector<Link> existing = PORTCAP_TRY(ReadLiveLinks(rtnetlink));
  std::map<int, int> indexes;
  for (Link& link : host.links) {
    const Link* same = FindLink(existing, link.name);
    const int free =
        FindLink(existing, link.index) != nullptr ? link.index | kFarAbove : link.index;
    link.index = indexes[link.index] = same != nullptr ? same->index : free;
  }
  std::erase_if(host.links,
                [&](const Link& link) { return FindLink(existing, link.name) != nullptr; });
  for (LocalAddress& local : host.ip->addresses) local.link = indexes[local.link];
  for (Route& route : host.ip->routes) {
    for (NextHop& hop : route.hops) hop.link = indexes[hop.link];
  }
  return host;
}

Result<void> ConfigureNetwork(Netlink& rtnetlink, const Host& host, const OnWarning& warn) {
  PORTCAP_TRY(BringUp(rtnetlink, kLoopbackIndex));
  for (const Link& link : host.links) {
    AskNeighboursOften(link.name);
    if (link.up) PORTCAP_TRY(BringUp(rtnetlink, link.index));
  }
  const bool has_ipv6 = KernelHas(Family::kInet6);
  const auto apply = [&](Family family, const std::string& what, auto change) {
    if (family == Family::kInet6 && !has_ipv6) return;
    if (const Result<void> changed = change(); !changed) {
      warn({.cause = fmt::format("ordinary sockets on host {} lack {}: {}", *host.name, what,
                                 changed.error().cause),
            .remedy = "use a kernel that has this kind of routing, or --shared-network"});
    }
  };
  for (const LocalAddress& local : host.ip->addresses) {
    if (local.tentative) continue;
    apply(local.prefix.address.family, "the address " + local.prefix.ToString(), [&] {
      return rtnetlink.Change(AddressMessage(host, local, IFA_F_NODAD | IFA_F_NOPREFIXROUTE),
                              NLM_F_CREATE);
    });
  }
  for (const Route& route : host.ip->routes) {
    if (!NeedsAdding(host, route)) continue;
    apply(route.to.address.family, "the route to " + route.to.ToString(),
          [&] { return Add(rtnetlink, route); });
  }
  for (const Rule& rule : host.ip->rules) {
    if (!NeedsAdding(rule)) continue;
    apply(rule.family, fmt::format("rule {}", rule.priority),
          [&] { return rtnetlink.Change(RuleMessage(rule), NLM_F_CREATE); });
  }
  return {};
}

}  // namespace portcap::fabric::host
