#include "portcap/tools/env/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& /*app*/, EnvCommand& /*command*/) {}

}  // namespace portcap::cli
