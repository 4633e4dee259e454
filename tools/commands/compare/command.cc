#include "portcap/tools/commands/compare/command.h"

#include <algorithm>

#include "portcap/tools/commands/compare/changes.h"
#include "portcap/tools/commands/compare/gather.h"
#include "portcap/tools/commands/compare/host_list.h"
#include "portcap/tools/commands/compare/view.h"
#include "portcap/tools/common/input.h"

namespace portcap::cli {
namespace {

using compare::Comparison;
using compare::NamedSnapshot;

Result<std::vector<std::string>> ExpectedHosts(const CompareCommand& command) {
  if (command.hosts_file) return compare::ExpandHosts(PORTCAP_TRY(ReadText(*command.hosts_file)));
  if (command.hosts) return compare::ExpandHosts(*command.hosts);
  return std::vector<std::string>();
}

Comparison Compare(const std::vector<NamedSnapshot>& members,
                   const std::vector<std::string>& expected) {
  Comparison comparison{.silent = compare::SilentHosts(expected, members)};
  for (const NamedSnapshot& member : members) comparison.hosts.push_back(member.name);
  if (members.size() == 2) {
    const NamedSnapshot& first = members[0];
    const NamedSnapshot& second = members[1];
    comparison.over_time = compare::AreOneHost(first.host, second.host);
    comparison.differences =
        (comparison.over_time ? compare::Changes : compare::Differences)(first, second);
  }
  if (!comparison.over_time) {
    comparison.groups = compare::GroupHosts(members);
    comparison.findings = compare::FindConflicts(members);
  }
  return comparison;
}

void NoteFailures(const std::vector<Error>& failures) {
  for (auto failure = failures.begin(); failure != failures.end(); ++failure) {
    Note("portcap: " + failure->cause);
    const bool repeated = failure + 1 != failures.end() && failure[1].remedy == failure->remedy;
    if (!repeated && !failure->remedy.empty()) Note("remedy: " + failure->remedy);
  }
}

}  // namespace

Result<Exit> Run(const CompareCommand& command, bool json) {
  const std::vector<std::string> expected = PORTCAP_TRY(ExpectedHosts(command));
  const auto [members, failures, notes, silent] = compare::Gather(command.paths);
  for (const std::string& note : notes) Note(note);
  const bool comparable = members.size() > 1 || !expected.empty() || !silent.empty();
  if (!comparable && failures.empty()) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "there is only one snapshot, of " + members.front().name,
                 .remedy = "give another, or check one host with: portcap doctor --snapshot FILE"};
  }

  Comparison comparison = Compare(members, expected.empty() ? silent : expected);
  if (json) {
    PORTCAP_TRY(PrintJson([&, &failures = failures](Json& document) {
      if (!failures.empty()) document.Derived("error", failures.front());
      Describe(document, comparison);
      document.Derived("unreadable", failures);
    }));
  } else {
    if (comparable) PORTCAP_TRY(Print(Render(comparison)));
    NoteFailures(failures);
  }
  if (!failures.empty()) return Exit::kBadInput;
  const auto errors = std::ranges::count(comparison.findings, compare::Severity::kError,
                                         &compare::Finding::severity);
  return errors > 0 || !comparison.silent.empty() ? Exit::kNo : Exit::kDone;
}

}  // namespace portcap::cli
