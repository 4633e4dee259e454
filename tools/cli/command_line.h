#pragma once

#include <string>
#include <variant>
#include <vector>

#include "portcap/base/result.h"
#include "portcap/tools/cli/commands.h"
#include "portcap/tools/cli/matrix_command.h"
#include "portcap/tools/cli/sim_command.h"
#include "portcap/tools/compare/command.h"
#include "portcap/tools/decode/command.h"
#include "portcap/tools/doctor/command.h"
#include "portcap/tools/env/command.h"
#include "portcap/tools/ping/command.h"
#include "portcap/tools/watch/command.h"

namespace portcap::cli {

// --help and --version.
struct ShowText {
  std::string text;
};

Result<Exit> Run(const ShowText& command, bool json);

using Command =
    std::variant<ShowText, PortsCommand, RouteCommand, SnapshotCommand, PingCommand, DoctorCommand,
                 EnvCommand, DecodeCommand, WatchCommand, CompareCommand, DemoCommand, SimCommand,
                 SimControlCommand, MatrixCommand, LabAgentCommand, LabRoleCommand>;

// `arguments` leaves out the program's name.
Result<Command> ParseCommandLine(std::vector<std::string> arguments);

// Works on a command line that does not parse, too.
bool WantsJson(const std::vector<std::string>& arguments);

}  // namespace portcap::cli
