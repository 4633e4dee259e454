#include "portcap/tools/commands/doctor/diagnose.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/commands/env/pickers.h"
#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

// The rules pass over a field of the table that is unknown.
void SkipUnknownFields(const PortTable& table, Report& report) {
  struct Field {
    const char* key;
    const char* title;
    std::optional<Cap> needed_by;
  };
  constexpr Field kFields[] = {{"link_layer", "the link layer"},
                               {"state", "the state"},
                               {"node_guid", "the node GUID"},
                               {"sm_lid", "the subnet manager's LID", Cap::kIbSa},
                               {"gids", "the GIDs", Cap::kEthAh},
                               {"pkeys", "the pkeys", Cap::kTechIb},
                               {"mtu", "the MTU", Cap::kEthAh},
                               {"read_depth", "the read depths"},
                               {"can_open", "the provider and the opening"}};
  for (const Field& field : kFields) {
    std::vector<std::string> names;
    std::string why;
    for (const Port& port : table.ports) {
      const auto reason = port.unknown.find(field.key);
      if (reason == port.unknown.end()) continue;
      if (field.needed_by && !port.Has(*field.needed_by)) continue;
      if (names.empty()) why = reason->second;
      names.push_back(port.Name());
    }
    if (!names.empty()) report.Skip(fmt::format("{} of {}", field.title, cli::Some(names, 2)), why);
  }
}

// The host without the devices that a container was not given, and with those that serve only the
// kernel in use, though no program can open them. Empty if there are none of either.
std::optional<HostFacts> AsUsedHere(const HostFacts& subject,
                                    const std::set<std::string>& withheld) {
  const auto is_kernel_only = [&](const Port& port) {
    const DeviceFacts* device = subject.facts.Of(port.device);
    return device != nullptr && device->node.access == Access::kKernelOnly;
  };
  if (withheld.empty() && std::ranges::none_of(subject.host.table.ports, is_kernel_only))
    return std::nullopt;
  HostFacts own = subject;
  std::vector<Port>& ports = own.host.table.ports;
  std::erase_if(ports, [&](const Port& port) { return withheld.contains(port.device.name); });
  for (Port& port : ports) {
    if (is_kernel_only(port)) port.device.can_open.reset();
  }
  return own;
}

}  // namespace

void SkipFor(const Facts& facts, const std::string& field, std::string what, Report& report) {
  const auto reason = facts.unknown.find(field);
  report.Skip(std::move(what),
              reason != facts.unknown.end() ? reason->second : "the snapshot does not hold that");
}

std::vector<const Port*> PortsUnder(const Host& host, const Link& link) {
  std::vector<const Port*> ports;
  for (const Port& port : host.table.ports) {
    if (port.HasNetdev(link.name)) ports.push_back(&port);
  }
  return ports;
}

const Link* SharedBond(const Host& host, const Port& port) {
  for (const Link& link : host.links) {
    if (link.kind != "bond" || !port.HasNetdev(link.name)) continue;
    const auto on_another_member = [&](const Port* other) { return other->netdev != port.netdev; };
    if (std::ranges::any_of(PortsUnder(host, link), on_another_member)) return &link;
  }
  return nullptr;
}

bool IsOurs(const Host& host, const Port& port, const GidEntry& entry) {
  if (!entry.netdev || !port.Has(Cap::kEthAh)) return true;
  if (!port.HasNetdev(*entry.netdev)) return false;
  // Each pod calls its interface net1, so the name alone proves little.
  const IpAddress address = IpAddress::FromGid(entry.gid);
  if (!host.ip || address.IsLinkLocal()) return true;
  return std::ranges::any_of(host.ip->addresses, [&](const LocalAddress& local) {
    return local.prefix.address == address;
  });
}

const GidEntry* RoutableGid(const Host& host, const Port& port) {
  const auto rank = [](const GidEntry& entry) {
    return std::tuple(entry.type != GidType::kRoceV2,
                      IpAddress::FromGid(entry.gid).family != Family::kInet, entry.index);
  };
  if (!port.Has(Cap::kEthAh)) return nullptr;
  const GidEntry* best = nullptr;
  for (const GidEntry& entry : port.gids) {
    if (IpAddress::FromGid(entry.gid).IsLinkLocal() || !IsOurs(host, port, entry)) continue;
    if (best == nullptr || rank(entry) < rank(*best)) best = &entry;
  }
  return best;
}

std::string GidText(const GidEntry& entry) {
  return fmt::format("index {} ({}, {}{})", entry.index, IpAddress::FromGid(entry.gid).ToString(),
                     cli::TitleOf(entry.type), entry.netdev ? ", on " + *entry.netdev : "");
}

std::string StateText(const Port& port) {
  return fmt::format("{} is {}", port.Name(), port.state ? NameOf(*port.state) : "unknown");
}

std::string SettingText(const Settings& settings, const std::string& name) {
  const auto file = settings.files.find(name);
  return fmt::format("{}={}{}", name, env::ValueOf(settings.values, name),
                     file == settings.files.end() ? "" : " (in " + file->second + ")");
}

Report Diagnose(const HostFacts& subject, const Question& question) {
  Report report;
  // Of the host as a whole, only what is absent or misnamed concerns a container.
  const std::optional<HostFacts> narrowed = AsUsedHere(subject, CheckWithheld(subject, report));
  const HostFacts& own = narrowed ? *narrowed : subject;
  const Roles roles_on_host(subject.host, subject.facts.hardware);
  const Roles roles = narrowed ? Roles(own.host, own.facts.hardware) : roles_on_host;

  CheckExpectations(own, roles, question, report);
  CheckPorts(own, roles, report);
  CheckCards(subject, roles_on_host, report);
  CheckRouting(own, question, report);
  CheckVariables(subject, roles_on_host, question, report);
  CheckTransports(own, report);
  if (!own.host.table.ports.empty()) {
    CheckRails(own, roles, report);
    CheckGpus(own, roles, report);
    CheckQos(own, roles, report);
    CheckPartitions(own, report);
    CheckAddresses(own, roles, question, report);
    CheckAccess(own, report);
    SkipUnknownFields(own.host.table, report);
    CheckCounters(own, report);
    CheckActivity(own, report);
    report.Skip("cables' signals, and settings in the cards' firmware", "use the vendor's tools");
  }
  report.Skip("the kernel's log", "run: dmesg | portcap decode");
  report.Skip("switches and peers", "use `portcap ping`, or `portcap compare` on snapshots");
  report.findings = cli::GravestFirst(MergeRepeats(subject.host.table, report.findings));
  return report;
}

}  // namespace portcap::doctor
