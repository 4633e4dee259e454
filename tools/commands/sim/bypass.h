#pragma once

#include <span>
#include <string>

#include "portcap/base/result.h"

namespace portcap::sim {

// On a shared network, only the preloaded library keeps a program's sockets in. This fails if the
// command plainly would not load it. What the command goes on to start cannot be seen.
Result<void> CheckLoadsLibrary(std::span<const std::string> argv);

// The same for the first command of a line of shell, as far as its plain words go.
Result<void> CheckLineLoadsLibrary(std::string_view line);

}  // namespace portcap::sim
