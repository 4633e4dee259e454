#include "portcap/tools/commands/compare/checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/addr/link_addresses.h"
#include "portcap/base/text.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::compare {
namespace {

using enum Severity;

constexpr const char* kPartitionRemedy =
    "change the partitions in the subnet manager's configuration";

constexpr const char* kVersionRemedy =
    "set one version in /sys/kernel/config/rdma_cm/DEVICE/ports/PORT/default_roce_mode";

// Whether no subnet holds all the ends that have addresses.
bool SpansSubnets(const Ends& ends) {
  std::map<std::string, std::set<const End*>> subnets;
  std::size_t addressed = 0;
  for (const End* end : ends) {
    if (!end->addresses.empty()) ++addressed;
    for (const LinkAddress& address : end->addresses)
      subnets[address.prefix.Subnet().ToString()].insert(end);
  }
  return addressed > 0 && std::ranges::none_of(subnets, [&](const auto& subnet) {
           return subnet.second.size() == addressed;
         });
}

std::string VersionsOf(const End& end) {
  const auto has = [&](GidType type) {
    return std::ranges::count(end.port->gids, type, &GidEntry::type) > 0;
  };
  if (has(GidType::kRoceV1)) return has(GidType::kRoceV2) ? "" : "only RoCE v1";
  return has(GidType::kRoceV2) ? "only RoCE v2" : "";
}

void SortDistinct(std::vector<std::string>& names) {
  const std::set<std::string> distinct(names.begin(), names.end());
  names.assign(distinct.begin(), distinct.end());
  std::ranges::sort(names, NaturalLess);
}

bool CanTalk(Pkey a, Pkey b) {
  return a.partition() == b.partition() && (a.full_member() || b.full_member());
}

bool ShareAPartition(const Port& a, const Port& b) {
  return std::ranges::any_of(a.pkeys, [&](const PkeyEntry& own) {
    const PkeyEntry* other = FindPkey(b, own.pkey);
    return other != nullptr && CanTalk(own.pkey, other->pkey);
  });
}

std::string MembershipText(Pkey pkey) {
  return fmt::format("{} member of {}", pkey.full_member() ? "full" : "limited",
                     Pkey{pkey.partition()}.ToString());
}

std::string PartitionsOf(const End& end) {
  std::set<std::string> sorted;
  for (const PkeyEntry& entry : end.port->pkeys) sorted.insert(MembershipText(entry.pkey));
  return Join(std::vector(sorted.begin(), sorted.end()), ", ");
}

// The largest class, and those that cannot talk to it. Empty if all can, and it can to itself.
template <typename Talk>
std::vector<Class> Unreachable(std::vector<Class> classes, Talk talk) {
  if (classes.empty()) return {};
  const Port& usual = *classes.front().first().port;
  const auto friendly =
      std::ranges::remove_if(classes.begin() + 1, classes.end(),
                             [&](const Class& other) { return talk(usual, *other.first().port); });
  classes.erase(friendly.begin(), friendly.end());
  const bool inward = classes.front().SpansHosts() && !talk(usual, usual);
  return classes.size() > 1 || inward ? classes : std::vector<Class>();
}

// The pkey of the IPoIB interface that is in the subnet.
std::optional<Pkey> IpoibPkeyIn(const End& end, const std::string& subnet) {
  for (const auto& [link, prefix, tentative] : end.addresses) {
    if (prefix.Subnet().ToString() == subnet) return IpoibPkey(*link);
  }
  return std::nullopt;
}

}  // namespace

std::vector<Class> Classify(const Ends& ends,
                            const std::function<std::string(const End&)>& value_of) {
  std::map<std::string, Ends> by_value;
  for (const End* end : ends) by_value[value_of(*end)].push_back(end);
  by_value.erase("");
  std::vector<Class> classes;
  classes.reserve(by_value.size());
  for (auto& [value, same] : by_value) classes.push_back({value, std::move(same)});
  std::ranges::sort(classes, {}, [](const Class& each) {
    return std::pair(-std::ssize(each.ends), each.ends.front());
  });
  return classes;
}

void Report::Add(Finding finding) {
  std::vector<Side> telling = finding.sides;
  if (telling.size() > 1) telling.front().hosts.clear();
  const auto [place, added] =
      places_.try_emplace({finding.cause, finding.remedy, std::move(telling)}, findings_.size());
  if (added) return findings_.push_back(std::move(finding));
  Finding& earlier = findings_[place->second];
  std::ranges::move(finding.ports, std::back_inserter(earlier.ports));
  if (finding.sides.size() > 1) {
    std::ranges::move(finding.sides.front().hosts, std::back_inserter(earlier.sides.front().hosts));
  }
}

void Report::Add(Finding finding, const std::vector<Class>& classes) {
  for (const Class& each : classes) {
    Side& side = finding.sides.emplace_back(Side{each.value});
    for (const End* end : each.ends) {
      side.hosts.push_back(end->member->name);
      if (&each != classes.data() || classes.size() == 1)
        finding.ports.push_back(end->port->Name());
    }
  }
  Add(std::move(finding));
}

std::vector<Finding> Report::Take() && {
  for (Finding& finding : findings_) {
    SortDistinct(finding.ports);
    for (Side& side : finding.sides) SortDistinct(side.hosts);
  }
  return cli::GravestFirst(findings_);
}

