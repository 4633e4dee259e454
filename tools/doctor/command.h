#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

struct DoctorCommand {};

inline constexpr Help kDoctorHelp{"doctor", "", ""};

void AddOptions(CLI::App& app, DoctorCommand& command);
Result<Exit> Run(const DoctorCommand& command, bool json);

}  // namespace portcap::cli
