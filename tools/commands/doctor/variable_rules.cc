// Whether NCCL's and UCX's variables name ports, GIDs and pkeys that work here.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/commands/env/pickers.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

using env::Pick;
using env::PortFilter;

struct Library {
  const char* name;
  const char* ports;  // These three are variables.
  const char* gid;
  const char* pkey;
  const char* automatic;  // The value of `gid` that leaves the choice to the library.
  const char* exact;      // What goes before a list of ports that are not prefixes.
  bool is_nccl;           // It takes a pkey's index, and one link layer. UCX also takes netdevs.
  PortFilter (*parse)(std::string_view);
  env::Picker pick;
};

constexpr Library kLibraries[] = {{"NCCL", "NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_IB_PKEY", "-1",
                                   "=", true, env::ParseNcclHca, env::NcclPicks},
                                  {"UCX", "UCX_NET_DEVICES", "UCX_IB_GID_INDEX", "UCX_IB_PKEY",
                                   "auto", "", false, env::ParseUcxNetDevices, env::UcxPicks}};

// NCCL takes an iWARP or a raw port, but cannot connect over it.
bool Works(const Pick& pick) { return pick.skipped.empty() && pick.port->Has(Cap::kIbCm); }

// One library's settings on one host.
class Review {
 public:
  Review(const Library& library, const HostFacts& subject, const Roles& roles, Report& report)
      : library_(library),
        host_(subject.host),
        roles_(roles),
        installed_(subject.facts.VersionOf(cli::Lower(library.name))),
        settings_(*subject.facts.variables),
        report_(report),
        filter_(library.parse(Value(library.ports))),
        picks_(library.pick(host_.table, settings_.values, Version())) {}

  void Run(const Path* path) {
    if (library_.is_nccl && env::IndexIn(settings_.values, "NCCL_IB_DISABLE") > 0) return;
    for (const PortFilter::Entry& entry : filter_.entries) CheckEntry(entry);
    CheckPortSyntax();
    CheckLinkLayers();
    CheckRoles();
    CheckGidSyntax();
    CheckPkeySyntax();
    for (const Pick& pick : picks_) {
      if (Wanted(*pick.port)) CheckGid(pick);
      if (Works(pick)) CheckPkey(pick);
    }
    if (path != nullptr) CheckPath(*path);
  }

 private:
  std::string Value(const std::string& name) const {
    return std::string(env::ValueOf(settings_.values, name));
  }

  std::string Quote(const std::string& name) const { return SettingText(settings_, name); }

  cli::Version Version() const { return installed_.value_or(env::kNewest); }

  std::optional<int> ForcedGid() const { return env::IndexIn(settings_.values, library_.gid); }

  // Unlike a Pick, it does not depend on the GID.
  bool Wanted(const Port& port) const {
    return filter_.Admits(port) && IsActive(port) && port.Has(Cap::kIbCm) &&
           port.device.can_open != false;
  }

  std::string SelectCommand(const std::vector<const Port*>& ports) const {
    std::vector<std::string> names;
    names.reserve(ports.size());
    for (const Port* port : ports) {
      names.push_back(fmt::format("{}:{}", port->device.name, port->number));
    }
    if (names.empty()) return "";
    return fmt::format("export {}={}", library_.ports,
                       ShellQuote(library_.exact + Join(names, ",")));
  }

  // Of the working ports that the variable selects, or else of all, those of the commoner link
  // layer.
  std::string SelectWorkingPorts() const {
    const bool any = std::ranges::any_of(picks_, Works);
    std::vector<const Port*> infiniband;
    std::vector<const Port*> ethernet;
    for (const Pick& pick : any ? picks_ : library_.pick(host_.table, {}, Version())) {
      if (!Works(pick) || (!any && roles_.Of(*pick.port) != Role::kCompute)) continue;
      (pick.port->Has(Cap::kTechIb) ? infiniband : ethernet).push_back(pick.port);
    }
    return SelectCommand(infiniband.size() >= ethernet.size() ? infiniband : ethernet);
  }

  void ReportPorts(Id id, std::optional<std::string> port, const std::string& fault) {
    const bool none_left = std::ranges::none_of(
        host_.table.ports, [&](const Port& candidate) { return Wanted(candidate); });
    report_.Add({.id = id,
                 .severity = filter_.excludes ? Severity::kNote : ErrorIf(none_left),
                 .port = std::move(port),
                 .cause = fmt::format("{} {}", Quote(library_.ports), fault),
                 .advice = "name only ports that work",
                 .command = SelectWorkingPorts()});
  }

