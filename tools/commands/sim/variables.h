#pragma once

#include "portcap/base/environment.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/host/directory.h"

// The environment of a run's programs.
namespace portcap::sim {

// Files of the run's directory that hold the variables, or that they name.
inline constexpr const char* kSuppressionsName = "tsan.supp";
inline constexpr const char* kVariablesName = "environment";
inline constexpr const char* kRemoteShellName = "rsh";

// The first host, and the second if there is one.
const Host& ServerHost(const fabric::Description& description);
const Host& ClientHost(const fabric::Description& description);

// What loads the run's library into a program.
Variables PreloadVariables(const fabric::host::Directory& run, fabric::host::Networking networking);

// Those, and all others but the host's.
Variables VariablesOf(const fabric::host::Directory& run, fabric::host::Networking networking,
                      const fabric::Description& description);

// For the file by which `sim exec` learns them outside the run.
std::string EncodeVariables(const Variables& variables);
Variables DecodeVariables(std::string_view text);

}  // namespace portcap::sim