void CheckMtus(const Ends& island, Report& report) {
  const Port& any = *island.front()->port;
  if (!any.Has(Cap::kIbCm)) return;  // TCP settles it for iWARP.
  std::set<int> mtus;
  const std::vector<Class> classes = Classify(island, [&](const End& end) -> std::string {
    if (!end.port->mtu) return "";
    mtus.insert(*end.port->mtu);
    const Link* link = FindLink(end.member->host.links, end.port->netdev.value_or(""));
    if (link == nullptr || !any.Has(Cap::kEthAh)) return fmt::format("MTU {}", *end.port->mtu);
    return fmt::format("MTU {} (netdev {})", *end.port->mtu, link->mtu);
  });
  if (mtus.size() < 2) return;
  // On InfiniBand, a path record gives the smaller to those who ask for one.
  report.Add(
      {"mtu", any.Has(Cap::kIbSa) ? kWarning : kError,
       "the MTUs differ, so large transfers fail where each side uses its own",
       fmt::format("use {} on every host{}", *mtus.begin(),
                   any.Has(Cap::kEthAh) ? ", or give the netdevs and the switch one MTU" : "")},
      classes);
}

void CheckRoceVersions(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kEthAh)) return;
  if (const std::vector<Class> only = Classify(island, VersionsOf); only.size() > 1) {
    return report.Add({"roce_version", kError, "the ports have no RoCE version in common",
                       "enable one version on all of them, or keep these hosts in separate jobs"},
                      only);
  }
  const std::vector<Class> defaults = Classify(island, [](const End& end) {
    const std::optional<GidType> type = DefaultGidType(*end.port);
    return type ? fmt::format("rdma_cm uses {}", cli::TitleOf(type)) : "";
  });
  const auto on_v1 = [](const End* end) { return DefaultGidType(*end->port) == GidType::kRoceV1; };
  if (std::ranges::any_of(island, on_v1) && SpansSubnets(island)) {
    return report.Add(
        {"roce_version", kError,
         "rdma_cm uses RoCE v1, which cannot cross the router between the hosts", kVersionRemedy},
        defaults);
  }
  if (defaults.size() < 2) return;
  const bool one_way = !Classify(island, VersionsOf).empty();
  report.Add({"roce_version", one_way ? kError : kWarning,
              one_way ? "rdma_cm uses a RoCE version on some hosts that others lack"
                      : "rdma_cm's RoCE version depends on who connects",
              kVersionRemedy},
             defaults);
}

void CheckInfiniBandSubnet(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kTechIb)) return;
  const std::vector<Class> classes = Classify(island, [](const End& end) -> std::string {
    const Port& port = *end.port;
    if (port.gids.empty() || !port.sm_lid) return "";
    return fmt::format("prefix {:#x}, manager at LID {}", port.gids.front().gid.subnet_prefix(),
                       *port.sm_lid);
  });
  if (classes.size() < 2) return;
  report.Add({"ib_subnet", kWarning, "the ports seem to be in different InfiniBand subnets",
              "check the cabling, and that one subnet manager is the master: sminfo"},
             classes);
}

void CheckPartitions(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kTechIb)) return;
  if (const auto apart = Unreachable(Classify(island, PartitionsOf), ShareAPartition);
      !apart.empty()) {
    return report.Add(
        {"partition", kError, "the ports share no partition in which one is a full member",
         kPartitionRemedy},
        apart);
  }
  const std::vector<Class> firsts = Classify(island, [](const End& end) {
    const std::vector<PkeyEntry>& pkeys = end.port->pkeys;
    return pkeys.empty() || pkeys.front().index != 0 ? "" : MembershipText(pkeys.front().pkey);
  });
  const std::vector<Class> apart = Unreachable(firsts, [](const Port& a, const Port& b) {
    return CanTalk(a.pkeys.front().pkey, b.pkeys.front().pkey);
  });
  if (apart.empty()) return;
  report.Add({"pkey_index", kWarning,
              "the pkeys at index 0 cannot talk, so programs that assume that index hang",
              "give the program the index that `portcap env nccl` (or ucx) prints on each host"},
             apart);
}

void CheckIpoibPartition(const std::string& subnet, const Ends& ends, Report& report) {
  std::set<std::uint16_t> partitions;
  bool any_full = false;
  const std::vector<Class> classes = Classify(ends, [&](const End& end) -> std::string {
    const std::optional<Pkey> pkey = IpoibPkeyIn(end, subnet);
    if (!pkey || end.port->pkeys.empty()) return "";
    partitions.insert(pkey->partition());
    // The interface claims full membership whatever the port has.
    const PkeyEntry* entry = FindPkey(*end.port, *pkey);
    if (entry == nullptr)
      return fmt::format("not a member of {}", Pkey{pkey->partition()}.ToString());
    any_full = any_full || entry->pkey.full_member();
    return MembershipText(entry->pkey);
  });
  const auto any = [&](std::string_view start, bool several) {
    return std::ranges::any_of(classes, [&](const Class& each) {
      return each.value.starts_with(start) && (!several || each.SpansHosts());
    });
  };
  if (partitions.size() > 1 || any("not", false)) {
    report.Add(
        {"ipoib_partition", kError, subnet + " is not in one partition on all its hosts",
         "put the address on the interface of the right pkey, or add the port to that partition"},
        classes);
  } else if (any("limited", true)) {
    report.Add(
        {"limited_members", any_full ? kWarning : kError,
         fmt::format("in {}, limited members reach only full members, not one another", subnet),
         kPartitionRemedy},
        classes);
  }
}

}  // namespace portcap::compare
