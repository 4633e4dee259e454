#pragma once

#include <optional>

#include "portcap/tools/commands/ping/plan.h"

namespace portcap::ping {

// Adds the likely reason to what a pair test met, and says what to try next. `server_doubt` is what
// the server made of its route back.
Failure Diagnose(Failure failure, const Plan& plan, const Sides& sides, PortPair ports,
                 const std::optional<Error>& server_doubt);

}  // namespace portcap::ping
