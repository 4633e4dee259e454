#pragma once

#include <span>

#include "portcap/addr/host.h"
#include "portcap/tools/commands/ping/command.h"

namespace portcap::cli {

// `ping --manual` and `ping --sweep`, for either end.
Result<Exit> RunManual(const PingCommand& command, std::span<const Endpoint> endpoints,
                       const Host& host, bool json);

}  // namespace portcap::cli
