// Whether RoCE traffic gets flow control, or at least congestion control.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/commands/env/pickers.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

using hardware::Qos;
using hardware::TrafficClass;

void CheckFlowControl(const Host& host, const Port& port, const Qos& qos, Report& report) {
  Finding finding{.id = Id::kLossyRoce,
                  .severity = Severity::kWarning,
                  .port = port.Name(),
                  .evidence = {QosText(qos)}};
  if (qos.pfc == 0) {
    finding.severity = WarningIf(qos.ecn == 0);
    finding.cause = fmt::format("{} has {}, so a busy switch drops its packets", port.Name(),
                                qos.ecn == 0 ? "neither PFC nor ECN" : "no PFC");
    finding.advice =
        "unless the fabric is meant to be lossy, turn PFC on for RoCE's priority, here and on the "
        "switches";
  } else if (qos.pfc && qos.trust == hardware::Trust::kPcp &&
             !hardware::HasNetdevOfKind(host, port, "vlan")) {
    finding.cause = port.Name() + " has PFC, but takes priorities from VLAN tags, and has no VLAN";
    finding.advice = "trust the DSCP, as with: mlnx_qos -i NETDEV --trust dscp";
  } else if (qos.forced_class && IsLossless(qos, *qos.forced_class) == false) {
    finding.cause = fmt::format("{} forces traffic class {}, whose priority has no PFC",
                                port.Name(), *qos.forced_class);
    finding.advice = "force a class whose DSCP maps to a priority with PFC";
  } else {
    finding.id = Id::kRoceQos;
    finding.severity = Severity::kNote;
    finding.cause = fmt::format("{} has {}", port.Name(), QosText(qos));
    finding.evidence.clear();
    finding.advice = "the switches must agree; `portcap env` gives a job the traffic class";
  }
  report.Add(std::move(finding));
}

// QPs that a library makes through DevX escape a forced class, and keep the library's own.
void CheckClass(const Settings& settings, const Port& port, const Qos& qos, Report& report) {
  struct Library {
    const char* name;
    const char* variable;
    TrafficClass unaided;
  };
  constexpr Library kUsers[] = {{"NCCL", "NCCL_IB_TC", 0}, {"UCX", "UCX_IB_TRAFFIC_CLASS", 106}};
  const std::optional<TrafficClass> intended = IntendedClass(qos);
  if (!intended) return;
  for (const auto& [name, variable, unaided] : kUsers) {
    if (!settings.HasVariableOf(name)) continue;
    const auto given = ParseNumber<TrafficClass>(Trim(env::ValueOf(settings.values, variable)));
    const TrafficClass used = given.value_or(unaided);
    if (used >> 2 == *intended >> 2 || (!qos.forced_class && IsLossless(qos, used) == true))
      continue;
    report.Add(
        {.id = Id::kTrafficClass,
         .severity = Severity::kWarning,
         .port = port.Name(),
         .cause = fmt::format(
             "{} traffic class {}, but {} is set up for {}, and may lose packets of another",
             given ? SettingText(settings, variable) + " gives" : fmt::format("{} uses", name),
             used, port.Name(), *intended),
         .advice = "use that class",
         .command = fmt::format("export {}={}", variable, *intended)});
  }
}

}  // namespace

void CheckQos(const HostFacts& subject, const Roles& roles, Report& report) {
  const Facts& facts = subject.facts;
  std::vector<std::string> without_pfc;
  std::vector<std::string> without_ecn;
  bool any = false;
  for (const Port& port : subject.host.table.ports) {
    if (!IsActive(port) || !port.Has(Cap::kEthAh) || roles.Of(port) == Role::kSpare) continue;
    any = true;
    const Qos qos = facts.hardware.QosOf(port);
    if (!qos.pfc) without_pfc.push_back(port.Name());
    if (!qos.ecn) without_ecn.push_back(port.Name());
    if (roles.Of(port) != Role::kCompute || QosText(qos).empty()) continue;
    CheckFlowControl(subject.host, port, qos, report);
    if (facts.variables) CheckClass(*facts.variables, port, qos, report);
  }
  if (!any) return;
  if (!facts.hardware.qos)
    return SkipFor(facts, "qos", "PFC, trust, ECN and the traffic class", report);
  if (!without_pfc.empty()) {
    report.Skip("PFC and the DSCP map of " + cli::Some(without_pfc, 2),
                "only a live physical function with DCB tells them");
  }
  if (!without_ecn.empty()) {
    report.Skip("ECN of " + cli::Some(without_ecn, 2), "only NVIDIA's own drivers show it");
  }
  report.Skip("global pause", "run: ethtool --show-pause NETDEV");
}

}  // namespace portcap::doctor
