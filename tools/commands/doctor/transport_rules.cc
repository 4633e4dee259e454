// Whether NCCL and UCX are set to use RDMA at all, and are in a state to.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/commands/env/pickers.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

void CheckNcclSwitches(const Settings& settings, Report& report) {
  const auto is_on = [&](const std::string& name) {
    return env::IndexIn(settings.values, name) > 0;
  };
  Finding finding{.id = Id::kVariableDisablesRdma,
                  .severity = Severity::kWarning,
                  .advice = "unless that is meant, turn it off"};
  if (cli::Lower(Trim(env::ValueOf(settings.values, "NCCL_NET"))) == "socket") {
    finding.cause = SettingText(settings, "NCCL_NET") + " makes NCCL use TCP";
    if (!settings.files.contains("NCCL_NET")) finding.command = "unset NCCL_NET";
  } else if (is_on("NCCL_IB_DISABLE")) {
    finding.cause = SettingText(settings, "NCCL_IB_DISABLE") + " makes NCCL use TCP";
    if (!is_on("NCCL_IBEXT_DISABLE")) {
      finding.cause += ", unless it loads a network plugin";
      finding.evidence = {
          "HPC-X's plugin obeys NCCL_IBEXT_DISABLE instead; NCCL_NET=Socket stops any"};
    }
    finding.command = "export NCCL_IB_DISABLE=0";
  } else {
    return;
  }
  report.Add(std::move(finding));
}

// NCCL passes over loopback only while it chooses for itself.
void CheckNcclSockets(const Settings& settings, Report& report) {
  const std::string value(env::ValueOf(settings.values, "NCCL_SOCKET_IFNAME"));
  const env::PortFilter filter = env::ParseNcclHca(value);
  if (!filter.excludes || !filter.Admits({.device = {.name = "lo"}})) return;
  report.Add({.id = Id::kVariableTakesLoopback,
              .severity = Severity::kWarning,
              .cause = SettingText(settings, "NCCL_SOCKET_IFNAME") +
                       " lets NCCL take loopback, where no other host can reach it",
              .advice = "exclude that too",
              .command = "export NCCL_SOCKET_IFNAME=" + ShellQuote(value + ",lo")});
}

void CheckUcxTransports(const Settings& settings, Report& report) {
  const std::string_view value = env::ValueOf(settings.values, "UCX_TLS");
  const bool excludes = value.starts_with('^');
  const std::vector<std::string_view> names = Split(value.substr(excludes ? 1 : 0), ',');
  const auto is_rdma = [](std::string_view name) {
    constexpr std::string_view kFamilies[] = {"all", "ib", "rc", "ud", "dc", "srd"};
    return std::ranges::count(kFamilies, name.substr(0, name.find_first_of("_:"))) > 0;
  };
  if (names.empty() ||
      (excludes ? std::ranges::count(names, "ib") == 0 : std::ranges::any_of(names, is_rdma)))
    return;
  report.Add({.id = Id::kVariableDisablesRdma,
              .severity = Severity::kWarning,
              .cause = SettingText(settings, "UCX_TLS") + " leaves UCX no RDMA transport",
              .advice = "unless that is meant, allow them",
              .command = "export UCX_TLS=all"});
}

void CheckUcxVersion(const HostFacts& subject, Report& report) {
  const Variables& values = subject.facts.variables->values;
  const std::optional<cli::Version> version = subject.facts.VersionOf("ucx");
  if (!version || env::ValueOf(values, "UCX_UD_VERBS_ETH_DGID_CHECK").starts_with('n')) return;
  for (const env::Pick& pick : env::UcxPicks(subject.host.table, values, *version)) {
    if (pick.gid == nullptr || !env::UcxDropsDatagrams(*version, *pick.port, *pick.gid)) continue;
    report.Add({.id = Id::kLibraryFault,
                .severity = Severity::kWarning,
                .port = pick.port->Name(),
                .cause = fmt::format(
                    "UCX {} drops its own datagrams on {}, which is not mlx5, and then hangs",
                    version->ToString(), pick.port->Name()),
                .advice = "use UCX 1.19 or later, or turn off the check that is at fault",
                .command = "export UCX_UD_VERBS_ETH_DGID_CHECK=n"});
  }
}

}  // namespace

void CheckTransports(const HostFacts& subject, Report& report) {
  const std::optional<Settings>& settings = subject.facts.variables;
  if (!settings) return;
  CheckNcclSwitches(*settings, report);
  CheckNcclSockets(*settings, report);
  CheckUcxTransports(*settings, report);
  if (settings->HasVariableOf("UCX")) CheckUcxVersion(subject, report);
  report.Skip("network plugins, and libraries that a job brings or that have no variable set",
              "see `portcap env`");
}

}  // namespace portcap::doctor
