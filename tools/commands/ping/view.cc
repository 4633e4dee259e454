#include "portcap/tools/commands/ping/view.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/ping/gids.h"
#include "portcap/tools/common/table.h"
#include "portcap/tools/common/words.h"

namespace portcap::cli {
namespace {

using ping::Addressing;
using ping::End;
using ping::PairReport;
using ping::Step;

struct Timing {
  std::string name;
  Duration least, median, most;
};

std::vector<Timing> Summarize(const ping::Timings& timings) {
  const auto summarize = [](const char* name, std::vector<Duration> samples) {
    std::ranges::sort(samples);
    return Timing{name, samples.front(), samples[samples.size() / 2], samples.back()};
  };
  return {summarize("write", timings.write), summarize("send", timings.send),
          summarize("read", timings.read)};
}

// One word for the grid.
std::string_view SymptomOf(const PairReport& pair) {
  if (!pair.of_one_kind) return "-";
  if (!pair.failure) return "ok";
  const ping::Failure& failure = *pair.failure;
  if (failure.code == ErrorCode::kPortDown) return "down";
  if (failure.code == ErrorCode::kNoGid) return "gid";
  if (failure.code == ErrorCode::kNoPkey) return "pkey";
  if (failure.code == ErrorCode::kWrongResult) return "corrupt";
  if (failure.passed && failure.passed < failure.size) return "size";
  const bool silence =
      failure.code == ErrorCode::kUnreachable || failure.code == ErrorCode::kTimedOut;
  return silence && failure.step >= Step::kWrite ? "silent" : NameOf(failure.step);
}

Table::Cell CellOf(const PairReport& pair) {
  const Colour colour = pair.failure ? Colour::kRed : Colour::kGreen;
  return {std::string(SymptomOf(pair)), pair.of_one_kind ? colour : Colour::kNone};
}

// Columns that would not fit the screen go into another grid below.
std::string RenderGrid(const ping::ManualReport& report) {
  const std::size_t columns = report.server_ports.size();
  const auto grid = [&](std::size_t first, std::size_t end) {
    Table table;
    std::vector<std::string> titles{""};
    for (std::size_t i = first; i < end; ++i) titles.push_back(report.server_ports[i]);
    table.AddHeading(titles);
    for (std::size_t row = 0; row < report.pairs.size(); row += columns) {
      std::vector<Table::Cell> cells{{report.pairs[row].client_port, Colour::kBold}};
      for (std::size_t i = first; i < end; ++i) cells.push_back(CellOf(report.pairs[row + i]));
      table.AddRow(std::move(cells));
    }
    return table;
  };
  std::string text;
  for (std::size_t first = 0, end = 1; first < columns; first = end++) {
    while (end < columns && grid(first, end + 1).Width() <= kScreenWidth) ++end;
    text += "\n" + grid(first, end).Render();
  }
  return text;
}

// The values under each key, with keys in order of first appearance.
template <typename T>
using Groups = std::vector<std::pair<std::string, std::vector<T>>>;

template <typename T>
void AddTo(Groups<T>& groups, const std::string& key, T value) {
  const auto found = std::ranges::find(groups, key, &Groups<T>::value_type::first);
  (found != groups.end() ? *found : groups.emplace_back(key, std::vector<T>()))
      .second.push_back(std::move(value));
}

std::string PairName(const PairReport& pair) {
  return fmt::format("{} to {}", pair.client_port, pair.server_port);
}

std::string PairsText(const std::vector<std::string>& names) {
  return names.size() == 1 ? names.front()
                           : fmt::format("{} and {} more", names.front(), names.size() - 1);
}

std::string AddressText(const End& end) {
  return ping::TextOf(end.gid) + (end.lid != 0 ? fmt::format(" at LID {}", end.lid) : "");
}

// A pair that was tried has its own entry, for its GIDs. What the tables say is said once.
std::string RenderCauses(const std::vector<const PairReport*>& failed) {
  std::string text;
  Groups<std::string> ruled_out;
  for (const PairReport* pair : failed) {
    if (!pair->plan) {
      AddTo(ruled_out, pair->failure->cause, PairName(*pair));
      continue;
    }
    text += fmt::format("{}: {}\n  from {} to {}\n", Paint(PairName(*pair), Colour::kRed),
                        Printable(pair->failure->cause), AddressText(pair->plan->client),
                        AddressText(pair->plan->server));
  }
  for (const auto& [cause, names] : ruled_out) {
    text += fmt::format("{}: {}\n", Paint(PairsText(names), Colour::kRed), Printable(cause));
  }
  return text;
}

void DescribeEnd(Json& json, const End& end, Addressing addressing) {
  const auto by_hand = [&](auto value) {
    return addressing != Addressing::kRdmaCm ? std::optional(value) : std::nullopt;
  };
  json.Derived("netdev", end.gid.netdev);
  json.Derived("lid", end.lid != 0 ? std::optional(end.lid) : std::nullopt);
  json.Derived("gid", end.gid.gid);
  json.Derived("gid_index", by_hand(end.gid.index));
  json.Derived("gid_type", end.gid.type);
  json.Derived("pkey", by_hand(end.pkey.pkey));
  json.Derived("pkey_index", by_hand(end.pkey.index));
  json.Derived("tos", by_hand(end.tos));
  json.Derived("sl", by_hand(end.service_level));
  json.Derived("mtu", by_hand(end.mtu));
  json.Derived("size", end.size);
}

void DescribeFailure(Json& json, ping::Failure failure) {
  Describe(json, static_cast<Error&>(failure));
  json.Derived("step", failure.step);
  json.Derived("status", failure.status);
  json.Derived("size", failure.size);
  json.Derived("largest_passed", failure.passed);
}

}  // namespace

std::string RenderTimings(const ping::Timings& timings) {
  Table table;
  table.AddHeading({"", "min", "median", "max"});
  for (const Timing& timing : Summarize(timings)) {
    table.AddRow({timing.name, FormatDuration(timing.least), FormatDuration(timing.median),
                  FormatDuration(timing.most)});
  }
  return table.Render("  ");
}

void DescribeTimings(Json& json, const ping::Timings& timings) {
  for (const Timing& timing : Summarize(timings)) {
    json.Member(timing.name + "_us", [&] {
      json.Derived("min", Microseconds(timing.least));
      json.Derived("median", Microseconds(timing.median));
      json.Derived("max", Microseconds(timing.most));
    });
  }
}

std::string RenderPair(const PairReport& pair, std::uint32_t rounds) {
  if (!pair.plan) return "";
  const ping::Plan& plan = *pair.plan;
  Table table;
  const auto add = [&](const char* title, auto text) {
    table.AddRow({title, text(plan.client), text(plan.server)});
  };
  table.AddHeading({"", "client", "server"});
  add("port", [](const End& end) { return end.port; });
  if (plan.client.lid != 0) add("LID", [](const End& end) { return std::to_string(end.lid); });
  add("GID", [](const End& end) { return ping::TextOf(end.gid); });
  add("pkey", [](const End& end) {
    return fmt::format("{} (index {})", end.pkey.pkey.ToString(), end.pkey.index);
  });
  add("class", [](const End& end) {
    return fmt::format("ToS {} (DSCP {}), SL {}", end.tos, end.tos >> 2, end.service_level);
  });
  add("MTU", [](const End& end) { return std::to_string(end.mtu); });
  add("size", [](const End& end) { return std::to_string(end.size); });
  std::string text = table.Render();
  for (const std::string& note : plan.notes) text += fmt::format("note: {}\n", Printable(note));
  if (pair.failure) return text;
  return fmt::format("{}wired by hand; {} verified by SEND, WRITE and READ\n{}", text,
                     Counted(rounds, "round"), RenderTimings(pair.timings));
}

void DescribePair(Json& json, const PairReport& pair) {
  const std::optional<ping::Plan>& plan = pair.plan;
  json.Derived("client_port", pair.client_port);
  json.Derived("server_port", pair.server_port);
  json.Derived("result", std::string(pair.of_one_kind ? SymptomOf(pair) : "unlike"));
  json.Derived("addressing", plan ? std::optional(plan->addressing) : std::nullopt);
  json.Member("client", [&] {
    if (plan) DescribeEnd(json, plan->client, plan->addressing);
  });
  json.Member("server", [&] {
    if (plan) DescribeEnd(json, plan->server, plan->addressing);
  });
  json.Derived("notes", plan ? plan->notes : std::vector<std::string>());
  json.Member("error", [&] {
    if (pair.failure) DescribeFailure(json, *pair.failure);
  });
  if (!pair.failure) return DescribeTimings(json, pair.timings);
  for (const char* key : {"write_us", "send_us", "read_us"}) json.Member(key, [] {});
}

Tally TallyOf(const ping::ManualReport& report) {
  Tally tally;
  for (const PairReport& pair : report.pairs) {
    if (pair.of_one_kind) ++(pair.failure ? tally.failed : tally.passed);
  }
  return tally;
}

std::string RenderSweep(const ping::ManualReport& report) {
  const Tally tally = TallyOf(report);
  const int alike = tally.passed + tally.failed;
  Groups<const PairReport*> by_remedy;
  Groups<std::string> notes;
  for (const PairReport& pair : report.pairs) {
    if (pair.failure && (pair.of_one_kind || alike == 0)) {
      AddTo(by_remedy, pair.failure->remedy, &pair);
    }
    if (!pair.plan) continue;
    for (const std::string& note : pair.plan->notes) AddTo(notes, note, PairName(pair));
  }
  std::string text = fmt::format(
      "from {} (rows) to {} (columns)\n{}\n{} of {} passed{}\n",
      Printable(report.client_host.value_or("this host")),
      Printable(report.server_host.value_or(ToString(report.server.address))), RenderGrid(report),
      tally.passed, Counted(static_cast<std::size_t>(alike), "pair"),
      std::cmp_less(alike, report.pairs.size()) ? "; - marks ports of different kinds" : "");
  for (const auto& [note, names] : notes) {
    text += Printable(fmt::format("note: {}: {}", PairsText(names), note)) + "\n";
  }
  for (const auto& [remedy, failed] : by_remedy) {
    text += fmt::format("\n{}remedy: {}\n", RenderCauses(failed), Printable(remedy));
  }
  return text;
}

void DescribeSweep(Json& json, const ping::ManualReport& report) {
  const Tally tally = TallyOf(report);
  json.Derived("passed", tally.passed);
  json.Derived("failed", tally.failed);
  json.Member("pairs", [&] {
    for (std::size_t i = 0, size = json.Array(report.pairs.size()); i < size; ++i) {
      json.Element(i, [&] { DescribePair(json, report.pairs[i]); });
    }
  });
}

void DescribeRun(Json& json, const ping::ManualReport& report, std::uint32_t rounds) {
  json.Derived("peer", report.server.ToString());
  json.Derived("client_host", report.client_host);
  json.Derived("server_host", report.server_host);
  json.Derived("rounds", rounds);
}

}  // namespace portcap::cli
