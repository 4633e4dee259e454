// What the ports are for, and whether those that should be alike are.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

constexpr std::size_t kPortsNamed = 8;

void ReportRoles(const PortTable& table, const Roles& roles, Report& report) {
  std::map<std::pair<Role, std::string>, std::vector<std::string>> groups;
  for (const Port& port : table.ports) {
    if (IsActive(port)) groups[{roles.Of(port), roles.Why(port)}].push_back(port.Name());
  }
  if (groups.size() < 2) return;
  Finding finding{.id = Id::kRoles,
                  .severity = Severity::kNote,
                  .cause =
                      "not all active ports are for a job's own traffic, though libraries take all "
                      "that they find",
                  .advice = "give jobs the settings of `portcap env`"};
  for (const auto& [group, names] : groups) {
    const auto& [role, why] = group;
    finding.evidence.push_back(fmt::format("{}: {}{}", NameOf(role), cli::Some(names, kPortsNamed),
                                           why.empty() ? "" : " (" + why + ")"));
  }
  report.Add(std::move(finding));
}

void CheckSubnets(const PortTable& table, const Roles& roles, Report& report) {
  std::map<std::string, std::vector<std::string>> subnets;
  for (const Port& port : table.ports) {
    const std::string subnet = hardware::SubnetOf(port);
    if (!subnet.empty() && roles.Of(port) != Role::kSwitchManagement)
      subnets[subnet].push_back(port.Name());
  }
  if (subnets.size() < 2) return;
  Finding finding{
      .id = Id::kSeveralSubnets,
      .severity = Severity::kNote,
      .cause = fmt::format("the InfiniBand ports are in {} subnets, and each reaches only its own",
                           subnets.size()),
      .advice = "`portcap env --to DEST` names the ports that reach a peer"};
  for (const auto& [subnet, names] : subnets) {
    finding.evidence.push_back(fmt::format("{}: {}", subnet, cli::Some(names, kPortsNamed)));
  }
  report.Add(std::move(finding));
}

void CheckRate(const Port& port, const std::vector<const Port*>& peers, Report& report) {
  if (!port.rate_gbps) return;
  const Port& fastest = **std::ranges::max_element(peers, {}, &Port::rate_gbps);
  // Each InfiniBand link trains at SDR first.
  const bool untrained = port.Has(Cap::kTechIb) && port.lanes && port.lanes->ends_with(" SDR");
  if (fastest.rate_gbps == port.rate_gbps && !untrained) return;
  report.Add(
      {.id = Id::kSlowLink,
       .severity = Severity::kWarning,
       .port = port.Name(),
       .cause = fmt::format("{} runs at {:g} Gb/s{}, {}", port.Name(), *port.rate_gbps,
                            port.lanes && port.Has(Cap::kTechIb) ? " (" + *port.lanes + ")" : "",
                            fastest.rate_gbps == port.rate_gbps
                                ? "the slowest that InfiniBand has"
                                : fmt::format("and {}, which is of its kind, at {:g}",
                                              fastest.Name(), *fastest.rate_gbps)),
       .advice = "check the rating of its cable, reseat it, and check the switch port's speed"});
}

// What `describe` says of most of the peers, if it says something else of the port. In a tie, the
// first port's value counts as the usual one.
template <typename Describe>
std::string UsualIfOdd(const Port& port, const std::vector<const Port*>& peers, Describe describe) {
  std::map<std::string, std::size_t> counts;
  std::string usual;
  for (const Port* peer : peers) {
    const std::string value = describe(*peer);
    if (!value.empty() && ++counts[value] > counts[usual]) usual = value;
  }
  const std::string own = describe(port);
  return own.empty() || own == usual ? "" : usual;
}

