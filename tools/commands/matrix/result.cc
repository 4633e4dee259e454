#include "portcap/tools/commands/matrix/result.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/json.h"

namespace portcap::matrix {

static void Describe(Json& json, CellResult& cell) {
  json.Derived("cell", cell.at.ToString());
  json.Field("kernel", cell.at.kernel);
  json.Field("device", cell.at.device);
  json.Field("topology", cell.at.topology);
  json.Field("family", cell.at.family);
  json.Field("scenario", cell.at.scenario);
  json.Field("outcome", cell.outcome);
  std::optional<std::string> reason;
  if (!cell.reason.empty()) reason = cell.reason;
  json.Field("reason", reason);
  cell.reason = reason.value_or("");
  json.Field("seconds", cell.seconds);
  json.Field("repeat", cell.repeat);
  json.Field("carried_traffic", cell.carried_traffic);
  json.Field("artifacts", cell.artifacts);
  json.Field("observed", cell.observed);
  json.Field("log", cell.log);
}

static void Describe(Json& json, Change& change) {
  json.Field("cell", change.cell);
  json.Field("was", change.was);
  json.Field("is", change.is);
}

static void Describe(Json& json, Comparison& comparison) {
  json.Field("regressed", comparison.regressed);
  json.Field("improved", comparison.improved);
  json.Field("not_in_baseline", comparison.not_in_baseline);
}

static void Describe(Json& json, Report& report) {
  json.Header("portcap matrix result", 1);
  json.Field("machine", report.machine);
  json.Field("kernels", report.kernels);
  json.Field("seconds", report.seconds);
  for (const auto& [outcome, name] : NamesOf(Outcome{})) json.Derived(name, report.Count(outcome));
  json.Field("comparison", report.comparison);
  json.Field("cells", report.cells);
}

std::string Coordinates::ToString() const {
  return fmt::format("{}/{}/{}/{}/{}", kernel, device, topology, family, scenario);
}

int Report::Count(Outcome outcome) const {
  return static_cast<int>(std::ranges::count(cells, outcome, &CellResult::outcome));
}

bool Report::Succeeded() const {
  return Count(Outcome::kFailed) == 0 && Count(Outcome::kPassed) + Count(Outcome::kDeviated) > 0;
}

std::string Report::Summary() const {
  const int deviated = Count(Outcome::kDeviated);
  return fmt::format("{} passed, {} failed, {} skipped, {} known deviation{}",
                     Count(Outcome::kPassed), Count(Outcome::kFailed), Count(Outcome::kSkipped),
                     deviated, deviated == 1 ? "" : "s");
}

Comparison Compare(const Report& report, const Report& baseline) {
  std::map<Coordinates, Outcome> before;
  for (const CellResult& cell : baseline.cells) before[cell.at] = cell.outcome;
  Comparison comparison;
  for (const CellResult& cell : report.cells) {
    const auto found = before.find(cell.at);
    if (found == before.end()) {
      ++comparison.not_in_baseline;
      continue;
    }
    const Change change{cell.at.ToString(), found->second, cell.outcome};
    if (change.is > change.was) comparison.regressed.push_back(change);
    // A failure that is no longer run has not improved.
    if (change.is < change.was && change.is != Outcome::kSkipped)
      comparison.improved.push_back(change);
  }
  return comparison;
}

std::string WriteReport(Report report) {
  return WriteJson([&](Json& json) { Describe(json, report); });
}

Result<Report> ReadReport(std::string_view text, std::string_view name) {
  Report report;
  PORTCAP_TRY(ReadJson(
      text, name, "make one with `portcap matrix -o FILE`, by a portcap no newer than this one",
      [&](Json& json) { Describe(json, report); }));
  return report;
}

}  // namespace portcap::matrix
