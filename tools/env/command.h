#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

struct EnvCommand {};

inline constexpr Help kEnvHelp{"env", "", ""};

void AddOptions(CLI::App& app, EnvCommand& command);
Result<Exit> Run(const EnvCommand& command, bool json);

}  // namespace portcap::cli
