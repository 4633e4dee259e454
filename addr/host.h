#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/capabilities/link.h"
#include "portcap/capabilities/port.h"

namespace portcap {

// An IP address that a link holds.
struct LocalAddress {
  int link = 0;
  Prefix prefix;            // The address itself, with the length of its subnet.
  int scope = 0;            // 0 global, 200 site, 253 link, 254 host.
  bool secondary = false;   // IPv4: not the first in its subnet. IPv6: temporary.
  bool tentative = false;   // Not usable: duplicate address detection has not passed.
  bool deprecated = false;  // Usable, but not chosen while there is another.
  std::uint32_t added = 0;  // In hundredths of a second since boot.

  bool operator==(const LocalAddress&) const = default;
};

// Numbered as the kernel numbers them.
enum class RouteType {
  kUnicast = 1,
  kLocal,
  kBroadcast,
  kAnycast,
  kMulticast,
  kBlackhole,
  kUnreachable,
  kProhibit,
  kThrow,
};

constexpr auto NamesOf(RouteType) {
  using enum RouteType;
  return std::to_array<Named<RouteType>>({{kUnicast, "unicast"},
                                          {kLocal, "local"},
                                          {kBroadcast, "broadcast"},
                                          {kAnycast, "anycast"},
                                          {kMulticast, "multicast"},
                                          {kBlackhole, "blackhole"},
                                          {kUnreachable, "unreachable"},
                                          {kProhibit, "prohibit"},
                                          {kThrow, "throw"}});
}

struct NextHop {
  int link = 0;
  std::optional<IpAddress> gateway;

  bool operator==(const NextHop&) const = default;
};

inline constexpr std::uint32_t kMainTable = 254;
inline constexpr std::uint32_t kLocalTable = 255;

struct Route {
  std::uint32_t table = kMainTable;
  RouteType type = RouteType::kUnicast;
  Prefix to;
  std::optional<Prefix> from;  // IPv6 only.
  std::uint32_t metric = 0;
  int preference = 0;  // Among IPv6 routers of one metric: -1, 0 or 1.
  int scope = 0;
  std::optional<IpAddress> preferred_source;
  std::vector<NextHop> hops;  // Those that are alive.

  bool operator==(const Route&) const = default;
};

enum class RuleAction { kLookup = 1, kGoto, kNop, kBlackhole = 6, kUnreachable, kProhibit };

constexpr auto NamesOf(RuleAction) {
  using enum RuleAction;
  return std::to_array<Named<RuleAction>>({{kLookup, "lookup"},
                                           {kGoto, "goto"},
                                           {kNop, "nop"},
                                           {kBlackhole, "blackhole"},
                                           {kUnreachable, "unreachable"},
                                           {kProhibit, "prohibit"}});
}

// A policy routing rule.
struct Rule {
  Family family = Family::kInet;
  std::uint32_t priority = 0;
  std::optional<Prefix> from;
  std::optional<Prefix> to;
  std::optional<std::string> output_link;
  // It asks for a mark, ToS, protocol, port, user or input link. rdma_cm's lookup has none.
  bool other_traffic = false;
  bool vrf = false;  // It matches a link in a VRF, and looks in that VRF's table.
  bool inverted = false;
  RuleAction action = RuleAction::kLookup;
  std::uint32_t target = 0;  // The table, or the priority to go to.
  std::optional<int> suppress_prefix_length;
  std::optional<std::uint32_t> suppress_group;  // It passes over a route by a link of this group.

  bool operator==(const Rule&) const = default;
};

// IPv6 prefers a source whose label is the destination's. The first entry that matches gives it.
struct AddressLabel {
  Prefix prefix;
  int link = 0;  // 0 for any.
  std::uint32_t label = 0;

  bool operator==(const AddressLabel&) const = default;
};

// One network namespace's IP configuration. Each list is in the kernel's order, which breaks ties.
struct IpConfig {
  std::vector<LocalAddress> addresses;
  std::vector<Route> routes;
  std::vector<Rule> rules;
  // Empty for Linux's defaults, and where there is no choice of source for labels to decide.
  std::optional<std::vector<AddressLabel>> labels;

  bool operator==(const IpConfig&) const = default;
};

// All that decides which port reaches an address.
struct Host {
  std::optional<std::string> name;
  std::optional<std::string> kernel;
  PortTable table;
  std::vector<Link> links;
  std::optional<IpConfig> ip;  // Empty if it could not be read, as from a sysroot.

  bool operator==(const Host&) const = default;
};

}  // namespace portcap
