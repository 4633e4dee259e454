#include "portcap/tools/commands/doctor/command.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/tools/commands/doctor/diagnose.h"
#include "portcap/tools/commands/doctor/host_facts.h"
#include "portcap/tools/commands/doctor/read_facts.h"
#include "portcap/tools/common/find_path.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {

static void Describe(Json& json, Finding& finding) {
  json.Field("id", finding.id);
  json.Field("severity", finding.severity);
  json.Field("port", finding.port);
  json.Derived("ports", finding.Ports());
  json.Field("cause", finding.cause);
  json.Field("evidence", finding.evidence);
  json.Derived("remedy", finding.Remedy());
  json.Derived("command", finding.command.empty() ? std::nullopt : std::optional(finding.command));
}

static void Describe(Json& json, Unchecked& unchecked) {
  json.Field("what", unchecked.what);
  json.Field("why", unchecked.why);
}

}  // namespace portcap::doctor

namespace portcap::cli {
namespace {

using doctor::Finding;
using doctor::Report;
using doctor::Severity;

std::size_t CountOf(const Report& report, Severity severity) {
  return static_cast<std::size_t>(
      std::ranges::count(report.findings, severity, &Finding::severity));
}

// A command has a line to itself, to be copied whole.
std::string Render(const Finding& finding) {
  constexpr Colour kColours[] = {Colour::kRed, Colour::kYellow, Colour::kBold};
  std::string text = fmt::format(
      "{} {}: {}\n", Paint(NameOf(finding.severity), kColours[static_cast<int>(finding.severity)]),
      NameOf(finding.id), Printable(finding.cause));
  for (const std::string& line : finding.evidence) text += "  - " + Printable(line) + "\n";
  text += "  remedy: " + Printable(finding.advice);
  return text + (finding.command.empty() ? "" : ":\n    " + Printable(finding.command)) + "\n\n";
}

std::string Render(const Report& report, const Host& host) {
  std::string text;
  for (const Finding& finding : report.findings) text += Render(finding);
  text += fmt::format("{}{}: {}, {}, {}\n", Counted(host.table.ports.size(), "port"),
                      host.name ? " on " + Printable(*host.name) : "",
                      Counted(CountOf(report, Severity::kError), "error"),
                      Counted(CountOf(report, Severity::kWarning), "warning"),
                      Counted(CountOf(report, Severity::kNote), "note"));
  text += "not checked\n";
  for (const auto& [what, why] : report.unchecked) {
    text += fmt::format("  {}: {}\n", Printable(what), Printable(why));
  }
  return text;
}

void NoteUnusedVariables(const doctor::Facts& stored) {
  const auto ours = doctor::ReadSettings(doctor::ViewerOfSelf(), std::nullopt).values;
  if (ours.empty() || (stored.variables && stored.variables->values == ours)) return;
  Note("a snapshot is judged by its own NCCL and UCX variables, and not by those set here");
}

}  // namespace

Result<doctor::Question> QuestionFrom(const ExpectationArguments& expected) {
  doctor::Question question{.expected = expected.ports};
  if (expected.compute_ports)
    question.expected.push_back({hardware::Role::kCompute, *expected.compute_ports});
  if (expected.reference)
    question.reference = PORTCAP_TRY(doctor::LoadHostFacts({.snapshot = expected.reference}));
  return question;
}

Result<Exit> Run(const DoctorCommand& command, bool json) {
  doctor::Question question = PORTCAP_TRY(QuestionFrom(command.expected));
  const doctor::HostFacts subject = PORTCAP_TRY(doctor::LoadHostFacts(
      command.host, {.pid = std::optional<int>(command.pid), .sample = command.sample}));
  if (command.destination) {
    const auto& path = question.path.emplace(
        PORTCAP_TRY(FindPath(subject.host, *command.destination, command.source)));
    if (!path && path.error().code == ErrorCode::kInvalidArgument) return path.error();
  }
  if (command.save) PORTCAP_TRY(doctor::SaveHostFacts(subject, *command.save));
  if (command.host.snapshot) NoteUnusedVariables(subject.facts);

  Report report = doctor::Diagnose(subject, question);
  const auto describe = [&](Json& document) {
    document.Derived("host", subject.host.name);
    document.Field("findings", report.findings);
    document.Derived("queue_pairs", subject.facts.queue_pairs);
    document.Field("not_checked", report.unchecked);
  };
  PORTCAP_TRY(json ? PrintJson(describe) : Print(Render(report, subject.host)));
  return CountOf(report, Severity::kError) > 0 ? Exit::kNo : Exit::kDone;
}

}  // namespace portcap::cli
