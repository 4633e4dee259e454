#include "portcap/tools/commands/compare/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/addr/link_addresses.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"
#include "portcap/tools/common/reach.h"

namespace portcap::compare {
namespace {

using enum Severity;

Ends AllOf(const Networks& networks) {
  Ends all;
  all.reserve(networks.ends().size());
  for (const End& end : networks.ends()) all.push_back(&end);
  return all;
}

// Those of one host.
std::span<const End> EndsOf(const Networks& networks, const NamedSnapshot* member) {
  return std::ranges::equal_range(networks.ends(), member, {}, &End::member);
}

// The hosts by their transports among these ends, if some have none in common. Otherwise empty.
std::vector<Class> WithNoTransportInCommon(const Ends& ends) {
  std::map<const NamedSnapshot*, std::set<std::string>> transports;
  for (const End* end : ends) transports[end->member].emplace(cli::TransportOf(*end->port));
  std::vector<Class> classes = Classify(ends, [&](const End& end) {
    const std::set<std::string>& own = transports[end.member];
    return Join(std::vector(own.begin(), own.end()), " and ");
  });
  // There are only so many sets of transports.
  for (const Class& a : classes) {
    const auto in_a = [&](const std::string& name) {
      return transports[a.first().member].contains(name);
    };
    for (const Class& b : classes) {
      if (std::ranges::none_of(transports[b.first().member], in_a)) return classes;
    }
  }
  return {};
}

void CheckTransports(const Networks& networks, Report& report) {
  const Ends all = AllOf(networks);
  if (const std::vector<Class> apart = WithNoTransportInCommon(all); !apart.empty()) {
    return report.Add({"link_layer", kError, "the hosts have no transport in common",
                       "keep them in separate jobs, or change the ports' link layer"},
                      apart);
  }
  for (const auto& [subnet, ends] : networks.subnets()) {
    if (const std::vector<Class> apart = WithNoTransportInCommon(ends); !apart.empty()) {
      report.Add({"link_layer", kError, subnet + " has ports of transports that cannot talk",
                  "give each transport a subnet of its own, or make the ports alike"},
                 apart);
    }
  }
  for (const Class& named : Classify(all, [](const End& end) { return end.port->Name(); })) {
    if (const std::vector<Class> apart = WithNoTransportInCommon(named.ends); !apart.empty()) {
      report.Add({"port_name", kWarning,
                  "one name means different transports, so a job that names the port fails",
                  "choose the ports on each host, with `portcap env`"},
                 apart);
    }
  }
}

void CheckStates(std::span<const NamedSnapshot> members, Report& report) {
  Side dead{"no active port"};
  std::map<std::string, std::array<Side, 2>> states;
  for (const NamedSnapshot& member : members) {
    const std::vector<Port>& ports = member.host.table.ports;
    const auto may_work = [](const Port& port) { return !port.state || IsActive(port); };
    if (std::ranges::none_of(ports, may_work)) {
      dead.hosts.push_back(member.name);
      continue;
    }
    for (const Port& port : ports) {
      const auto entry =
          states.try_emplace(port.Name(), std::array{Side{"active"}, Side{"not active"}}).first;
      entry->second[may_work(port) ? 0 : 1].hosts.push_back(member.name);
    }
  }
  constexpr const char* kRemedy = "run `portcap doctor` there, or here with --snapshot";
  if (!dead.hosts.empty())
    report.Add({"no_active_port", kError, "some hosts cannot use RDMA at all", kRemedy, {dead}});
  for (const auto& [name, sides] : states) {
    const auto& [up, down] = sides;
    if (down.hosts.empty() || up.hosts.size() < down.hosts.size()) continue;
    report.Add({"port_down",
                kWarning,
                "a port that others use is not active",
                kRemedy,
                {up, down},
                {name}});
  }
}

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

std::string SubnetsOf(const End& end) {
  std::set<std::string> subnets;
  for (const LinkAddress& address : end.addresses)
    subnets.insert(address.prefix.Subnet().ToString());
  return Join(std::vector(subnets.begin(), subnets.end()), ", ");
}

// Another port of the same host that does reach `model`. Null if there is none.
const End* Counterpart(const Networks& networks, const End& end, const End& model) {
  for (const End& other : EndsOf(networks, end.member)) {
    if (cli::TransportOf(*other.port) == cli::TransportOf(*model.port) && AreRouted(other, model))
      return &other;
  }
  return nullptr;
}

void CheckRail(const Networks& networks, const Networks::Rail& rail, Report& report) {
  if (rail.model == nullptr) return;
  // InfiniBand needs addresses only for rdma_cm.
  const Severity worst = rail.model->port->Has(Cap::kTechIb) ? kWarning : kError;
  Class usual{SubnetsOf(*rail.model)};
  Class bare{"no address"};
  Ends lost;
  Ends crossed;
  for (const End* end : rail.ends) {
    if (std::ranges::binary_search(rail.cut_off, end)) {
      (Counterpart(networks, *end, *rail.model) != nullptr ? crossed : lost).push_back(end);
    } else if (end->member->host.ip) {
      (end->addresses.empty() ? bare : usual).ends.push_back(end);
    }
  }
  const auto against_usual = [&](std::vector<Class> classes) {
    classes.insert(classes.begin(), usual);
    return classes;
  };
  if (!lost.empty()) {
    report.Add({"subnet", worst,
                "the ports are in different subnets, and a route is missing one way or both",
                "correct the address, or add routes that leave by these ports"},
               against_usual(Classify(lost, SubnetsOf)));
  }
  if (!crossed.empty()) {
    report.Add({"crossed_rails", kWarning,
                "ports of one name are on different rails, so a job that pairs them fails",
                "swap the addresses and cables, or rename the devices"},
               against_usual(Classify(crossed, [&](const End& end) {
                 return fmt::format("{}; the port that reaches the others is {}", SubnetsOf(end),
                                    Counterpart(networks, end, *rail.model)->port->Name());
               })));
  }
  if (!bare.ends.empty()) {
    usual.value = "an address";
    report.Add({"no_address", bare.ends.size() <= usual.ends.size() ? worst : kNote,
                "the port has no IP address on some hosts",
                "run: ip address add ADDRESS/PREFIX dev NETDEV"},
               against_usual({bare}));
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
    if (std::ranges::any_of(EndsOf(networks, peer->member), apart))
      finding.ports.push_back(peer->port->Name());
  }
  if (!finding.ports.empty()) report.Add(std::move(finding));
}

void NoteUnknownRoutes(std::span<const NamedSnapshot> members, Report& report) {
  Side unknown{"taken from a sysroot"};
  for (const NamedSnapshot& member : members) {
    if (!member.host.ip) unknown.hosts.push_back(member.name);
  }
  if (unknown.hosts.empty()) return;
  report.Add({"routes_unknown",
              kNote,
              "addresses and routes were not checked where a snapshot has none",
              "run `portcap snapshot` on the host itself",
              {unknown}});
}

}  // namespace

std::vector<Finding> FindConflicts(std::span<const NamedSnapshot> members) {
  const Networks networks(members);
  Report report;
  CheckStates(members, report);
  CheckTransports(networks, report);
  CheckDuplicateAddresses(networks, report);
  for (const Networks::Rail& rail : networks.rails()) CheckRail(networks, rail, report);
  for (const auto& [subnet, ends] : networks.subnets()) CheckIpoibPartition(subnet, ends, report);
  for (const Ends& island : networks.Islands()) {
    for (const auto check : {CheckInfiniBandSubnet, CheckPartitions, CheckRoceVersions, CheckMtus})
      check(island, report);
  }
  CheckRailsMeet(networks, report);
  NoteUnknownRoutes(members, report);
  return std::move(report).Take();
}

}  // namespace portcap::compare
