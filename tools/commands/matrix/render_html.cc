#include <fmt/core.h>

#include "portcap/tools/commands/matrix/grid.h"
#include "portcap/tools/commands/matrix/markup.h"
#include "portcap/tools/commands/matrix/render.h"

namespace portcap::matrix {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>portcap matrix</title>
<style>
:root { color-scheme: light dark; font: 14px/1.5 system-ui, sans-serif }
body { max-width: 96em; margin: 2em auto; padding: 0 1em }
.grid { overflow-x: auto }
table { border-collapse: collapse }
th, td { padding: .2em .4em; border-bottom: 1px solid #8884; text-align: left; white-space: nowrap }
th small { display: block; font-weight: normal }
.passed, .failed, .skipped, .deviated {
  padding: .05em .4em; border-radius: .3em; color: #fff; font-size: 90%; text-decoration: none }
.passed { background: #1a7f37 }
.failed { background: #cf222e; font-weight: bold }
.skipped { background: #6e7781 }
.deviated { background: #9a6700 }
details { padding: .2em 0; border-bottom: 1px solid #8884; overflow-wrap: anywhere }
summary { cursor: pointer }
pre { padding: .6em; background: #8882; white-space: pre-wrap }
.repeat { user-select: all }
:target { scroll-margin-top: 4em }
</style>
<h1>portcap matrix</h1>
)";

// A sign as well as a colour, for those who cannot tell the colours apart.
std::string_view SignOf(Outcome outcome) {
  constexpr std::string_view kSigns[] = {"&#10003;", "&#8211;", "&#8776;", "&#10007;"};
  return kSigns[static_cast<int>(outcome)];
}

std::string Badge(Outcome outcome) {
  return fmt::format(R"(<span class="{0}">{1} {0}</span>)", NameOf(outcome), SignOf(outcome));
}

std::string Render(const Report& report, const Grid& grid) {
  std::string text =
      fmt::format("<h2>{}</h2>\n<div class=\"grid\"><table>\n<tr><td>", EscapeMarkup(grid.title));
  for (const Grid::Column& column : grid.columns) {
    text += fmt::format(R"(<th scope="col">{}<small>{}</small>)", EscapeMarkup(column.device),
                        EscapeMarkup(column.topology));
  }
  for (const Grid::Row& row : grid.rows) {
    text += "\n<tr><th scope=\"row\">" + EscapeMarkup(row.scenario);
    for (const Grid::Square& square : row.squares) {
      text += "<td>";
      for (const CellResult* cell : square) {
        text += fmt::format(R"(<a class="{0}" href="#cell{1}" title="{0}">{2} {3}</a> )",
                            NameOf(cell->outcome), cell - report.cells.data(),
                            SignOf(cell->outcome), EscapeMarkup(cell->at.family));
      }
    }
  }
  return text + "\n</table></div>\n";
}

// The anchor is inside, because a browser opens the details that hide a link's target.
std::string Render(const Report& report, const CellResult& cell) {
  return fmt::format(
      "<details{}><summary>{} {} <small>{:.1f} s</small> {}</summary>\n"
      "<pre class=\"repeat\" id=\"cell{}\">{}</pre>\n<pre>{}</pre></details>\n",
      cell.outcome == Outcome::kFailed ? " open" : "", Badge(cell.outcome),
      EscapeMarkup(cell.at.ToString()), cell.seconds, EscapeMarkup(cell.reason),
      &cell - report.cells.data(), EscapeMarkup(cell.repeat),
      cell.log.empty() ? "(no output)" : EscapeMarkup(cell.log));
}

std::string ComparisonHtml(const Comparison& comparison) {
  std::string text = fmt::format(
      "<h2>Against the baseline</h2>\n<p>{} regressed, {} improved, {} not in it</p>\n<ul>\n",
      comparison.regressed.size(), comparison.improved.size(), comparison.not_in_baseline);
  for (const auto* changes : {&comparison.regressed, &comparison.improved}) {
    for (const Change& change : *changes) {
      text += fmt::format("<li>{} {}, was {}\n", Badge(change.is), EscapeMarkup(change.cell),
                          NameOf(change.was));
    }
  }
  return text + "</ul>\n";
}

}  // namespace

std::string RenderHtml(const Report& report) {
  std::string text = fmt::format("{}<p>{} in {:.0f} s, on {}</p>\n<p>", kHead, report.Summary(),
                                 report.seconds, EscapeMarkup(report.machine));
  for (const auto& named : NamesOf(Outcome{})) text += Badge(named.first) + " ";
  text += "An empty square does not apply, or was not selected.</p>\n";
  if (report.comparison) text += ComparisonHtml(*report.comparison);
  for (const Grid& grid : MakeGrids(report)) text += Render(report, grid);
  text += "<h2>Cells</h2>\n";
  for (const Outcome outcome :
       {Outcome::kFailed, Outcome::kDeviated, Outcome::kSkipped, Outcome::kPassed}) {
    for (const CellResult& cell : report.cells) {
      if (cell.outcome == outcome) text += Render(report, cell);
    }
  }
  return text + "</html>\n";
}

}  // namespace portcap::matrix