  void CheckEntry(const PortFilter::Entry& entry) {
    const auto matches = [&](const Port& port) { return entry.Matches(port); };
    if (std::ranges::none_of(host_.table.ports, matches)) {
      const bool netdev = FindLink(host_.links, entry.text) != nullptr;
      if (!library_.is_nccl && (netdev || (!host_.ip && !entry.port))) return;
      return ReportPorts(Id::kVariableUnknownPort, std::nullopt,
                         fmt::format("names {}, which is {}", entry.text,
                                     netdev ? "a netdev, not an RDMA device" : "no port here"));
    }
    std::vector<const Port*> named;
    std::vector<std::string> unmeant;
    for (const Pick& pick : picks_) {
      const Port& port = *pick.port;
      if (!matches(port)) continue;
      if (port.device.name == entry.device) named.push_back(&port);
      if (std::ranges::count(filter_.entries, port.device.name, &PortFilter::Entry::device) == 0) {
        unmeant.push_back(port.Name());
      }
    }
    if (!named.empty() && !unmeant.empty()) ReportPrefix(entry, unmeant);
    if (!filter_.excludes) CheckNamedPorts(entry, named);
  }

  // A device with an idle second port is named rightly, as is a prefix that takes idle ports.
  void CheckNamedPorts(const PortFilter::Entry& entry, const std::vector<const Port*>& named) {
    const auto serves = [&](const Port& port) { return entry.Matches(port) && Wanted(port); };
    if (std::ranges::any_of(host_.table.ports, serves)) return;
    const Port& port = !named.empty()
                           ? *named.front()
                           : *std::ranges::find_if(host_.table.ports,
                                                   [&](const Port& p) { return entry.Matches(p); });
    if (!port.state ||
        (IsActive(port) && !HasConnectionManager(port) && !OffersOnlyRawPackets(port)))
      return;
    ReportPorts(
        Id::kVariableUnusablePort, port.Name(),
        fmt::format("names {}, which {}", port.Name(),
                    !IsActive(port)        ? "is not active"
                    : port.Has(Cap::kIwCm) ? "is iWARP, and connects only through rdma_cm"
                    : OffersOnlyRawPackets(port)
                        ? "has RoCE turned off (see devlink's enable_roce), or is a representor"
                        : "cannot be opened"));
  }

  void ReportPrefix(const PortFilter::Entry& entry, const std::vector<std::string>& unmeant) {
    std::string exact = Value(library_.ports);
    exact.insert(filter_.excludes ? 1 : 0, library_.exact);
    report_.Add({.id = Id::kVariableTakesMore,
                 .severity = Severity::kWarning,
                 .cause = fmt::format("in {}, {} is a prefix, and also matches {}",
                                      Quote(library_.ports), entry.device, cli::Some(unmeant, 4)),
                 .advice = "ask for exact names",
                 .command = fmt::format("export {}={}", library_.ports, ShellQuote(exact))});
  }

  // Older releases compare each entry, as it stands, with each port's whole name.
  void CheckPortSyntax() {
    if (library_.is_nccl || installed_ >= env::kUcxWithPatterns) return;
    const auto is_pattern = [&](const PortFilter::Entry& entry) {
      const auto matches = [&](const Port& port) { return entry.Matches(port); };
      return !entry.port && std::ranges::any_of(host_.table.ports, matches);
    };
    const bool has_range = Value(library_.ports).find('[') != std::string::npos;
    if (!filter_.excludes && !has_range && std::ranges::none_of(filter_.entries, is_pattern))
      return;
    std::vector<const Port*> meant;
    for (const Port& port : host_.table.ports) {
      if (Wanted(port)) meant.push_back(&port);
    }
    report_.Add({.id = Id::kVariableMalformed,
                 .severity = ErrorIf(installed_.has_value()),
                 .cause = fmt::format("in {}, UCX {} matches only whole names with their ports",
                                      Quote(library_.ports),
                                      installed_ ? installed_->ToString() : "up to 1.20"),
                 .advice = "name each port",
                 .command = SelectCommand(meant)});
  }

