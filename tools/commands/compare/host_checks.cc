#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"
#include "portcap/tools/commands/doctor/diagnose.h"

namespace portcap::compare {
namespace {

using enum Severity;

constexpr const char* kAskDoctor = "run `portcap doctor` there, or here with --snapshot";

// doctor's findings that keep a host from its peers, each with the mildest severity that does. A
// warning about one device of several is left out, since a pod is often given only one.
constexpr std::pair<doctor::Id, Severity> kHostFaults[] = {
    {doctor::Id::kDeviceUnreadable, kWarning},
    {doctor::Id::kZeroNodeGuid, kWarning},
    {doctor::Id::kNoPortMapper, kWarning},
    {doctor::Id::kPkeyMissing, kWarning},
    {doctor::Id::kGidMissing, kWarning},
    {doctor::Id::kGidAmbiguous, kWarning},
    {doctor::Id::kStaleGid, kWarning},
    {doctor::Id::kOldKernelNamespace, kWarning},
    {doctor::Id::kVariableTakesLoopback, kWarning},
    {doctor::Id::kLibraryFault, kWarning},
    {doctor::Id::kSharedSubnet, kWarning},
    {doctor::Id::kCmNodeUnusable, kWarning},
    {doctor::Id::kMemoryLock, kWarning},
    {doctor::Id::kManagementQpFailed, kWarning},
    {doctor::Id::kVariableMalformed, kWarning},
    {doctor::Id::kVariableDisablesRdma, kWarning},
    {doctor::Id::kVariableUnknownPort, kWarning},
    {doctor::Id::kVariableUnusablePort, kWarning},
    {doctor::Id::kVariableMixesLinks, kWarning},
    {doctor::Id::kVariableGidEmpty, kWarning},
    {doctor::Id::kVariableGidUnroutable, kWarning},
    {doctor::Id::kVariablePkey, kWarning},
    {doctor::Id::kNoGid, kError},
    {doctor::Id::kVerbsModuleMissing, kError},
    {doctor::Id::kVerbsNodeMissing, kError},
    {doctor::Id::kVerbsNodeDenied, kError},
    {doctor::Id::kNoProvider, kError},
    {doctor::Id::kCannotOpen, kError},
};

bool StopsAHost(const doctor::Finding& finding) {
  return std::ranges::any_of(kHostFaults, [&](const auto& fault) {
    return finding.id == fault.first &&
           (finding.severity == kError || finding.severity == fault.second);
  });
}

bool MayBeActive(const Port& port) { return !port.state || IsActive(port); }

// The hosts on which a port of one name works, and those on which it does not.
struct PortSides {
  Side active{"active"};
  Side down{"not active"};
  Side usable{"usable"};
  Side unusable{"cannot be opened, or has no GID"};
};

void AddNote(Report& report, const char* id, const char* cause, const char* remedy,
             const Side& side) {
  if (!side.hosts.empty()) report.Add({id, kNote, cause, remedy, {side}});
}

}  // namespace

void CheckStates(std::span<const NamedSnapshot> members, Report& report) {
  Side dead{"no active port"};
  std::map<std::string, PortSides> by_name;
  for (const NamedSnapshot& member : members) {
    const std::vector<Port>& ports = member.host.table.ports;
    if (std::ranges::none_of(ports, MayBeActive)) {
      dead.hosts.push_back(member.name);
      continue;
    }
    for (const Port& port : ports) {
      PortSides& sides = by_name[port.Name()];
      (MayBeActive(port) ? sides.active : sides.down).hosts.push_back(member.name);
      if (IsActive(port))
        (IsUsable(member, port) ? sides.usable : sides.unusable).hosts.push_back(member.name);
    }
  }
  if (!dead.hosts.empty())
    report.Add({"no_active_port", kError, "some hosts cannot use RDMA at all", kAskDoctor, {dead}});
  for (const auto& [name, sides] : by_name) {
    if (!sides.active.hosts.empty() && !sides.down.hosts.empty()) {
      report.Add({"port_down",
                  kWarning,
                  "a port that others use is not active",
                  kAskDoctor,
                  {sides.active, sides.down},
                  {name}});
    }
    if (!sides.usable.hosts.empty() && !sides.unusable.hosts.empty()) {
      report.Add({"port_unusable",
                  kWarning,
                  "a port that others use is active, but programs cannot use it",
                  kAskDoctor,
                  {sides.usable, sides.unusable},
                  {name}});
    }
  }
}

void CheckHostFaults(std::span<const NamedSnapshot> members, Report& report) {
  // The hosts by doctor's cause, for each of its ids and severities.
  std::map<std::pair<doctor::Id, Severity>, std::map<std::string, std::vector<std::string>>> faults;
  for (const NamedSnapshot& member : members) {
    for (const doctor::Finding& finding : doctor::Diagnose(member).findings) {
      if (StopsAHost(finding))
        faults[{finding.id, finding.severity}][finding.cause].push_back(member.name);
    }
  }
  for (auto& [kind, causes] : faults) {
    Finding finding{std::string(NameOf(kind.first)), kind.second,
                    kind.second == kError ? "a fault stops some hosts, whatever their peers"
                                          : "a fault stops some programs on these hosts",
                    kAskDoctor};
    for (auto& [cause, hosts] : causes) finding.sides.push_back({cause, std::move(hosts)});
    report.Add(std::move(finding));
  }
}

void NoteUnchecked(std::span<const NamedSnapshot> members, Report& report) {
  Side no_routes{"taken from a sysroot"};
  Side unjudged{"a port that was not checked"};
  for (const NamedSnapshot& member : members) {
    const std::vector<Port>& ports = member.host.table.ports;
    const auto unread = [](const Port& port) {
      return !port.state || (IsActive(port) &&
                             std::ranges::any_of(std::array{"gids", "pkeys"}, [&](const char* key) {
                               return port.unknown.contains(key);
                             }));
    };
    const auto judged = [&](const Port& port) {
      return IsActive(port) && HasConnectionManager(port) && IsUsable(member, port);
    };
    if (!member.host.ip) no_routes.hosts.push_back(member.name);
    if (std::ranges::any_of(ports, unread) ||
        (std::ranges::any_of(ports, IsActive) && std::ranges::none_of(ports, judged)))
      unjudged.hosts.push_back(member.name);
  }
  AddNote(report, "routes_unknown",
          "addresses and routes were not checked where a snapshot has none",
          "run `portcap snapshot` on the host itself", no_routes);
  AddNote(report, "ports_unchecked",
          "some ports were not fully read, cannot be used, or have no connection manager",
          kAskDoctor, unjudged);
}

}  // namespace portcap::compare
