#include "portcap/tools/cli/reach.h"

#include <algorithm>

#include "portcap/addr/routing.h"

namespace portcap::cli {

std::string_view TransportOf(const Port& port) {
  if (port.Has(Cap::kOpaAh)) return "Omni-Path";
  if (port.Has(Cap::kTechIb)) return "InfiniBand";
  if (port.Has(Cap::kEthAh)) return "RoCE";
  return port.Has(Cap::kIwCm) ? "iWARP" : "another transport";
}

Prefix SubnetOf(Prefix prefix) {
  int left = prefix.length;
  for (std::uint8_t& byte : prefix.address.bytes) {
    byte &= static_cast<std::uint8_t>(0xff00 >> std::clamp(left, 0, 8));
    left -= 8;
  }
  return prefix;
}

std::vector<PortAddress> AddressesOf(const Host& host, const Port& port) {
  std::vector<PortAddress> addresses;
  if (!host.ip) return addresses;
  for (const std::string& netdev : port.netdevs) {
    const Link* link = FindLink(host.links, netdev);
    for (const LocalAddress& local : host.ip->addresses) {
      const IpAddress& address = local.prefix.address;
      if (link == nullptr || local.link != link->index) continue;
      if (!address.IsLinkLocal() && !address.IsLoopback())
        addresses.push_back({link, local.prefix});
    }
  }
  return addresses;
}

Reach ReachOf(const Host& host, const Link& link, const IpAddress& source,
              const IpAddress& destination) {
  if (source.family != destination.family) return Reach::kNone;
  for (const Result<Egress>& egress : FindEgresses(host, {destination, source, &link})) {
    if (!egress || egress->assumed_neighbour) continue;
    if (egress->link != &link && !egress->link->vrf_table) continue;
    return egress->gateway ? Reach::kRouted : Reach::kDirect;
  }
  return Reach::kNone;
}

}  // namespace portcap::cli
