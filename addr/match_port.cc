#include "portcap/addr/match_port.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/bytes.h"

namespace portcap {
namespace {

PortMatch Elsewhere(const Port& port, const Link& link) {
  if (!port.netdev) return {.reason = "it has no netdev in this network namespace"};
  return {.reason =
              fmt::format("it is on {}, and the route leaves by {}", *port.netdev, link.name)};
}

// The GID is in the interface's hardware address, whatever the IP address.
PortMatch MatchIpoib(const Port& port, const Link& link) {
  const std::optional<Gid> gid = IpoibGid(link);
  const auto entry = std::ranges::find(port.gids, gid, &GidEntry::gid);
  if (entry == port.gids.end()) {
    if (!port.HasNetdev(link.name)) return Elsewhere(port, link);
    return {.reason = fmt::format("the GID of {} is not its own at present", link.name)};
  }
  PortMatch match{.gid = &*entry, .carries_link = true};
  for (const GidEntry& other : port.gids) {
    if (&other == match.gid) continue;
    match.other_gids.push_back(
        {port.Name(), other.index, fmt::format("not the GID in the address of {}", link.name)});
  }
  return match;
}

const Link* BeneathVlans(const Host& host, const Link* link) {
  for (std::size_t depth = 0; depth < host.links.size(); ++depth) {
    if (link == nullptr || link->kind != "vlan" || !link->parent) break;
    link = FindLink(host.links, *link->parent);
  }
  return link;
}

// The one GID is a MAC address. Newer kernels tie it to a netdev and compare that, a VLAN counting
// as its real device. Older ones, such as 6.1, take any link with that MAC address.
bool ServesIwarp(const Host& host, const Port& port, const GidEntry& entry, const Link& link) {
  if (!entry.netdev && link.address.bytes.size() == 6) {
    return entry.gid == Load<Gid>(std::as_bytes(std::span(link.address.bytes)));
  }
  const Link* own = port.netdev ? FindLink(host.links, *port.netdev) : nullptr;
  return own != nullptr &&
         (own == &link || BeneathVlans(host, &link) == own || BeneathVlans(host, own) == &link);
}

PortMatch MatchIwarp(const Host& host, const Port& port, const Link& link) {
  if (!port.gids.empty() && ServesIwarp(host, port, port.gids.front(), link)) {
    return {.gid = &port.gids.front(), .carries_link = true};
  }
  if (!port.HasNetdev(link.name)) return Elsewhere(port, link);
  if (port.gids.empty()) return {.reason = "it has no GID", .carries_link = true};
  if (!port.gids.front().netdev) {
    return {.reason = fmt::format("this kernel matches iWARP by MAC address, and {} does not have "
                                  "the one that the device was made with",
                                  link.name),
            .carries_link = true};
  }
  return {.reason = fmt::format("iWARP serves only {} and its VLANs, not {}",
                                port.netdev.value_or("its own netdev"), link.name),
          .carries_link = true};
}

std::string_view VersionOf(std::optional<GidType> type) {
  if (type == GidType::kRoceV1) return "RoCE v1";
  return type == GidType::kRoceV2 ? "RoCE v2" : "an unknown version";
}

// Empty for the GID that rdma_cm takes.
std::string WhyNotRoceGid(const Port& port, const GidEntry& entry, const Link& link,
                          const IpAddress& source) {
  const IpAddress address = IpAddress::FromGid(entry.gid);
  const bool same_address = entry.gid == source.ToGid();
  if (entry.netdev != link.name) {
    return fmt::format("{} on {}, and the route leaves by {}",
                       same_address ? "the same address, but" : address.ToString() + " is",
                       entry.netdev.value_or("an unknown netdev"), link.name);
  }
  if (address.IsLinkLocal() && !source.IsLinkLocal()) return "link-local, so it is not routed";
  if (address.family != source.family) {
    return fmt::format("{}, and the destination is {}", TitleOf(address.family),
                       TitleOf(source.family));
  }
  if (!same_address) return fmt::format("{} is not the source address", address.ToString());
  if (entry.type && entry.type == DefaultGidType(port)) return "";
  return fmt::format("{}, and rdma_cm uses {} on this port", VersionOf(entry.type),
                     VersionOf(DefaultGidType(port)));
}

// The GID is the source address, of the port's default type, and tied to this very netdev.
PortMatch MatchRoce(const Port& port, const Link& link, const IpAddress& source) {
  if (!port.HasNetdev(link.name)) return Elsewhere(port, link);
  PortMatch match{.carries_link = true};
  for (const GidEntry& entry : port.gids) {
    std::string reason = WhyNotRoceGid(port, entry, link, source);
    if (reason.empty() && match.gid == nullptr) {
      match.gid = &entry;
    } else {
      match.other_gids.push_back(
          {port.Name(), entry.index, reason.empty() ? "a copy of an earlier entry" : reason});
    }
  }
  if (match.gid == nullptr) {
    const bool on_link = std::ranges::count(port.gids, link.name, &GidEntry::netdev) > 0;
    match.reason = on_link || link.kind != "bond"
                       ? fmt::format("it has no GID for {} on {}", source.ToString(), link.name)
                       : fmt::format("it is not the active member of {}", link.name);
  }
  return match;
}

}  // namespace

PortMatch MatchPort(const Host& host, const Port& port, const Link& link, const IpAddress& source) {
  if (port.device.timed_out && port.gids.empty()) {
    return {.reason = "reading it timed out", .carries_link = port.HasNetdev(link.name)};
  }
  if (!HasConnectionManager(port)) {
    return {.reason = port.caps.Get(Cap::kIbCm) ? "it has no connection manager"
                                                : "its protocol is unknown"};
  }
  const bool ipoib_link = link.arp_type == ArpType::kInfiniBand;
  if (ipoib_link != (ArpTypeOf(port) == ArpType::kInfiniBand)) {
    return {.reason = ipoib_link ? fmt::format("it is Ethernet, and {} is IPoIB", link.name)
                                 : fmt::format("it is InfiniBand, and {} is not IPoIB", link.name)};
  }
  if (ipoib_link) return MatchIpoib(port, link);
  return port.Has(Cap::kIwCm) ? MatchIwarp(host, port, link) : MatchRoce(port, link, source);
}

}  // namespace portcap
