// What the ports' counters say: their totals, and those that rise.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/counters.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

// InfiniBand's error counters stop when they are full. These have 8 or 16 bits.
bool IsFull(std::string_view name, std::int64_t total) {
  return total == (name.starts_with("link_") ? 0xff : 0xffff);
}

void CheckTotals(const Port& port, const Counters& totals, Report& report) {
  constexpr std::int64_t kManyFalls = 20;  // Restarts of the switch explain a few.
  std::vector<std::string> full;
  std::vector<std::string> counted;
  for (const auto& [name, total] : totals) {
    const CounterKind* kind = KindOfCounter(name);
    if (total <= 0 || kind == nullptr || kind->trouble != Trouble::kLink) continue;
    const std::string line = fmt::format("{} is {}", name, total);
    if (IsFull(name, total)) {
      full.push_back(line);
    } else if (name != "link_downed") {
      counted.push_back(line);
    } else {
      report.Add(
          {.id = Id::kLinkFlapped,
           .severity = WarningIf(total >= kManyFalls),
           .port = port.Name(),
           .cause = fmt::format("the link of {} fell {} since its counters were cleared",
                                port.Name(), cli::Counted(static_cast<std::size_t>(total), "time")),
           .evidence = {line},
           .advice =
               "unless work on the fabric explains that, check the cable and the switch port"});
    }
  }
  if (!full.empty()) {
    report.Add(
        {.id = Id::kCounterFull,
         .severity = Severity::kWarning,
         .port = port.Name(),
         .cause = fmt::format(
             "the link of {} has had so many faults that a counter is full, and shows no more",
             port.Name()),
         .evidence = full,
         .advice =
             "check the cable and the switch port, then clear the counters with perfquery -R"});
  }
  if (!counted.empty()) {
    report.Add({.id = Id::kErrorsCounted,
                .severity = Severity::kNote,
                .port = port.Name(),
                .cause = fmt::format(
                    "the link of {} has had errors since its counters were cleared", port.Name()),
                .evidence = counted,
                .advice = "see whether they still rise, with --sample"});
  }
}

void CheckCounts(const std::string& port, const std::map<std::string, Count>& counts,
                 double seconds, Report& report) {
  for (const CounterKind& kind : kCounterKinds) {
    std::vector<std::string> risen;
    for (const auto& [name, count] : counts) {
      if (count.after <= count.before || KindOfCounter(name) != &kind) continue;
      risen.push_back(fmt::format("{} rose by {} in {:g} s, to {}", name,
                                  count.after - count.before, seconds, count.after));
    }
    if (risen.empty()) continue;
    const bool congestion = kind.trouble == Trouble::kCongestion;
    report.Add({.id = congestion ? Id::kCongestion : Id::kErrorsRising,
                .severity = WarningIf(!congestion),
                .port = port,
                .cause = fmt::format("on {}, {}", port, kind.meaning),
                .evidence = risen,
                .advice = std::string(kind.advice)});
  }
}

}  // namespace

const CounterKind* KindOfCounter(std::string_view name) {
  for (const CounterKind& kind : kCounterKinds) {
    if (std::ranges::count(Split(kind.names, ' '), name) > 0) return &kind;
  }
  return nullptr;
}

void CheckCounters(const HostFacts& subject, Report& report) {
  const Facts& facts = subject.facts;
  if (!facts.counters) SkipFor(facts, "counters", "the totals of link errors", report);
  if (!facts.sample) SkipFor(facts, "sample", "error and retry counters that rise", report);
  std::vector<std::string> without;
  for (const Port& port : subject.host.table.ports) {
    const std::string name = port.Name();
    const bool has_totals = facts.counters && facts.counters->contains(name);
    const bool has_sample = facts.sample && facts.sample->counts.contains(name);
    if (has_totals) CheckTotals(port, facts.counters->at(name), report);
    if (has_sample) CheckCounts(name, facts.sample->counts.at(name), facts.sample->seconds, report);
    if ((facts.counters && !has_totals) || (facts.sample && !has_sample)) without.push_back(name);
  }
  if (without.empty()) return;
  report.Skip("the counters of " + cli::Some(without, 2),
              "none could be read; some drivers have none, and a container sees none");
}

}  // namespace portcap::doctor
