#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"
#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/reach.h"

namespace portcap::compare {
namespace {

using enum Severity;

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

std::string_view TransportName(const Port& port) {
  return HasConnectionManager(port) ? cli::TransportOf(port) : cli::TitleOf(port.protocol);
}

// The hosts by their transports among these ends, if some have none in common. Otherwise empty.
std::vector<Class> WithNoTransportInCommon(const Ends& ends) {
  std::map<const NamedSnapshot*, std::set<std::string>> transports;
  for (const End* end : ends) transports[end->member].emplace(TransportName(*end->port));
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

// Those of the port's GIDs that a peer could be given.
std::string FamiliesOf(const End& end) {
  std::set<Family> families;
  for (const GidEntry& entry : end.port->gids) {
    const IpAddress address = IpAddress::FromGid(entry.gid);
    if (!address.IsLinkLocal()) families.insert(address.family);
  }
  return families.size() == 1 ? fmt::format("only {}", TitleOf(*families.begin())) : "";
}

hardware::Qos QosOf(const End& end) { return end.member->facts.hardware.QosOf(*end.port); }

bool MarkOrPauseUnlike(const End& here, const End& there) {
  const hardware::Qos a = QosOf(here);
  const hardware::Qos b = QosOf(there);
  const auto known_to_differ = [](const auto& x, const auto& y) { return x && y && x != y; };
  // No class is the same as class 0.
  return known_to_differ(a.pfc, b.pfc) || known_to_differ(a.trust, b.trust) ||
         a.forced_class.value_or(0) != b.forced_class.value_or(0);
}

}  // namespace

void CheckTransports(const Networks& networks, Report& report) {
  const Ends all = networks.All();
  if (const std::vector<Class> apart = WithNoTransportInCommon(networks.AllWithOthers());
      !apart.empty()) {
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

void CheckAddressFamilies(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kEthAh)) return;
  const std::vector<Class> classes = Classify(island, FamiliesOf);
  if (classes.size() < 2) return;
  report.Add({"address_family", kError, "the ports have no address family in common",
              "give every port an IPv4 address, or every port an IPv6 address"},
             classes);
}

void CheckReadDepths(const Ends& island, Report& report) {
  const auto describe = [](const End& end) -> std::string {
    const auto& depth = end.port->device.read_depth;
    return depth ? fmt::format("read depth {} out, {} in", depth->outgoing, depth->incoming) : "";
  };
  const std::vector<Class> classes = Classify(island, describe);
  if (classes.size() < 2) return;
  int lowest = classes.front().first().port->device.read_depth->outgoing;
  for (const Class& each : classes) {
    const ReadDepthLimits& depth = *each.first().port->device.read_depth;
    lowest = std::min({lowest, depth.outgoing, depth.incoming});
  }
  report.Add(
      {"read_depth", kWarning,
       "the read depths differ, so a program fails if it takes its peer's depth or assumes its own",
       fmt::format("use at most {0} for max_rd_atomic and max_dest_rd_atomic; in perftest, -o {0}",
                   lowest)},
      classes);
}

void CheckQualityOfService(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kEthAh)) return;
  const auto describe = [](const End& end) { return hardware::QosText(QosOf(end)); };
  const std::vector<Class> classes = Clashing(Classify(island, describe), MarkOrPauseUnlike);
  if (classes.empty()) return;
  report.Add({"qos", kWarning,
              "the ports differ in PFC, trust mode or forced traffic class, so packets are dropped "
              "under load",
              "give all ports the switch's settings, with dcb or mlnx_qos"},
             classes);
}

}  // namespace portcap::compare