void CheckSettings(const HostFacts& subject, const Port& port,
                   const std::vector<const Port*>& peers, Report& report) {
  const hardware::Hardware& hardware = subject.facts.hardware;
  const auto firmware = [&](const Port& each) {
    const bool model_is_known = hardware.CardOf(each).board || hardware.FunctionOf(each) != nullptr;
    const bool comparable =
        model_is_known && hardware.CardOf(each).board == hardware.CardOf(port).board;
    return comparable ? each.device.firmware.value_or("") : "";
  };
  if (const std::string usual = UsualIfOdd(port, peers, firmware); !usual.empty()) {
    report.Add({.id = Id::kFirmwareDiffers,
                .severity = Severity::kWarning,
                .port = port.Name(),
                .cause = fmt::format("{} has firmware {}, and other cards of its model {}",
                                     port.device.name, firmware(port), usual),
                .advice = "give all the same firmware, and reset the card to load it"});
  }
  if (peers.size() < 3) return;
  const auto compare = [&](std::string_view what, const auto& describe) {
    const std::string usual = UsualIfOdd(port, peers, describe);
    if (usual.empty()) return;
    report.Add(
        {.id = Id::kUnlikeRails,
         .severity = Severity::kWarning,
         .port = port.Name(),
         .cause = fmt::format("{} differs from the ports of its kind in its {}", port.Name(), what),
         .evidence = {"it has: " + describe(port), "they have: " + usual},
         .advice = "set it up as they are"});
  };
  compare("MTU", [&](const Port& each) {
    const Link* link =
        each.Has(Cap::kEthAh) ? FindLink(subject.host.links, each.netdev.value_or("")) : nullptr;
    const int mtu = link != nullptr ? link->mtu : each.mtu.value_or(0);
    return mtu > 0 ? std::to_string(mtu) : "";
  });
  compare("quality of service", [&](const Port& each) {
    const std::string text = QosText(hardware.QosOf(each));
    return text.empty() && hardware.qos ? "no settings" : text;
  });
  compare("partitions", [&](const Port& each) {
    std::vector<std::string> pkeys;
    pkeys.reserve(each.pkeys.size());
    for (const PkeyEntry& entry : each.pkeys) pkeys.push_back(entry.pkey.ToString());
    std::ranges::sort(pkeys);
    return Join(pkeys, " ");
  });
}

// A card that does the bonding shows one port, which stays active, at its full rate.
void CheckBondMembers(const Host& host, const Port& port, Report& report) {
  for (const Link& member : host.links) {
    const Link* bond = member.master ? FindLink(host.links, *member.master) : nullptr;
    if (bond == nullptr || bond->kind != "bond" || !port.HasNetdev(bond->name)) continue;
    if (member.up && member.carrier != false) continue;
    const auto is_down = [](const Port* other) { return !IsActive(*other); };
    if (std::ranges::any_of(PortsUnder(host, member), is_down))
      continue;  // That has its own finding.
    report.Add(
        {.id = Id::kBondDegraded,
         .severity = Severity::kWarning,
         .port = port.Name(),
         .cause = fmt::format("{}, the bond of {}, has lost its member {}, which {}", bond->name,
                              port.Name(), member.name, member.up ? "has no carrier" : "is down"),
         .advice = member.up ? "check that member's cable and switch port" : "set it up",
         .command =
             member.up ? "" : fmt::format("ip link set dev {} up", ShellQuote(member.name))});
  }
}

}  // namespace

void CheckRails(const HostFacts& subject, const Roles& roles, Report& report) {
  const PortTable& table = subject.host.table;
  if (!subject.facts.hardware.cards)
    SkipFor(subject.facts, "cards", "the cards' models, and so their firmware", report);
  ReportRoles(table, roles, report);
  CheckSubnets(table, roles, report);
  for (const Port& port : table.ports) {
    if (!IsActive(port) || roles.Of(port) == Role::kSpare) continue;
    CheckBondMembers(subject.host, port, report);
    // Front-end ports serve networks that have nothing in common, and software has no speed.
    const bool is_software = port.device.driver == "rxe" || port.device.driver == "siw";
    if (roles.Of(port) == Role::kFrontEnd || is_software) continue;
    const std::vector<const Port*> peers = roles.Peers(port);
    CheckRate(port, peers, report);
    CheckSettings(subject, port, peers, report);
  }
}

}  // namespace portcap::doctor
