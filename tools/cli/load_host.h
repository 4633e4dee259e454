#pragma once

#include <string>

#include "portcap/addr/host.h"
#include "portcap/fabric/description.h"
#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

Result<Host> LoadHost(const HostArguments& arguments);

// Whether that reads this machine, and not a file or a simulation.
bool IsThisKernel(const HostArguments& arguments);

// The JSON of the one snapshot in a file, or in standard input for "-", without any banner or
// labels.
Result<std::string> ReadSnapshotText(const std::string& name);

// A path, "builtin", or "-" for standard input.
Result<fabric::Description> LoadFabricFile(const std::string& file);

// The one of that name; without a name, that of $PORTCAP_HOST, or the first. Never null.
Result<const Host*> ChooseHost(const fabric::Description& description,
                               const std::optional<std::string>& name);

// A file that the user named, or standard input for "-". Failing to read it is bad input.
Result<std::string> ReadInput(const std::string& name);

// The same as UTF-8, without a byte-order mark. It may be UTF-16 if it has one, as from PowerShell.
Result<std::string> ReadText(const std::string& name);

// What errors call it.
std::string InputName(const std::string& name);

}  // namespace portcap::cli
