#include "portcap/tools/commands/compare/view.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/tools/commands/compare/host_list.h"
#include "portcap/tools/common/table.h"
#include "portcap/tools/common/words.h"

namespace portcap::compare {

static void Describe(Json& json, Difference& difference) {
  json.Derived("port", difference.port.empty() ? std::nullopt : std::optional(difference.port));
  json.Field("what", difference.what);
  json.Field("first", difference.first);
  json.Field("second", difference.second);
}

static void Describe(Json& json, Group& group) {
  json.Field("hosts", group.hosts);
  json.Field("summary", group.summary);
  json.Field("odd", group.odd);
  json.Field("like", group.like);
  json.Field("differences", group.differences);
}

static void Describe(Json& json, Side& side) {
  json.Field("value", side.value);
  json.Field("hosts", side.hosts);
}

static void Describe(Json& json, Finding& finding) {
  json.Field("id", finding.id);
  json.Field("severity", finding.severity);
  json.Field("ports", finding.ports);
  json.Field("cause", finding.cause);
  json.Field("remedy", finding.remedy);
  json.Field("sides", finding.sides);
}

void Describe(Json& json, Comparison& comparison) {
  json.Field("hosts", comparison.hosts);
  json.Field("same_host", comparison.over_time);
  json.Derived("differences",
               comparison.hosts.size() == 2 ? std::optional(comparison.differences) : std::nullopt);
  json.Field("groups", comparison.groups);
  json.Field("findings", comparison.findings);
  json.Field("silent", comparison.silent);
}

namespace {

using cli::Colour;
using cli::Counted;
using cli::Paint;

constexpr std::size_t kMaxGroups = 20;
constexpr std::size_t kMaxRows = 12;

std::string HostsText(const std::vector<std::string>& hosts) {
  constexpr std::size_t kMaxLength = 200;
  std::string folded = FoldHosts(hosts);
  if (folded.size() <= kMaxLength) return folded;
  return folded.substr(0, std::min(folded.rfind(',', kMaxLength), kMaxLength)) + ",...";
}

std::string Remainder(std::size_t all, std::size_t shown, std::string_view indent) {
  return all <= shown ? "" : fmt::format("{}and {} more; --json lists all\n", indent, all - shown);
}

// Ports that differ in the same way share a row.
std::string RenderDifferences(const std::vector<Difference>& differences, const std::string& first,
                              const std::string& second, std::size_t most_rows) {
  std::vector<std::pair<const Difference*, std::vector<std::string>>> rows;
  for (const Difference& each : differences) {
    auto row = std::ranges::find_if(rows, [&](const auto& other) {
      return std::tie(other.first->what, other.first->first, other.first->second) ==
             std::tie(each.what, each.first, each.second);
    });
    if (row == rows.end()) row = rows.insert(row, {&each, {}});
    row->second.push_back(each.port);
  }
  cli::Table table;
  table.AddHeading({"", first, second, ""});
  for (const auto& [row, ports] : std::span(rows).first(std::min(rows.size(), most_rows))) {
    table.AddRow(
        {row->what, row->first.value_or("-"), row->second.value_or("-"), FoldPorts(ports)});
  }
  return table.Render("  ") + Remainder(rows.size(), most_rows, "  ");
}

std::string RenderChanges(const std::vector<Difference>& changes) {
  cli::Table table;
  for (const Difference& change : changes)
    table.AddRow({change.port.empty() ? "host" : change.port, change.AsChange()});
  return changes.empty() ? "Nothing has changed.\n" : table.Render();
}

std::string RenderPair(const Comparison& comparison) {
  const std::vector<std::string>& hosts = comparison.hosts;
  const std::string both = Printable(hosts[0] + " and " + hosts[1]);
  if (comparison.differences.empty()) return both + " are alike.\n";
  return both + " differ:\n" +
         RenderDifferences(comparison.differences, hosts[0], hosts[1], SIZE_MAX);
}

std::string RenderGroups(const Comparison& comparison) {
  const std::vector<Group>& groups = comparison.groups;
  std::string text = fmt::format("{} in {}\n", Counted(comparison.hosts.size(), "host"),
                                 Counted(groups.size(), "group"));
  for (std::size_t i = 0; i < std::min(groups.size(), kMaxGroups); ++i) {
    const Group& group = groups[i];
    const std::string title = fmt::format("group {}", i + 1);
    text += fmt::format(
        "\n{}: {}, {}\n  {}\n",
        Paint(group.odd ? title + " (odd)" : title, group.odd ? Colour::kYellow : Colour::kBold),
        Counted(group.hosts.size(), "host"), group.summary, Printable(HostsText(group.hosts)));
    if (!group.like) continue;
    text += RenderDifferences(group.differences, fmt::format("group {}", *group.like + 1), title,
                              kMaxRows);
  }
  return text + Remainder(groups.size(), kMaxGroups, "\n");
}

std::string RenderFinding(const Finding& finding) {
  constexpr Colour kColours[] = {Colour::kRed, Colour::kYellow, Colour::kNone};
  cli::Table table;
  for (const Side& side :
       std::span(finding.sides).first(std::min(finding.sides.size(), kMaxRows))) {
    table.AddRow({side.value, Counted(side.hosts.size(), "host"), HostsText(side.hosts)});
  }
  std::string text =
      fmt::format("{} [{}]: {}\n",
                  Paint(NameOf(finding.severity), kColours[static_cast<int>(finding.severity)]),
                  finding.id, Printable(finding.cause));
  if (!finding.ports.empty()) text += "  on " + Printable(FoldPorts(finding.ports)) + "\n";
  return text + table.Render("  ") + Remainder(finding.sides.size(), kMaxRows, "  ") +
         "  remedy: " + Printable(finding.remedy) + "\n";
}

}  // namespace

std::string Render(const Comparison& comparison) {
  std::vector<std::string> blocks;
  if (comparison.over_time) {
    blocks.push_back(RenderChanges(comparison.differences));
  } else {
    blocks.push_back(comparison.hosts.size() == 2 ? RenderPair(comparison)
                                                  : RenderGroups(comparison));
    for (const Finding& finding : comparison.findings) blocks.push_back(RenderFinding(finding));
    if (comparison.findings.empty() && comparison.hosts.size() > 1) {
      blocks.emplace_back(
          "Nothing in the snapshots keeps them from talking. Switches and cables were not "
          "checked.\n");
    }
  }
  if (!comparison.silent.empty()) {
    blocks.push_back(fmt::format(
        "{}: {} sent nothing that could be read: {}\n", Paint("error", Colour::kRed),
        Counted(comparison.silent.size(), "host"), Printable(FoldHosts(comparison.silent))));
  }
  return Join(blocks, "\n");
}

}  // namespace portcap::compare
