#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/grid.h"
#include "portcap/tools/commands/matrix/render.h"
#include "portcap/tools/common/table.h"

namespace portcap::matrix {
namespace {

using cli::Colour;
using cli::Paint;
using cli::Table;

Table::Cell Mark(Outcome outcome) {
  if (outcome == Outcome::kPassed) return {"ok", Colour::kGreen};
  if (outcome == Outcome::kFailed) return {"FAIL", Colour::kRed};
  return {outcome == Outcome::kSkipped ? "skip" : "known", Colour::kYellow};
}

// The worst of the families, which is named if the other did better.
Table::Cell Mark(const Grid::Square& square) {
  if (square.empty()) return "-";
  const auto [best, worst] = std::ranges::minmax(square, {}, &CellResult::outcome);
  Table::Cell mark = Mark(worst->outcome);
  if (best->outcome != worst->outcome) mark.text += " " + worst->at.family;
  return mark;
}

std::string Heading(const std::string& topology) {
  if (topology.starts_with("sim-")) return Printable(topology);
  return topology.starts_with("two") ? "2 hosts" : "1 host";
}

std::string Render(const Grid& grid) {
  Table table;
  std::vector<std::string> devices{""};
  std::vector<std::string> topologies{""};
  for (const Grid::Column& column : grid.columns) {
    devices.push_back(column.device);
    topologies.push_back(Heading(column.topology));
  }
  table.AddHeading(devices);
  table.AddHeading(topologies);
  for (const Grid::Row& row : grid.rows) {
    std::vector<Table::Cell> cells{row.scenario};
    for (const Grid::Square& square : row.squares) cells.push_back(Mark(square));
    table.AddRow(std::move(cells));
  }
  return Paint(grid.title, Colour::kBold) + "\n" + table.Render() + "\n";
}

std::string RenderFailure(const CellResult& cell) {
  constexpr std::size_t kMaxLines = 20;
  std::string text = fmt::format("{} {}: {}\n", Paint("FAIL", Colour::kRed),
                                 Printable(cell.at.ToString()), Printable(cell.reason));
  const std::vector<std::string_view> lines = Split(Trim(cell.log), '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const bool shown = i < kMaxLines / 2 || i + kMaxLines / 2 >= lines.size();
    if (shown) text += "  | " + Printable(lines[i].substr(0, 300), "\t") + "\n";
    if (!shown && i == kMaxLines / 2)
      text += fmt::format("  | [{} more lines]\n", lines.size() - kMaxLines);
  }
  return text + "  repeat: " + Printable(cell.repeat, "\n") + "\n\n";
}

// Skips and deviations come in dozens with one reason.
std::string RenderReasons(const Report& report, Outcome outcome) {
  std::map<std::string, int> counts;
  for (const CellResult& cell : report.cells) {
    if (cell.outcome == outcome) ++counts[cell.reason];
  }
  std::string text;
  const Table::Cell mark = Mark(outcome);
  for (const auto& [reason, count] : counts) {
    text += fmt::format("{} ({}): {}\n", Paint(mark.text, mark.colour), count, Printable(reason));
  }
  return text;
}

std::string Render(const Comparison& comparison) {
  std::string text;
  const auto list = [&](const std::vector<Change>& changes, std::string_view word, Colour colour) {
    for (const Change& change : changes) {
      text += fmt::format("{} {}: {}, was {}\n", Paint(word, colour), Printable(change.cell),
                          NameOf(change.is), NameOf(change.was));
    }
  };
  list(comparison.regressed, "regressed", Colour::kRed);
  list(comparison.improved, "improved", Colour::kGreen);
  return text + fmt::format("against the baseline: {} regressed, {} improved, {} not in it\n",
                            comparison.regressed.size(), comparison.improved.size(),
                            comparison.not_in_baseline);
}

}  // namespace

std::string RenderForTerminal(const Report& report) {
  std::string text;
  for (const Grid& grid : MakeGrids(report)) text += Render(grid);
  for (const CellResult& cell : report.cells) {
    if (cell.outcome == Outcome::kFailed) text += RenderFailure(cell);
  }
  text += RenderReasons(report, Outcome::kDeviated) + RenderReasons(report, Outcome::kSkipped);
  if (report.comparison) text += Render(*report.comparison);
  return text + fmt::format("{} in {:.0f} s, on {}\n", report.Summary(), report.seconds,
                            Printable(report.machine));
}

}  // namespace portcap::matrix
