#include "portcap/tools/commands/env/command.h"

#include <fmt/core.h>

#include "portcap/tools/commands/doctor/host_facts.h"
#include "portcap/tools/commands/env/advice.h"
#include "portcap/tools/common/find_path.h"
#include "portcap/tools/common/path_view.h"
#include "portcap/tools/common/port_names.h"

namespace portcap::env {

static void DescribeSlots(Json& json, const Port& port, const GidEntry* gid,
                          const PkeyEntry* pkey) {
  json.Derived("port", port.Name());
  json.Derived("gid_index", gid != nullptr ? std::optional(gid->index) : std::nullopt);
  json.Derived("gid", gid != nullptr ? std::optional(gid->gid) : std::nullopt);
  json.Derived("gid_type", gid != nullptr ? gid->type : std::nullopt);
  json.Derived("pkey_index", pkey != nullptr ? std::optional(pkey->index) : std::nullopt);
  json.Derived("pkey", pkey != nullptr ? std::optional(pkey->pkey) : std::nullopt);
}

static void Describe(Json& json, Choice& choice) {
  DescribeSlots(json, *choice.port, choice.gid, choice.pkey);
  json.Field("netdev", choice.netdev);
}

static void Describe(Json& json, Unaided& unaided) {
  DescribeSlots(json, *unaided.pick.port, unaided.pick.gid, unaided.pick.pkey);
  json.Derived("trouble", unaided.trouble.empty() ? std::nullopt : std::optional(unaided.trouble));
}

}  // namespace portcap::env

namespace portcap::cli {
namespace {

void Explain(const env::Advice& advice) {
  for (const env::Choice& choice : advice.chosen) {
    Note(fmt::format("using     {}: {}", choice.port->Name(),
                     env::SlotText(*choice.port, choice.gid, choice.pkey)));
  }
  for (const Rejection& each : advice.left_out) {
    Note(fmt::format("left out  {}: {}", each.port, each.reason));
  }
  for (const auto& [pick, trouble] : advice.unaided) {
    Note(fmt::format(
        "unaided   {}: {}", pick.port->Name(),
        pick.skipped.empty() ? env::SlotText(*pick.port, pick.gid, pick.pkey) : "skipped"));
  }
  for (const std::string& warning : advice.warnings) Note("warning: " + warning);
}

}  // namespace

Result<Exit> Run(const EnvCommand& command, bool json) {
  const doctor::HostFacts subject =
      PORTCAP_TRY(doctor::LoadHostFacts(command.host, {.health = false}));
  const Host& host = subject.host;
  env::Job job{.library = command.library, .version = command.library_version};
  if (!job.version) job.version = subject.facts.VersionOf(std::string(NameOf(job.library)));
  if (!command.ports.empty()) {
    const PortTable named = PORTCAP_TRY(SelectPorts(host.table, command.ports));
    for (const Port& port : named.ports) job.named.push_back(FindPort(host.table, port.Name()));
  }
  if (command.destination)
    job.path = PORTCAP_TRY(PORTCAP_TRY(FindPath(host, *command.destination)));
  if (job.path && job.path->obstacle) return *job.path->obstacle;

  const env::Advice advice = PORTCAP_TRY(env::Advise(subject, job));
  if (json) {
    PORTCAP_TRY(PrintJson([&](Json& document) {
      document.Derived("library", command.library);
      document.Derived("library_version", job.version);
      document.Derived("set", advice.set);
      document.Derived("unset", advice.unset);
      document.Derived("ports", advice.chosen);
      DescribeRejections(document, advice.left_out);
      document.Derived("unaided", advice.unaided);
      document.Derived("warnings", advice.warnings);
    }));
  } else {
    if (job.version)
      Note(fmt::format("for       {} {}", NameOf(job.library), job.version->ToString()));
    Explain(advice);
    PORTCAP_TRY(Print(env::RenderShell(advice)));
  }
  return Exit::kDone;
}

}  // namespace portcap::cli
