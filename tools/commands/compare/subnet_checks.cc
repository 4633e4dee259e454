#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"
#include "portcap/tools/common/reach.h"

namespace portcap::compare {
namespace {

using enum Severity;

void CheckDuplicateAddresses(const Networks& networks, Report& report) {
  std::map<std::string, Ends> holders;
  for (const End& end : networks.ends()) {
    for (const LinkAddress& address : end.addresses) {
      holders[address.prefix.address.ToString()].push_back(&end);
    }
  }
  std::vector<Class> shared;
  for (auto& [address, ends] : holders) {
    // Two snapshots of one host are no clash.
    const std::optional<std::string>& name = ends.front()->member->host.name;
    if (std::ranges::any_of(ends, [&](const End* end) { return end->member->host.name != name; })) {
      shared.push_back({address, std::move(ends)});
    }
  }
  if (shared.empty()) return;
  report.Add(
      {"duplicate_address", kError, "several hosts have the same address", "give each its own"},
      shared);
}

// InfiniBand needs addresses only for rdma_cm.
Severity SeverityOfIpFault(const End& end) {
  return end.port->Has(Cap::kTechIb) ? kWarning : kError;
}

// Empty if the address can be used.
std::string WhyUnusable(const LinkAddress& address) {
  if (!address.link->up) return address.link->name + " is down";
  if (address.link->carrier == false) return address.link->name + " has no carrier";
  return address.tentative ? "an address on " + address.link->name + " is tentative" : "";
}

void CheckUsableAddresses(const Networks& networks, Report& report) {
  const auto usable = [](const LinkAddress& address) { return WhyUnusable(address).empty(); };
  for (const Severity severity : {kError, kWarning}) {
    const std::vector<Class> classes = Classify(networks.All(), [&](const End& end) -> std::string {
      const auto bad = std::ranges::find_if_not(end.addresses, usable);
      const Severity own =
          std::ranges::any_of(end.addresses, usable) ? kWarning : SeverityOfIpFault(end);
      return bad != end.addresses.end() && own == severity ? WhyUnusable(*bad) : "";
    });
    if (classes.empty()) continue;
    report.Add({"address_unusable", severity,
                severity == kError ? "an active port has no address that can be used"
                                   : "an active port has an address that cannot be used",
                "bring the interface up, or look for a duplicate address: ip address show"},
               classes);
  }
}

void CheckSomeAddress(const Networks& networks, Report& report) {
  const std::vector<Class> bare = Classify(networks.All(), [&](const End& end) {
    const auto serves = [](const End& own) {
      return own.port->Has(Cap::kTechIb) || !own.addresses.empty();
    };
    return end.member->host.ip && std::ranges::none_of(networks.Of(end.member), serves)
               ? "no address"
               : "";
  });
  if (bare.empty()) return;
  report.Add({"no_address", kWarning, "no port has an IP address on some hosts",
              "run: ip address add ADDRESS/PREFIX dev NETDEV"},
             bare);
}

// The end must be in the subnet.
const LinkAddress& AddressIn(const End& end, const std::string& subnet) {
  return *std::ranges::find(end.addresses, subnet, [](const LinkAddress& address) {
    return address.prefix.Subnet().ToString();
  });
}

// A snapshot does not hold a VLAN's id, so it is taken from a name such as eth0.100 or vlan100.
std::string VlanOf(const Host& host, const Link* link) {
  constexpr int kMaxDepth = 8;  // A damaged snapshot may have a loop.
  for (int depth = 0; link != nullptr && depth < kMaxDepth; ++depth) {
    if (link->kind == "vlan") {
      const std::size_t start = link->name.find_last_not_of("0123456789") + 1;
      const std::string stem = link->name.substr(0, start);
      const std::optional<int> id = ParseDigits<int>(link->name.substr(start), 10);
      return id && (stem.ends_with('.') || stem == "vlan") ? fmt::format("VLAN {}", *id) : "tagged";
    }
    if (!link->kind.ends_with("vlan")) return "untagged";
    // A macvlan or ipvlan is in its parent's VLAN, and a pod cannot see that parent.
    link = link->parent ? FindLink(host.links, *link->parent) : nullptr;
  }
  return "";
}

void CheckVlans(const std::string& subnet, const Ends& ends, Report& report) {
  const auto vlan = [&](const End& end) {
    return end.port->Has(Cap::kTechIb) ? "" : VlanOf(end.member->host, AddressIn(end, subnet).link);
  };
  const std::vector<Class> apart = Clashing(Classify(ends, vlan), [&](const End& a, const End& b) {
    const std::set<std::string> both{vlan(a), vlan(b)};
    return both.size() > 1 && (both.contains("untagged") || !both.contains("tagged"));
  });
  if (apart.empty()) return;
  report.Add({"vlan", kWarning, subnet + " is not in one VLAN on all its hosts",
              "use one VLAN id, unless the switch maps these to each other: ip -d link show"},
             apart);
}

// rdma_cm takes its MTU from the interface that has the address, which may be stacked on the
// port's.
void CheckStackedMtus(const std::string& subnet, const Ends& ends, Report& report) {
  constexpr int kHeaders = 96;
  constexpr int kSmallest = 256;
  bool lowered = false;
  const std::vector<Class> classes = Classify(ends, [&](const End& end) -> std::string {
    const Link& link = *AddressIn(end, subnet).link;
    if (!end.port->Has(Cap::kEthAh) || !end.port->mtu || link.mtu == 0) return "";
    int mtu = *end.port->mtu;
    while (link.name != end.port->netdev && mtu > kSmallest &&
           mtu > link.mtu - std::int64_t{kHeaders})
      mtu /= 2;
    lowered = lowered || mtu != *end.port->mtu;
    return fmt::format("MTU {}", mtu);
  });
  if (!lowered || classes.size() < 2) return;
  report.Add(
      {"mtu", kError,
       fmt::format("in {}, an interface has a smaller MTU than its port, so large transfers fail",
                   subnet),
       "give the interfaces of the subnet one MTU: ip link set NETDEV mtu BYTES"},
      classes);
}

// A rule or a route can cut a host off from its own subnet.
void CheckOwnSubnetRoutes(const std::string& subnet, const Ends& ends, Report& report) {
  std::vector<const LinkAddress*> addresses;
  addresses.reserve(ends.size());
  for (const End* end : ends) addresses.push_back(&AddressIn(*end, subnet));
  const std::size_t peers = PeersToTry(ends.size());
  Class blocked{"no route by this port"};
  Severity severity = kWarning;
  for (std::size_t from = 0; from < ends.size(); ++from) {
    const End& end = *ends[from];
    const LinkAddress& own = *addresses[from];
    for (std::size_t step = 1; step <= peers && WhyUnusable(own).empty(); ++step) {
      const std::size_t to = (from + step) % ends.size();
      const IpAddress& peer = addresses[to]->prefix.address;
      if (ends[to]->member == end.member || peer == own.prefix.address ||
          cli::ReachOf(end.member->host, *own.link, own.prefix.address, peer) != cli::Reach::kNone)
        continue;
      blocked.ends.push_back(&end);
      if (SeverityOfIpFault(end) == kError) severity = kError;
      break;
    }
  }
  if (peers + 1 < ends.size()) NoteUntriedPairs(report);
  if (blocked.ends.empty()) return;
  report.Add({"subnet_blocked", severity,
              "routes or rules keep some hosts from peers in their own subnet, " + subnet,
              "see why with: portcap route PEER --snapshot FILE"},
             {blocked});
}

}  // namespace

void CheckAddresses(const Networks& networks, Report& report) {
  CheckDuplicateAddresses(networks, report);
  CheckUsableAddresses(networks, report);
  CheckSomeAddress(networks, report);
}

void CheckSubnet(const std::string& subnet, const Ends& ends, Report& report) {
  if (ends.front()->member == ends.back()->member) return;
  for (const auto check : {CheckVlans, CheckStackedMtus, CheckOwnSubnetRoutes})
    check(subnet, ends, report);
}

}  // namespace portcap::compare
