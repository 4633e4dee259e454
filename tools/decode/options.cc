#include "portcap/tools/decode/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& /*app*/, DecodeCommand& /*command*/) {}

}  // namespace portcap::cli
