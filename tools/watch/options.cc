#include "portcap/tools/cli/options.h"

#include <algorithm>

#include "portcap/tools/cli/words.h"
#include "portcap/tools/watch/command.h"

namespace portcap::cli {
namespace {

// Each word is a type, or the first half of some: "gid" is gid_added and gid_removed.
std::optional<std::vector<PortEventType>> ParseTypes(const std::string& text) {
  std::vector<PortEventType> types;
  for (const std::string_view piece : Split(text, ',')) {
    std::string word = Lower(Trim(piece));
    std::ranges::replace(word, '-', '_');
    const std::size_t before = types.size();
    for (const auto& [type, name] : NamesOf(PortEventType{})) {
      if (name == word || name.starts_with(word + "_")) types.push_back(type);
    }
    if (types.size() == before) return std::nullopt;
  }
  return types.empty() ? std::nullopt : std::optional(types);
}

std::optional<WatchCommand::Goal> ParseGoal(const std::string& text) {
  const std::string word = Lower(text);
  if (word == "active" || word == "up") return WatchCommand::Goal::kActive;
  if (word == "down") return WatchCommand::Goal::kDown;
  return std::nullopt;
}

}  // namespace

void AddOptions(CLI::App& app, WatchCommand& command) {
  constexpr std::uint32_t kMostEvents = 1'000'000'000;
  app.add_option("DEV[/PORT]", command.names,
                 "Only these devices, ports or netdevs, present or not")
      ->type_name("");
  AddParsed(app, "--events", "LIST", command.types, ParseTypes,
            "a list of port, device, gid, pkey or lid, or of events such as port_down",
            "Only these: port, device, gid, pkey, lid, or single events");
  AddText(app, "--exec", "CMD", command.exec, "Run this with sh at each event");
  CLI::Option* until =
      AddParsed(app, "--until", "STATE", command.until, ParseGoal, "active or down",
                "Exit once all that is named is active, or down");
  AddCount(app, "-c,--count", command.count, 1, kMostEvents, "Exit after this many events")
      ->excludes(until);
  AddDuration(app, "--timeout", command.timeout,
              "Stop after this; 1 if --until or --count is unmet");
}

}  // namespace portcap::cli
