#pragma once

#include "portcap/tools/matrix/result.h"
#include "portcap/tools/matrix/venue.h"

namespace portcap::matrix {

// Runs the cell's roles and judges them. `timeout` covers both, but not building the network.
// After anything but a pass, the venue is in no state to be used again.
CellResult RunCell(const Cell& cell, Venue& venue, Duration timeout,
                   std::span<const Deviation> deviations = KnownDeviations());

}  // namespace portcap::matrix
