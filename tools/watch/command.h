#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

struct WatchCommand {};

inline constexpr Help kWatchHelp{"watch", "", ""};

void AddOptions(CLI::App& app, WatchCommand& command);
Result<Exit> Run(const WatchCommand& command, bool json);

}  // namespace portcap::cli