  void CheckRoles() {
    std::vector<const Port*> compute;
    std::vector<std::string> others;
    for (const Pick& pick : picks_) {
      const Port& port = *pick.port;
      if (!Works(pick)) continue;
      if (roles_.Of(port) == Role::kCompute) {
        compute.push_back(&port);
      } else {
        others.push_back(fmt::format("{} has the role {}: {}", port.Name(), NameOf(roles_.Of(port)),
                                     roles_.Why(port)));
      }
    }
    if (filter_.entries.empty() || compute.empty() || others.empty() || MixesLinkLayers()) return;
    report_.Add(
        {.id = Id::kVariableMixesRoles,
         .severity = Severity::kWarning,
         .cause = Quote(library_.ports) + " selects other ports along with the compute ports",
         .evidence = others,
         .advice = "select the compute ports",
         .command = SelectCommand(compute)});
  }

  bool MixesLinkLayers() const {
    std::set<bool> infiniband;
    for (const Pick& pick : picks_) {
      if (Works(pick)) infiniband.insert(pick.port->Has(Cap::kTechIb));
    }
    return library_.is_nccl && infiniband.size() > 1;
  }

  void CheckLinkLayers() {
    if (filter_.entries.empty() || !MixesLinkLayers()) return;
    report_.Add({.id = Id::kVariableMixesLinks,
                 .severity = Severity::kWarning,
                 .cause = Quote(library_.ports) +
                          " selects both InfiniBand and RoCE ports, which cannot reach each other",
                 .advice = "select one kind",
                 .command = SelectWorkingPorts()});
  }

  void CheckGidSyntax() {
    const std::string value(Trim(Value(library_.gid)));
    if (library_.is_nccl && value == library_.automatic && Version() < env::kNcclWithGidChoice) {
      return report_.Add(
          {.id = Id::kVariableMalformed,
           .severity = Severity::kError,
           .cause =
               fmt::format("{} is no index to NCCL {}", Quote(library_.gid), Version().ToString()),
           .advice = "use NCCL 2.21 or later, or the settings of `portcap env nccl`"});
    }
    if (value.empty() || value == library_.automatic || ParseNumber<int>(value)) return;
    report_.Add({.id = Id::kVariableMalformed,
                 .severity = Severity::kWarning,
                 .cause = Quote(library_.gid) + " is not an index",
                 .advice = fmt::format("let {} choose", library_.name),
                 .command = fmt::format("export {}={}", library_.gid, library_.automatic)});
  }

  // One index serves all ports, so it is offered only if it suits them all.
  void AdviseGid(const Port& port, Finding& finding) const {
    const GidEntry* best = RoutableGid(host_, port);
    if (best == nullptr && port.Has(Cap::kEthAh)) {
      finding.advice =
          fmt::format("give the port an address, or leave it out of {}", library_.ports);
      return;
    }
    const auto agrees = [&](const Port& other) {
      if (!Wanted(other) || !other.Has(Cap::kEthAh)) return library_.is_nccl || !Wanted(other);
      const GidEntry* theirs = RoutableGid(host_, other);
      return theirs == nullptr || theirs->index == best->index;
    };
    if (best != nullptr && std::ranges::all_of(host_.table.ports, agrees)) {
      finding.advice = "use " + GidText(*best);
      finding.command = fmt::format("export {}={}", library_.gid, best->index);
    } else if (ForcedGid() && (!library_.is_nccl || Version() >= env::kNcclWithGidChoice)) {
      finding.advice = fmt::format("no index suits every port, so let {} choose", library_.name);
      finding.command = fmt::format("export {}={}", library_.gid, library_.automatic);
    } else {
      finding.advice = "no index suits every port; `portcap env` writes settings that do";
    }
  }

  void CheckGid(const Pick& pick) {
    const Port& port = *pick.port;
    const std::optional<int> forced = ForcedGid();
    // NCCL ignores the variable on InfiniBand.
    if (!port.Has(Cap::kEthAh) && (library_.is_nccl || !forced)) return;
    if (port.unknown.contains("gids") || (!forced && !Works(pick))) return;
    const GidEntry* best = RoutableGid(host_, port);
    if (!forced && best == nullptr) return;

    const int index = forced.value_or(pick.gid_index);
    const GidEntry* gid = env::GidAt(port, index);
    const std::string takes = fmt::format(
        "{} GID {} of {}",
        forced ? Quote(library_.gid) + " names" : fmt::format("{} picks", library_.name), index,
        port.Name());
    Finding finding{.port = port.Name()};
    if (gid == nullptr || !IsOurs(host_, port, *gid)) {
      finding.id = Id::kVariableGidEmpty;
      finding.severity = Severity::kError;
      finding.cause = takes + (gid == nullptr ? ", which is empty in this network namespace"
                                              : ", which belongs to another network namespace");
    } else if (const bool local = IpAddress::FromGid(gid->gid).IsLinkLocal();
               best != nullptr && (local || gid->type != best->type)) {
      finding.id = Id::kVariableGidUnroutable;
      finding.severity = Severity::kWarning;
      finding.cause = fmt::format("{}, which is {} and crosses no router", takes,
                                  local ? "link-local" : "RoCE v1");
    } else {
      return;
    }
    if (gid != nullptr) finding.evidence = {GidText(*gid)};
    AdviseGid(port, finding);
    with_bad_gid_.insert(&port);
    report_.Add(std::move(finding));
  }

