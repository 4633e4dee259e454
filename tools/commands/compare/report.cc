#include "portcap/tools/commands/compare/report.h"

#include <algorithm>
#include <set>

#include "portcap/base/text.h"

namespace portcap::compare {
namespace {

void SortDistinct(std::vector<std::string>& names) {
  const std::set<std::string> distinct(names.begin(), names.end());
  names.assign(distinct.begin(), distinct.end());
  std::ranges::sort(names, NaturalLess);
}

}  // namespace

std::vector<Class> Classify(const Ends& ends,
                            const std::function<std::string(const End&)>& value_of) {
  std::map<std::string, Ends> by_value;
  for (const End* end : ends) by_value[value_of(*end)].push_back(end);
  by_value.erase("");
  std::vector<Class> classes;
  classes.reserve(by_value.size());
  for (auto& [value, same] : by_value) classes.push_back({value, std::move(same)});
  std::ranges::sort(classes, {}, [](const Class& each) {
    return std::tuple(-std::ssize(each.ends), each.first().member, each.first().port);
  });
  return classes;
}

void Report::Add(Finding finding) {
  std::vector<Side> telling = finding.sides;
  if (telling.size() > 1) telling.front().hosts.clear();
  const auto [place, added] =
      places_.try_emplace({finding.cause, finding.remedy, std::move(telling)}, findings_.size());
  if (added) return findings_.push_back(std::move(finding));
  Finding& earlier = findings_[place->second];
  std::ranges::move(finding.ports, std::back_inserter(earlier.ports));
  if (finding.sides.size() > 1) {
    std::ranges::move(finding.sides.front().hosts, std::back_inserter(earlier.sides.front().hosts));
  }
}

void Report::Add(Finding finding, const std::vector<Class>& classes) {
  for (const Class& each : classes) {
    Side& side = finding.sides.emplace_back(Side{each.value});
    for (const End* end : each.ends) {
      side.hosts.push_back(end->member->name);
      if (&each != classes.data() || classes.size() == 1)
        finding.ports.push_back(end->port->Name());
    }
  }
  Add(std::move(finding));
}

std::vector<Finding> Report::Take() && {
  for (Finding& finding : findings_) {
    SortDistinct(finding.ports);
    for (Side& side : finding.sides) SortDistinct(side.hosts);
  }
  return cli::GravestFirst(findings_);
}

std::vector<Class> Clashing(std::vector<Class> classes,
                            const std::function<bool(const End&, const End&)>& clash) {
  std::vector<bool> clashes(classes.size());
  for (std::size_t a = 0; a < classes.size(); ++a) {
    for (std::size_t b = a; b < classes.size(); ++b) {
      const bool two_hosts = classes[a].SpansHosts() || classes[b].SpansHosts() ||
                             classes[a].first().member != classes[b].first().member;
      if (two_hosts && !(clashes[a] && clashes[b]) && clash(classes[a].first(), classes[b].first()))
        clashes[a] = clashes[b] = true;
    }
  }
  std::vector<Class> kept;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (clashes[i]) kept.push_back(std::move(classes[i]));
  }
  return kept;
}

std::size_t PeersToTry(std::size_t ends) {
  constexpr std::size_t kMaxPairs = std::size_t{128} * 128;
  return std::min(ends - 1, std::max<std::size_t>(kMaxPairs / ends, 1));
}

void NoteUntriedPairs(Report& report) {
  report.Add({"pairs_untried", Severity::kNote,
              "there are too many hosts to try the routes between every pair",
              "to try every pair, compare fewer hosts at a time"});
}

}  // namespace portcap::compare
