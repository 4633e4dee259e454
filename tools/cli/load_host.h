#pragma once

#include <string>

#include "portcap/addr/host.h"
#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

Result<Host> LoadHost(const HostArguments& arguments);

// A file that the user named, or standard input for "-". Failing to read it is bad input.
Result<std::string> ReadInput(const std::string& name);

}  // namespace portcap::cli
