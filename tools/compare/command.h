#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

struct CompareCommand {};

inline constexpr Help kCompareHelp{"compare", "", ""};

void AddOptions(CLI::App& app, CompareCommand& command);
Result<Exit> Run(const CompareCommand& command, bool json);

}  // namespace portcap::cli
