#include "portcap/addr/link_addresses.h"

#include <unordered_map>

namespace portcap {
namespace {

using LinksByIndex = std::unordered_map<int, const Link*>;

std::vector<LinkAddress> AddressesOn(const LinksByIndex& links, const Host& host) {
  std::vector<LinkAddress> addresses;
  if (!host.ip) return addresses;
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    const auto link = links.find(local.link);
    if (link == links.end() || address.IsLinkLocal() || address.IsLoopback()) continue;
    addresses.push_back({link->second, local.prefix, local.tentative});
  }
  return addresses;
}

}  // namespace

std::vector<LinkAddress> AddressesOf(const Host& host) {
  LinksByIndex links;
  for (const Link& link : host.links) links.emplace(link.index, &link);
  return AddressesOn(links, host);
}

std::vector<LinkAddress> AddressesOf(const Host& host, const Port& port) {
  LinksByIndex links;
  for (const std::string& netdev : port.netdevs) {
    if (const Link* link = FindLink(host.links, netdev)) links.emplace(link->index, link);
  }
  return AddressesOn(links, host);
}

}  // namespace portcap
