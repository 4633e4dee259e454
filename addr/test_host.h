#pragma once

#include <string>
#include <vector>

#include "portcap/addr/host.h"

// Made-up hosts for tests.
namespace portcap {

inline IpAddress Ip(std::string_view text) { return IpAddress::Parse(text).value(); }
inline Prefix Net(std::string_view text) { return Prefix::Parse(text).value(); }

// Starts with loopback and the usual rules. A reference that it returns lasts until the next call.
class TestHost : public Host {
 public:
  TestHost() {
    links.push_back({.index = 1, .name = "lo", .up = true});
    ip.emplace();
    for (const Family family : {Family::kInet, Family::kInet6}) {
      ip->rules.push_back({.family = family, .priority = 0, .target = kLocalTable});
      ip->rules.push_back({.family = family, .priority = 32766, .target = kMainTable});
    }
  }

  int IndexOf(std::string_view link) const { return FindLink(links, link)->index; }

  // Each address brings its local route and its subnet's, as on Linux.
  Link& AddLink(const std::string& link, const std::vector<std::string>& addresses = {}) {
    const int index = static_cast<int>(links.size()) + 1;
    for (const std::string& text : addresses) {
      const Prefix prefix = Net(text);
      const bool ipv4 = prefix.address.family == Family::kInet;
      const auto source = ipv4 ? std::optional(prefix.address) : std::nullopt;
      const auto added = static_cast<std::uint32_t>(ip->addresses.size());
      ip->addresses.push_back({.link = index, .prefix = prefix, .added = added});
      ip->routes.push_back({.table = kLocalTable,
                            .type = RouteType::kLocal,
                            .to = {prefix.address, prefix.address.bits()},
                            .hops = {{index}}});
      ip->routes.push_back({.to = prefix, .preferred_source = source, .hops = {{index}}});
    }
    return links.emplace_back(
        Link{.index = index, .name = link, .arp_type = ArpType::kEther, .up = true});
  }

  // The interface of the InfiniBand port whose GID is fe80::1.
  void AddIpoib(const std::string& link, std::uint16_t pkey,
                const std::vector<std::string>& addresses) {
    Link& added = AddLink(link, addresses);
    added.arp_type = ArpType::kInfiniBand;
    added.address.bytes = {0, 0, 0, 1, 0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    added.broadcast.bytes.resize(20);
    added.broadcast.bytes[8] = static_cast<std::uint8_t>(pkey >> 8);
    added.broadcast.bytes[9] = static_cast<std::uint8_t>(pkey);
  }

  Route& AddRoute(std::string_view to, std::string_view link, std::string_view gateway = "") {
    return ip->routes.emplace_back(
        Route{.to = Net(to), .hops = {{IndexOf(link), IpAddress::Parse(gateway)}}});
  }

  // Between the local table and the main one.
  void AddRule(Rule rule) {
    ip->rules.insert(ip->rules.end() - (rule.family == Family::kInet ? 3 : 1), std::move(rule));
  }

  // Port 1 of a new device. The links must be there already.
  Port& AddPort(const std::string& device, Protocol protocol, std::optional<std::string> netdev,
                std::vector<GidEntry> gids) {
    Port port{.device = {.name = device, .index = static_cast<int>(table.ports.size())},
              .number = 1,
              .protocol = protocol,
              .caps = CapsOf(protocol),
              .state = PortState::kActive,
              .netdev = std::move(netdev),
              .gids = std::move(gids)};
    port.caps.Set(Cap::kRoceV2, protocol == Protocol::kRoce);
    if (port.Has(Cap::kIbCm)) port.pkeys = {{0, kDefaultPkey}};
    AttachNetdevs(port, links);
    return table.ports.emplace_back(std::move(port));
  }
};

inline GidEntry V1(int index, std::string_view address, std::string netdev) {
  return {index, Ip(address).ToGid(), GidType::kRoceV1, std::move(netdev)};
}

inline GidEntry V2(int index, std::string_view address, std::string netdev) {
  return {index, Ip(address).ToGid(), GidType::kRoceV2, std::move(netdev)};
}

}  // namespace portcap
