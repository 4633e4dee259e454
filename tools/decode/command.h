#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

struct DecodeCommand {};

inline constexpr Help kDecodeHelp{"decode", "", ""};

void AddOptions(CLI::App& app, DecodeCommand& command);
Result<Exit> Run(const DecodeCommand& command, bool json);

}  // namespace portcap::cli
