#include "portcap/tools/commands/decode/reports.h"

#include <algorithm>
#include <map>
#include <set>

#include "portcap/base/text.h"
#include "portcap/cma/event_type.h"
#include "portcap/tools/commands/decode/tokens.h"

namespace portcap::decode {
namespace {

// Progress bars end their lines with a bare CR.
constexpr std::string_view kLineEnds = "\r\n";

// "REJECTED 8" among other lines. The capitals tell it from a tally such as "Rejected: 8".
bool IsPastedEvent(std::string_view line) {
  const auto opens = [&](const auto& named) {
    const auto& [type, name] = named;
    return line.starts_with(name) && line.size() > name.size();
  };
  return std::ranges::any_of(NamesOf(CmEventType{}), opens);
}

// The "eth2" of "mlx5_core 0000:3b:00.0 eth2: Link up".
std::string_view NetdevOf(std::string_view line) {
  const std::string_view before = line.substr(0, line.rfind(": ", line.find("Link ")));
  return before.substr(before.rfind(' ') + 1);
}

class LogReader {
 public:
  // Keeps views of `line`.
  std::vector<LogMatch> Read(std::string_view line) {
    if (const std::optional<LogMatch> match = FindLogMatch(line)) {
      // Drivers also say that a link is down while they start, before it has ever been up.
      if (match->subject == kLinkDown && !was_up_.contains(NetdevOf(line))) return {};
      return {*match};
    }
    if (line.find("Link ") != std::string_view::npos &&
        Tokens(line).HasAny({"link up", "link is up"})) {
      was_up_.insert(NetdevOf(line));
    }
    if (!IsPastedEvent(line)) return {};
    std::vector<LogMatch> matches = ReadCode(line);
    std::erase_if(matches, [](const LogMatch& match) { return match.status.value_or(0) == 0; });
    return matches;
  }

 private:
  std::set<std::string_view> was_up_;
};

}  // namespace

bool IsLog(std::string_view text) {
  return Trim(text).find_first_of(kLineEnds) != std::string_view::npos;
}

Decoded Decode(std::string_view text, std::optional<Transport> transport) {
  constexpr std::size_t kMaxLineLength = 400;
  constexpr std::size_t kMaxReports = 1000;
  const bool is_log = IsLog(text);
  LogReader log;
  std::vector<Report> reports;
  std::map<LogMatch, std::size_t> places;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(kLineEnds), text.size() - 1) + 1;
    const std::string_view line = Trim(text.substr(0, end));
    text.remove_prefix(end);
    if (line.empty()) continue;
    for (const LogMatch& match : is_log ? log.Read(line) : ReadCode(line)) {
      const auto [place, added] = places.try_emplace(match, reports.size());
      if (place->second == kMaxReports) return {std::move(reports), true};
      if (added) {
        reports.push_back(
            {match, Explain(match, transport), std::string(line.substr(0, kMaxLineLength))});
      }
      ++reports[place->second].count;
    }
  }
  return {std::move(reports)};
}

}  // namespace portcap::decode
