#pragma once

#include "portcap/tools/commands/matrix/result.h"
#include "portcap/tools/commands/matrix/testbed.h"

namespace portcap::matrix {

// Runs the cell's roles and judges them. `timeout` covers both, but not building the network.
// After anything but a pass, the testbed is in no state to be used again.
CellResult RunCell(const Cell& cell, Testbed& testbed, Duration timeout,
                   std::span<const Deviation> deviations = KnownDeviations());

}  // namespace portcap::matrix
