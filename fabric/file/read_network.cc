#include "portcap/fabric/file/read_network.h"

#include <fmt/core.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <limits>

#include "portcap/base/text.h"
#include "portcap/fabric/file/values.h"

namespace portcap::fabric::file {
namespace {

constexpr std::size_t kMaxPerHost = 4096;  // Netdevs, and likewise addresses.
constexpr int kDefaultMtu = 1500;
constexpr int kMinMtu = 352;  // RoCE's smallest packet.
constexpr int kMaxMtu = 65535;
constexpr int kLastVlan = 4094;
constexpr std::uint32_t kIpv6RouteMetric = 1024;

Error TooMany(const Node& where, std::string_view what) {
  return where.Refuse(fmt::format("this host has more than {} {}", kMaxPerHost, what),
                      "spread them over more hosts");
}

Result<Pkey> ReadChildPkey(const Node& child) {
  PORTCAP_TRY(child.Allow("an IPoIB child", {"pkey", "name", "addresses"}));
  const Pkey pkey = PORTCAP_TRY(child.Need("pkey", AsPkey));
  if (pkey.partition() == 0)
    return child.At("pkey").IsNot("a partition other than 0, such as 0x8001");
  return pkey;
}

// A Link has no field for the id, so the fabric takes it from the name.
Result<void> CheckVlanName(const Node& vlan, std::string_view name, int id) {
  if (ParseDigits<int>(name.substr(name.find_last_not_of("0123456789") + 1), 10) == id) return {};
  return vlan.At("name").IsNot(
      fmt::format(R"(a name that ends in the VLAN's id, such as "vlan{}")", id));
}

Result<Prefix> ReadDestination(const Node& node, const std::optional<IpAddress>& gateway) {
  const std::string text = PORTCAP_TRY(node.Need("to", AsText));
  const Node& to = node.At("to");
  if (text == "default") return Prefix{{.family = gateway ? gateway->family : Family::kInet}};
  if (const auto address = IpAddress::Parse(text)) return Prefix{*address, address->bits()};
  const std::optional<Prefix> prefix = Prefix::Parse(text);
  if (!prefix) return to.IsNot(R"("default", an address, or a subnet such as "192.0.2.0/24")");
  if (*prefix != prefix->Subnet()) {
    return to.IsNot("the subnet without its host bits: " + Quote(prefix->Subnet().ToString()));
  }
  return *prefix;
}

// With `link`, only that link counts.
const LocalAddress* FindAddress(const Host& host, const IpAddress& address,
                                std::optional<int> link = {}) {
  const auto found = std::ranges::find_if(host.ip->addresses, [&](const LocalAddress& local) {
    return local.prefix.address == address && local.link == link.value_or(local.link);
  });
  return found == host.ip->addresses.end() ? nullptr : &*found;
}

// The address whose subnet is the smallest that holds `gateway`. Null if none does.
const LocalAddress* FindNearest(const Host& host, const IpAddress& gateway, const Link* link) {
  const LocalAddress* best = nullptr;
  for (const LocalAddress& local : host.ip->addresses) {
    if (!local.prefix.Contains(gateway) || (link != nullptr && local.link != link->index)) continue;
    if (best == nullptr || local.prefix.length > best->prefix.length) best = &local;
  }
  return best;
}

Result<const Link*> AsLinkOf(const Host& host, const Node& node) {
  std::vector<std::string_view> names;
  names.reserve(host.links.size());
  for (const Link& link : host.links) names.emplace_back(link.name);
  return &host.links[PORTCAP_TRY(AsPositionIn(node, names))];
}

Result<void> CheckRoute(const Host& host, const Route& route, const Node& node) {
  const Family family = route.to.address.family;
  for (const auto& [key, address] : {std::pair("via", route.hops.front().gateway),
                                     std::pair("source", route.preferred_source)}) {
    if (address && address->family != family) {
      return node.At(key).IsNot(fmt::format("an {} address, as `to` is", TitleOf(family)));
    }
  }
  if (route.preferred_source && FindAddress(host, *route.preferred_source) == nullptr) {
    return node.At("source").IsNot("one of this host's addresses");
  }
  const bool repeated = std::ranges::any_of(host.ip->routes, [&](const Route& other) {
    return other.table == route.table && other.to == route.to && other.metric == route.metric;
  });
  if (!repeated) return {};
  return node.Refuse(fmt::format("this host already has a route to {} with metric {}",
                                 route.to.ToString(), route.metric),
                     "remove it, or give it another metric");
}

}  // namespace

Result<std::vector<Pkey>> ChildPkeys(const Node& port) {
  std::vector<Pkey> pkeys;
  PORTCAP_TRY(port.ReadList("child", kMaxPerHost, pkeys, ReadChildPkey));
  return pkeys;
}

NetworkReader::NetworkReader(const Node& host, HostBuilder& builder)
    : builder_(builder), host_(builder.host()) {
  for (const auto& [list, key] : {std::pair("port", "netdev"), std::pair("link", "name")}) {
    const std::span<const Node> items = host.Items(list, kMaxPerHost).value_or({});
    for (const Node& item : items) {
      spoken_for_.emplace(TextIn(item.At(key)));
    }
  }
}

std::string NetworkReader::FreeName(std::string_view stem) const {
  for (int number = 0;; ++number) {
    std::string name = fmt::format("{}{}", stem, number);
    if (!spoken_for_.contains(name) && FindLink(host_.links, name) == nullptr) return name;
  }
}

Result<std::string> NetworkReader::NewName(const Node& node, std::string_view key,
                                           std::string fallback) const {
  if (host_.links.size() >= kMaxPerHost) return TooMany(node, "netdevs");
  std::string name = std::move(fallback);
  PORTCAP_TRY(node.Read(key, name, AsNetdevName));
  if (!IsNetdevName(name)) {
    return node.Refuse(fmt::format("its default name, {}, is too long for Linux", name),
                       fmt::format("add {} = ...", key));
  }
  if (FindLink(host_.links, name) == nullptr) return name;
  return node.At(key).Refuse("this host already has a netdev named " + name, "rename one");
}

Result<void> NetworkReader::ReadAddresses(const Node& node, int link, Segment* segment) {
  const Link& netdev = *FindLink(host_.links, link);
  for (const Node& item : PORTCAP_TRY(node.Items("addresses", kMaxPerHost))) {
    const Prefix prefix = PORTCAP_TRY(AsAddressInSubnet(item));
    const IpAddress& address = prefix.address;
    if (host_.ip->addresses.size() >= kMaxPerHost) return TooMany(item, "addresses");
    if (FindAddress(host_, address, link) != nullptr) {
      return item.Refuse(fmt::format("{} already has {}", netdev.name, address.ToString()),
                         "give it once");
    }
    if (address.family == Family::kInet6 && netdev.mtu < kMinIpv6Mtu) {
      return item.Refuse(fmt::format("IPv6 needs an MTU of {}, and {} has {}", kMinIpv6Mtu,
                                     netdev.name, netdev.mtu),
                         "raise mtu, or use IPv4");
    }
    if (segment != nullptr) PORTCAP_TRY(segment->Claim(address, {*host_.name, netdev.name}, item));
    builder_.AddAddress(link, prefix);
  }
  return {};
}

Result<int> NetworkReader::ReadEthernet(const Node& node, const std::string& name,
                                        Segment* segment) {
  int mtu = kDefaultMtu;
  PORTCAP_TRY(node.Read("mtu", mtu, AsInteger(kMinMtu, kMaxMtu)));
  const int link = builder_.AddEthernet(name, mtu);
  PORTCAP_TRY(ReadAddresses(node, link, segment));

  std::set<int> ids;
  for (const Node& vlan : PORTCAP_TRY(node.Items("vlan", kMaxPerHost))) {
    PORTCAP_TRY(vlan.Allow("a VLAN", {"id", "name", "addresses"}));
    const int id = PORTCAP_TRY(vlan.Need("id", AsInteger(1, kLastVlan)));
    if (!ids.insert(id).second) {
      return vlan.Refuse(fmt::format("{} already has VLAN {}", name, id), "give it once");
    }
    std::string upper = PORTCAP_TRY(NewName(vlan, "name", fmt::format("{}.{}", name, id)));
    PORTCAP_TRY(CheckVlanName(vlan, upper, id));
    PORTCAP_TRY(ReadAddresses(vlan, builder_.AddVlan(std::move(upper), link), segment));
  }
  return mtu;
}

Result<void> NetworkReader::ReadIpoib(const Node& node, const Port& port, Segment& segment) {
  const Pkey first = port.pkeys.front().pkey;
  const int link = builder_.AddIpoib(*port.netdev, port, first, std::nullopt);
  PORTCAP_TRY(ReadAddresses(node, link, &segment));

  std::set<std::uint16_t> partitions{first.partition()};
  for (const Node& child : PORTCAP_TRY(node.Items("child", kMaxPerHost))) {
    const Pkey pkey = PORTCAP_TRY(ReadChildPkey(child));
    if (!partitions.insert(pkey.partition()).second) {
      return child.Refuse(
          fmt::format("{} already has a netdev in the partition of {}", port.Name(),
                      pkey.ToString()),
          fmt::format("put the addresses on that one; {} has the first pkey", *port.netdev));
    }
    const std::string usual = fmt::format("{}.{:04x}", *port.netdev, pkey.value | 0x8000);
    std::string name = PORTCAP_TRY(NewName(child, "name", usual));
    PORTCAP_TRY(
        ReadAddresses(child, builder_.AddIpoib(std::move(name), port, pkey, link), &segment));
  }
  return {};
}

Result<void> NetworkReader::ReadNetdevsOf(Port& port, const Node& node, Segment& segment) {
  const bool infiniband = port.link_layer == LinkLayer::kInfiniBand;
  port.netdev = PORTCAP_TRY(NewName(node, "netdev", FreeName(infiniband ? "ib" : "eth")));
  if (infiniband) return ReadIpoib(node, port, segment);
  port.mtu = RdmaMtu(port, PORTCAP_TRY(ReadEthernet(node, *port.netdev, &segment)));
  return {};
}

Result<void> NetworkReader::ReadLink(const Node& node) {
  PORTCAP_TRY(node.Allow("a link", {"name", "mtu", "addresses", "vlan"}));
  PORTCAP_TRY(ReadEthernet(node, PORTCAP_TRY(NewName(node, "name", FreeName("eth"))), nullptr));
  return {};
}

Result<NextHop> NetworkReader::ReadNextHop(const Node& node) const {
  std::optional<IpAddress> gateway;
  const Link* link = nullptr;
  PORTCAP_TRY(node.Read("via", gateway, AsAddress));
  PORTCAP_TRY(node.Read("netdev", link, [&](const Node& name) { return AsLinkOf(host_, name); }));
  if (!gateway) {
    if (link == nullptr) return node.Refuse("this route leads nowhere", "add via, netdev or both");
    return NextHop{link->index};
  }
  const Node& via = node.At("via");
  if (gateway->IsLinkLocal() && link == nullptr) {
    return via.Refuse("a link-local gateway could be on any link", "add netdev = ...");
  }
  if (FindAddress(host_, *gateway) != nullptr) return via.IsNot("an address of another host");
  const LocalAddress* nearest = FindNearest(host_, *gateway, link);
  if (nearest != nullptr) return NextHop{nearest->link, gateway};
  return via.Refuse(fmt::format("the gateway {} is in no subnet of {}", gateway->ToString(),
                                link != nullptr ? link->name : "this host"),
                    "correct it, or give a netdev an address in its subnet");
}

Result<void> NetworkReader::ReadRoute(const Node& node) {
  PORTCAP_TRY(node.Allow("a route", {"to", "via", "netdev", "metric", "source"}));
  const NextHop hop = PORTCAP_TRY(ReadNextHop(node));
  Route route{.to = PORTCAP_TRY(ReadDestination(node, hop.gateway)), .hops = {hop}};
  PORTCAP_TRY(node.Read("metric", route.metric,
                        AsInteger<std::uint32_t>(0, std::numeric_limits<std::uint32_t>::max())));
  PORTCAP_TRY(node.Read("source", route.preferred_source, AsAddress));
  if (route.to.address.family == Family::kInet) {
    route.scope = hop.gateway ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
  } else if (route.metric == 0) {
    route.metric = kIpv6RouteMetric;
  }
  PORTCAP_TRY(CheckRoute(host_, route, node));
  builder_.AddRoute(std::move(route));
  return {};
}

}  // namespace portcap::fabric::file
