#include "portcap/tools/commands/env/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/env/settings.h"

namespace portcap::env {
namespace {

// The shell's quoting is no help against the library's own syntax.
std::string CheckName(const Port& port, std::string_view special) {
  const std::string& name = port.device.name;
  const bool fits = name.find_first_of(special) == std::string::npos && Printable(name) == name;
  return fits ? ""
              : "its name cannot be written in these settings; see: rdma dev set DEV name NAME";
}

std::string HandWiredDemand(const Port& port) {
  if (port.Has(Cap::kIwCm)) return "it is iWARP, which connects only through rdma_cm";
  return CheckName(port, ",:^[");
}

std::string LibfabricDemand(const Port& port) {
  if (OffersSrd(port)) return CheckName(port, ",");
  if (!port.netdev && port.netdevs.empty()) return "it has no netdev, which rdma_cm needs";
  const auto plain = [](const std::string& name) { return Printable(name) == name; };
  return std::ranges::all_of(port.netdevs, plain) ? CheckName(port, "")
                                                  : "a netdev's name has control characters";
}

// The variable is expanded without quotes.
std::string PerftestDemand(const Port& port) { return CheckName(port, " *?["); }

Demand DemandOf(Library library) {
  if (library == Library::kLibfabric) return LibfabricDemand;
  return library == Library::kPerftest ? PerftestDemand : HandWiredDemand;
}

}  // namespace

Result<Advice> Advise(const doctor::HostFacts& subject, const Job& job) {
  const hardware::Roles roles(subject.host, subject.facts.hardware);
  Advice advice{
      PORTCAP_TRY(Choose(subject.host, roles, job.named, job.path, DemandOf(job.library)))};
  const Draft draft{subject.host, subject.facts, job, advice};
  switch (job.library) {
    case Library::kNccl:
      SetNccl(draft);
      break;
    case Library::kUcx:
      SetUcx(draft);
      break;
    case Library::kLibfabric:
      SetLibfabric(draft);
      break;
    case Library::kPerftest:
      SetPerftest(draft);
      break;
  }
  const Port& first = *advice.chosen.front().port;
  for (const Choice& choice : advice.chosen) {
    if (!choice.port->rate_gbps || choice.port->rate_gbps >= first.rate_gbps) continue;
    advice.warnings.push_back(
        fmt::format("{} is slower than {}, and may hold the job back; see --port",
                    choice.port->Name(), first.Name()));
  }
  std::erase_if(advice.unset, [&](const std::string& name) { return advice.set.contains(name); });
  return advice;
}

std::string RenderShell(const Advice& advice) {
  // The semicolons are for an unquoted `eval $(...)`, which joins the lines.
  std::vector<std::string> lines;
  lines.reserve(advice.set.size() + 1);
  for (const auto& [name, value] : advice.set) {
    lines.push_back(fmt::format("export {}={}", name, ShellQuote(value)));
  }
  if (!advice.unset.empty()) lines.push_back("unset " + Join(advice.unset, " "));
  return Join(lines, ";\n") + "\n";
}

}  // namespace portcap::env