  void CheckPkeySyntax() {
    const Pkey pkey = Pkey::Parse(Value(library_.pkey)).value_or(Pkey{});
    if (library_.is_nccl || !pkey.full_member()) return;
    report_.Add(
        {.id = Id::kVariablePkey,
         .severity = Severity::kError,
         .cause = Quote(library_.pkey) + " has the membership bit, so UCX uses no port",
         .advice = "give the partition alone",
         .command = fmt::format("export {}={}", library_.pkey, Pkey{pkey.partition()}.ToString())});
  }

  void CheckPkey(const Pick& pick) {
    const Port& port = *pick.port;
    const PkeyEntry* full = env::FirstFullMember(port);
    if (Value(library_.pkey).empty() || port.unknown.contains("pkeys")) return;
    if (!port.Has(Cap::kTechIb)) return;
    if (pick.pkey != nullptr && (pick.pkey->pkey.full_member() || full == nullptr)) return;
    Finding finding{
        .id = Id::kVariablePkey,
        .severity = ErrorIf(pick.pkey == nullptr),
        .port = port.Name(),
        .cause = fmt::format("{} names {} {}", Quote(library_.pkey),
                             pick.pkey ? "a limited membership of" : "no pkey of", port.Name()),
        .advice =
            fmt::format("give the {} of a full membership", library_.is_nccl ? "index" : "value")};
    if (full != nullptr) {
      finding.command = fmt::format(
          "export {}={}", library_.pkey,
          library_.is_nccl ? std::to_string(full->index) : Pkey{full->pkey.partition()}.ToString());
    }
    report_.Add(std::move(finding));
  }

  void CheckPath(const Path& path) {
    const auto pick = std::ranges::find(picks_, path.port.Name(),
                                        [](const Pick& each) { return each.port->Name(); });
    if (pick == picks_.end() || !path.port.Has(Cap::kIbCm)) return;
    const std::string way =
        fmt::format("the path to {} is by {}", ToString(path.destination), path.port.Name());
    Finding finding{.id = Id::kVariableMissesPath,
                    .severity = Severity::kWarning,
                    .port = path.port.Name(),
                    .advice = "follow the path"};
    if (!filter_.Admits(path.port)) {
      finding.cause = fmt::format("{}, which {} leaves out", way, Quote(library_.ports));
      finding.command = SelectCommand({pick->port});
    } else if (path.port.Has(Cap::kEthAh) && pick->gid != nullptr && path.gid &&
               pick->gid_index != path.gid->index && !with_bad_gid_.contains(pick->port)) {
      finding.cause = fmt::format("{} and GID {}, but {} takes {}", way, GidText(*path.gid),
                                  library_.name, GidText(*pick->gid));
      finding.command = fmt::format("export {}={}", library_.gid, path.gid->index);
    } else {
      return;
    }
    report_.Add(std::move(finding));
  }

  const Library& library_;
  const Host& host_;
  const Roles& roles_;
  const std::optional<cli::Version> installed_;
  const Settings& settings_;
  Report& report_;
  const PortFilter filter_;
  const std::vector<Pick> picks_;
  std::set<const Port*> with_bad_gid_;
};

}  // namespace

void CheckVariables(const HostFacts& subject, const Roles& roles, const Question& question,
                    Report& report) {
  const std::optional<Settings>& settings = subject.facts.variables;
  if (!settings) return SkipFor(subject.facts, "variables", "NCCL's and UCX's variables", report);
  const Path* path = question.path && *question.path ? &**question.path : nullptr;
  for (const Library& library : kLibraries) {
    if (settings->HasVariableOf(library.name)) Review(library, subject, roles, report).Run(path);
  }
}

}  // namespace portcap::doctor
