#pragma once

#include <functional>
#include <vector>

#include "portcap/base/clock.h"

namespace portcap {

// Runs jobs that may block for good, in order, on another thread. A slow job does not hold up the
// ones after it. Gives each at least `timeout`, and returns which of them finished.
// One that did not is left running, so a job must own everything that it touches.
std::vector<bool> RunWithWatchdog(std::vector<std::function<void()>> jobs, Duration timeout);

}  // namespace portcap
