#include "portcap/tools/commands/sim/findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/common/console.h"

namespace portcap::cli {
namespace {

using fabric::Check;

constexpr std::uint64_t kMaxShownOfKind = 10;

std::string_view RuleOf(Check check) {
  switch (check) {
    case Check::kBufferReuse:
      return "leave a request's buffer alone until its completion or the peer's reply has come";
    case Check::kEarlyDestroy:
      return "wait for a request's completion before destroying its QP, or give the request up by "
             "moving the QP to the error state";
    case Check::kEarlyDeregistration:
      return "keep memory registered until every request that uses it has completed";
    case Check::kStaleRegistration:
      return "deregister memory before freeing or unmapping it, and register new memory afresh";
    case Check::kCqOverrun:
      return "give a CQ an entry for each completion that may be waiting in it";
  }
  return {};
}

}  // namespace

Result<std::vector<Check>> ChecksWithout(const std::vector<std::string>& names) {
  std::vector<Check> checks;
  std::vector<std::string> known{"all"};
  for (const auto& [check, name] : NamesOf(Check{})) {
    known.emplace_back(name);
    const auto names_it = [&](const std::string& each) {
      return each == known.back() || each == "all";
    };
    if (std::ranges::none_of(names, names_it)) checks.push_back(check);
  }
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) > 0) continue;
    return Error{ErrorCode::kInvalidArgument, fmt::format("there is no check \"{}\"", name),
                 "give --no-check any of: " + Join(known, ", ")};
  }
  return checks;
}

void Findings::Add(pid_t process, std::string_view host, const fabric::Finding& finding) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t count = ++counts_[finding.check];
  const std::string_view name = NameOf(finding.check);
  if (count <= kMaxShownOfKind) {
    Note(fmt::format("portcap sim: {}: process {} ({}) on host {}, {}", name, process,
                     finding.program, host, finding.what));
    Note(fmt::format("rule: {}", RuleOf(finding.check)));
  } else if (count == kMaxShownOfKind + 1) {
    Note(fmt::format("portcap sim: {}: further findings are only counted", name));
  }
}

std::string Findings::Summary() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> parts;
  parts.reserve(counts_.size());
  for (const auto& [check, count] : counts_) {
    parts.push_back(fmt::format("{} {}", count, NameOf(check)));
  }
  return Join(parts, ", ");
}

Result<void> Findings::Judge() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [check, count] : counts_) {
    if (CanCorruptData(check)) names.emplace_back(NameOf(check));
  }
  if (names.empty()) return {};
  return Error{ErrorCode::kWrongResult,
               "a program made a mistake that can corrupt data on hardware",
               "mend what is reported above, or allow it with --no-check " + Join(names, ",")};
}

}  // namespace portcap::cli
