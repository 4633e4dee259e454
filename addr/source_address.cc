#include "portcap/addr/source_address.h"

#include <linux/rtnetlink.h>

#include <algorithm>
#include <tuple>

namespace portcap {
namespace {

// The longest prefix comes first.
std::uint32_t DefaultLabelOf(const IpAddress& address) {
  constexpr std::pair<std::string_view, std::uint32_t> kLabels[] = {
      {"::1/128", 0},    {"::ffff:0:0/96", 4}, {"::/96", 3},
      {"2001::/32", 6},  {"2001:10::/28", 7},  {"2002::/16", 2},
      {"3ffe::/16", 12}, {"fec0::/10", 11},    {"fc00::/7", 5}};
  for (const auto& [prefix, label] : kLabels) {
    if (Prefix::Parse(prefix)->Contains(address)) return label;
  }
  return 1;
}

std::uint32_t LabelOf(const IpConfig& config, const IpAddress& address, const Link* link) {
  if (!config.labels) return DefaultLabelOf(address);
  for (const AddressLabel& entry : *config.labels) {
    const bool on_link = entry.link == 0 || (link != nullptr && entry.link == link->index);
    if (on_link && entry.prefix.Contains(address)) return entry.label;
  }
  return UINT32_MAX;
}

// Rises with the distance that an address is good for.
int ReachOf(const IpAddress& address) {
  if (address.IsLinkLocal() || address.IsLoopback()) return 0;
  return Prefix::Parse("fec0::/10")->Contains(address) ? 1 : 2;
}

}  // namespace

const Link* VrfOf(const Host& host, const Link* link) {
  if (link != nullptr && !link->vrf_table && link->master) {
    link = FindLink(host.links, *link->master);
  }
  return link != nullptr && link->vrf_table ? link : nullptr;
}

std::optional<IpAddress> ChooseIpv4Source(const Host& host, const Link& link,
                                          const std::optional<IpAddress>& gateway,
                                          int route_scope) {
  const Link* vrf = VrfOf(host, &link);
  const auto rank = [&](const LocalAddress& local) {
    const bool on_link = local.link == link.index;
    return std::tuple(on_link, on_link && gateway && local.prefix.Contains(*gateway),
                      vrf != nullptr && local.link == vrf->index, -local.link);
  };
  const LocalAddress* best = nullptr;
  for (const LocalAddress& local : host.ip->addresses) {
    if (local.prefix.address.family != Family::kInet) continue;
    if (local.secondary || local.scope > route_scope) continue;
    const bool can_lend =
        local.scope != RT_SCOPE_LINK && VrfOf(host, FindLink(host.links, local.link)) == vrf;
    if (local.link != link.index && !can_lend) continue;
    if (best == nullptr || rank(local) > rank(*best)) best = &local;
  }
  return best == nullptr ? std::nullopt : std::optional(best->prefix.address);
}

std::optional<IpAddress> ChooseIpv6Source(const Host& host, const Link* link,
                                          const IpAddress& destination) {
  const std::uint32_t label = LabelOf(*host.ip, destination, link);
  const bool own_only = link != nullptr && (destination.IsLinkLocal() || link->own_sources_only);
  const auto rank = [&](const LocalAddress& local, const Link& holder) {
    const IpAddress& address = local.prefix.address;
    const int surplus = ReachOf(address) - ReachOf(destination);
    return std::tuple(address == destination.WithScope(0), surplus >= 0, -std::abs(surplus),
                      !local.deprecated, &holder == link,
                      LabelOf(*host.ip, address, &holder) == label,
                      local.secondary == holder.prefers_temporary,
                      std::min(CommonBits(address, destination), local.prefix.length), -local.link);
  };
  std::optional<IpAddress> best;
  decltype(rank({}, {})) best_rank;
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* holder = FindLink(host.links, local.link);
    if (local.prefix.address.family != Family::kInet6 || local.tentative) continue;
    if (holder == nullptr || VrfOf(host, holder) != VrfOf(host, link)) continue;
    if (own_only && holder != link) continue;
    if (const auto candidate = rank(local, *holder); !best || candidate > best_rank) {
      best = local.prefix.address;
      best_rank = candidate;
    }
  }
  return best;
}

}  // namespace portcap
