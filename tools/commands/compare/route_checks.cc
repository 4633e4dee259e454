#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"
#include "portcap/tools/common/reach.h"

namespace portcap::compare {
namespace {

using enum Severity;

std::string SubnetsOf(const End& end) {
  std::set<std::string> subnets;
  for (const LinkAddress& address : end.addresses)
    subnets.insert(address.prefix.Subnet().ToString());
  return Join(std::vector(subnets.begin(), subnets.end()), ", ");
}

// Another port of the same host that does reach `model`. Null if there is none.
const End* Counterpart(const Networks& networks, const End& end, const End& model) {
  for (const End& other : networks.Of(end.member)) {
    if (cli::TransportOf(*other.port) == cli::TransportOf(*model.port) && AreRouted(other, model))
      return &other;
  }
  return nullptr;
}

// Whether two ends without a route are only named unlike their partners. If just one has a partner
// on hosts that are built alike, the other has a wrong address.
bool AreCrossed(const Networks& networks, const End& a, const End& b) {
  const bool forth = Counterpart(networks, a, b) != nullptr;
  const bool back = Counterpart(networks, b, a) != nullptr;
  return networks.Of(a.member).size() == networks.Of(b.member).size() ? forth && back
                                                                      : forth || back;
}

// Ports of unlike names are paired only by guess, so they need no route if their hosts have another
// way.
bool NeedARoute(const Networks& networks, const End& a, const End& b) {
  if (a.port->Name() == b.port->Name()) return true;
  return std::ranges::none_of(networks.Of(a.member), [&](const End& here) {
    return std::ranges::any_of(networks.Of(b.member), [&](const End& there) {
      return Affinity(here, there) != Closeness::kApart;
    });
  });
}

// A rail's ends, by how each stands to the model.
struct Standing {
  Class usual;
  Class bare{"no address"};
  Ends lost;
  Ends crossed;
};

Standing AgainstModel(const Networks& networks, const Networks::Rail& rail) {
  Standing standing{.usual = {SubnetsOf(*rail.model)}};
  auto& [usual, bare, lost, crossed] = standing;
  std::set<std::string> addressed;
  for (const End* end : rail.ends) {
    if (!end->addresses.empty()) addressed.insert(end->port->Name());
  }
  for (const End* end : rail.ends) {
    if (!end->member->host.ip) continue;
    if (end->addresses.empty()) {
      if (addressed.contains(end->port->Name()) || NeedARoute(networks, *end, *rail.model))
        bare.ends.push_back(end);
    } else if (!std::ranges::binary_search(rail.cut_off, end)) {
      usual.ends.push_back(end);
    } else if (NeedARoute(networks, *end, *rail.model)) {
      (AreCrossed(networks, *end, *rail.model) ? crossed : lost).push_back(end);
    }
  }
  return standing;
}

// Two ends may both reach the model, and not each other. These are the ends of such pairs.
struct Apart {
  std::set<const End*> lost;
  std::set<const End*> crossed;
};

Apart FindPairsApart(const Networks& networks, const Networks::Rail& rail, const Ends& lost,
                     Report& report) {
  Ends ends;
  std::vector<std::string> subnets;
  for (const End* end : rail.ends) {
    if (end == rail.model || end->addresses.empty() || std::ranges::binary_search(lost, end))
      continue;
    ends.push_back(end);
    subnets.push_back(SubnetsOf(*end));
  }
  Apart apart;
  if (std::ranges::adjacent_find(subnets, std::not_equal_to()) == subnets.end()) return apart;
  const std::size_t peers = PeersToTry(ends.size());
  if (peers + 1 < ends.size()) NoteUntriedPairs(report);
  const auto cut_off = [&](const End* end) {
    return std::ranges::binary_search(rail.cut_off, end);
  };
  for (std::size_t from = 0; from < ends.size(); ++from) {
    // A route is tried both ways, so half of the ring gives every pair.
    for (std::size_t step = 1; step <= (peers + 1) / 2; ++step) {
      const std::size_t to = (from + step) % ends.size();
      const End* a = ends[from];
      const End* b = ends[to];
      if (subnets[from] == subnets[to] || AreRouted(*a, *b) || !NeedARoute(networks, *a, *b))
        continue;
      if (!AreCrossed(networks, *a, *b)) {
        apart.lost.insert({a, b});
      } else if (!cut_off(a) && !cut_off(b)) {
        apart.crossed.insert({a, b});
      }
    }
  }
  return apart;
}

Finding MissingRoute(Severity severity) {
  return {"subnet", severity,
          "the ports are in different subnets, and a route is missing one way or both",
          "correct the address, or add routes that leave by these ports"};
}

Finding CrossedRails() {
  return {"crossed_rails", kWarning,
          "ports of one name are on different rails, so a job that pairs them fails",
          "swap the addresses and cables, or rename the devices"};
}

}  // namespace

void CheckRail(const Networks& networks, const Networks::Rail& rail, Report& report) {
  if (rail.model == nullptr) return;
  // InfiniBand needs addresses only for rdma_cm.
  const Severity worst = rail.model->port->Has(Cap::kTechIb) ? kWarning : kError;
  const Standing standing = AgainstModel(networks, rail);
  const auto& [usual, bare, lost, crossed] = standing;
  const auto against_usual = [&](std::vector<Class> classes) {
    classes.insert(classes.begin(), standing.usual);
    return classes;
  };
  if (!lost.empty()) report.Add(MissingRoute(worst), against_usual(Classify(lost, SubnetsOf)));
  if (!crossed.empty()) {
    report.Add(CrossedRails(), against_usual(Classify(crossed, [&](const End& end) {
                 const End* other = Counterpart(networks, end, *rail.model);
                 return SubnetsOf(end) +
                        (other == nullptr
                             ? ""
                             : "; the port that reaches the others is " + other->port->Name());
               })));
  }
  const Apart apart = FindPairsApart(networks, rail, lost, report);
  const auto by_subnet = [](const std::set<const End*>& ends) {
    return Classify(Ends(ends.begin(), ends.end()), SubnetsOf);
  };
  if (!apart.lost.empty()) report.Add(MissingRoute(worst), by_subnet(apart.lost));
  if (!apart.crossed.empty()) report.Add(CrossedRails(), by_subnet(apart.crossed));
  if (!bare.ends.empty()) {
    report.Add({"no_address", worst, "the port has no IP address on some hosts",
                "run: ip address add ADDRESS/PREFIX dev NETDEV"},
               {{"an address", usual.ends}, bare});
  }
}

// A usual design, but one that jobs have to be told of. It is tried on a pair of each rail's hosts.
void CheckRailsMeet(const Networks& networks, Report& report) {
  Finding finding{"separate_rails", kNote, "these ports reach only their own rail on other hosts",
                  "keep jobs from pairing different rails, as NCCL_CROSS_NIC=0 does; `portcap env "
                  "nccl` sets it"};
  for (const Networks::Rail& rail : networks.rails()) {
    if (rail.ends.size() < 2 || !rail.cut_off.empty() || !rail.model ||
        !rail.model->port->Has(Cap::kEthAh))
      continue;
    const End* peer = rail.model == rail.ends.front() ? rail.ends.back() : rail.ends.front();
    const auto apart = [&](const End& other) {
      return &other != peer && other.port->Has(Cap::kEthAh) && !other.addresses.empty() &&
             !AreRouted(*rail.model, other);
    };
    if (std::ranges::any_of(networks.Of(peer->member), apart))
      finding.ports.push_back(peer->port->Name());
  }
  if (!finding.ports.empty()) report.Add(std::move(finding));
}

}  // namespace portcap::compare
