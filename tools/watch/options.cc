#include "portcap/tools/watch/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& /*app*/, WatchCommand& /*command*/) {}

}  // namespace portcap::cli
