#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/matrix/markup.h"
#include "portcap/tools/commands/matrix/render.h"

namespace portcap::matrix {
namespace {

// JUnit has no expected failure, so a known deviation is a skip with its reason.
std::string RenderCase(const CellResult& cell) {
  // Viewers split a class name at its dots.
  std::string kernel = cell.at.kernel;
  std::ranges::replace(kernel, '.', '_');
  std::string text = fmt::format(R"(    <testcase classname="{}.{}" name="{}" time="{:.3f}">)"
                                 "\n",
                                 EscapeMarkup(kernel), EscapeMarkup(cell.at.device),
                                 EscapeMarkup(cell.at.ToString()), cell.seconds);
  const std::string reason = EscapeMarkup(cell.reason);
  if (cell.outcome == Outcome::kFailed) {
    text += fmt::format("      <failure message=\"{}\">{}</failure>\n", reason,
                        EscapeMarkup(cell.repeat));
  } else if (cell.outcome != Outcome::kPassed) {
    text += fmt::format("      <skipped message=\"{}{}\"/>\n",
                        cell.outcome == Outcome::kDeviated ? "known deviation: " : "", reason);
  }
  if (!cell.log.empty()) text += "      <system-out>" + EscapeMarkup(cell.log) + "</system-out>\n";
  return text + "    </testcase>\n";
}

}  // namespace

std::string RenderJunit(const Report& report) {
  const std::string totals = fmt::format(
      R"(name="portcap matrix" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}")",
      report.cells.size(), report.Count(Outcome::kFailed),
      report.Count(Outcome::kSkipped) + report.Count(Outcome::kDeviated), report.seconds);
  std::string cases;
  for (const CellResult& cell : report.cells) cases += RenderCase(cell);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
      "<testsuites {0}>\n  <testsuite {0}>\n{1}  </testsuite>\n</testsuites>\n",
      totals, cases);
}

}  // namespace portcap::matrix
