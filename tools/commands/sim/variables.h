#pragma once

#include "portcap/base/environment.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/host/directory.h"

// The environment of a run's programs.
namespace portcap::sim {

// Files of the run's directory that the variables name.
inline constexpr const char* kSuppressionsName = "tsan.supp";
inline constexpr const char* kRemoteShellName = "rsh";

// The first host, and the second if there is one.
const Host& ServerHost(const fabric::Description& description);
const Host& ClientHost(const fabric::Description& description);

// What loads the run's library into a program.
Variables PreloadVariables(const fabric::host::Directory& run, fabric::host::Networking networking);

// Those, and all others but the host's.
Variables VariablesOf(const fabric::host::Directory& run, fabric::host::Networking networking,
                      const fabric::Description& description);

}  // namespace portcap::sim
