#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/catalog.h"
#include "portcap/tools/commands/matrix/render.h"

namespace portcap::matrix {
namespace {

using CellsByValue = std::map<std::string, std::vector<const Coordinates*>>;

std::string KindOf(const std::string& device) {
  const auto target = std::ranges::find(GuestTargets(), device, &Target::name);
  return target == GuestTargets().end() ? device : target->kind;
}

void AddOnce(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

// Each value with the names on this axis that gave it. Empty if one name gave two values.
std::optional<std::string> SplitBy(const CellsByValue& values, std::string Coordinates::* axis) {
  std::set<std::string> taken;
  std::vector<std::string> parts;
  for (const auto& [value, cells] : values) {
    std::vector<std::string> names;
    for (const Coordinates* cell : cells) AddOnce(names, cell->*axis);
    for (const std::string& name : names) {
      if (!taken.insert(name).second) return std::nullopt;
    }
    parts.push_back(fmt::format("{}: {}", Join(names, ", "), value));
  }
  std::ranges::sort(parts, NaturalLess);
  return Join(parts, "; ");
}

std::string Merge(const CellsByValue& values) {
  if (values.size() <= 1) return values.empty() ? "-" : values.begin()->first;
  for (const auto axis :
       {&Coordinates::kernel, &Coordinates::device, &Coordinates::topology, &Coordinates::family}) {
    if (const std::optional<std::string> split = SplitBy(values, axis)) return *split;
  }
  std::vector<std::string> alternatives;
  for (const auto& entry : values) alternatives.push_back(entry.first);
  return Join(alternatives, " or ");
}

std::string Row(const std::vector<std::string>& cells) {
  std::string text = "|";
  for (const std::string& cell : cells) {
    text += ' ';
    for (const char c : Printable(cell))
      text += c == '|' || c == '<' ? std::string{'\\', c} : std::string{c};
    text += " |";
  }
  return text + "\n";
}

}  // namespace

std::string RenderDifferences(const Report& report) {
  std::vector<std::string> cases;
  std::vector<std::string> kinds;
  std::map<std::pair<std::string, std::string>, CellsByValue> seen;
  for (const CellResult& cell : report.cells) {
    if (cell.at.topology.starts_with("sim-")) continue;  // It has a different stack at each end.
    for (const auto& [what, value] : cell.observed) {
      AddOnce(cases, what);
      AddOnce(kinds, KindOf(cell.at.device));
      seen[{what, KindOf(cell.at.device)}][value].push_back(&cell.at);
    }
  }
  std::vector<std::string> heading{"Case"};
  heading.insert(heading.end(), kinds.begin(), kinds.end());
  std::string text = Row(heading) + Row(std::vector<std::string>(heading.size(), "---"));
  for (const std::string& what : cases) {
    std::vector<std::string> row{what};
    for (const std::string& kind : kinds) row.push_back(Merge(seen[{what, kind}]));
    text += Row(row);
  }
  return text;
}

}  // namespace portcap::matrix
