#pragma once

#include <string>

#include "portcap/addr/host.h"
#include "portcap/fabric/description.h"
#include "portcap/tools/common/command.h"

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

}  // namespace portcap::cli
