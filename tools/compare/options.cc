#include "portcap/tools/compare/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& /*app*/, CompareCommand& /*command*/) {}

}  // namespace portcap::cli
