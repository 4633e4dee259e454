#pragma once

#include "portcap/cma/timeline.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {

// Lets time pass until nothing waits for it.
inline void Settle(cma::Timeline& timeline) {
  constexpr int kMostSteps = 100'000;
  for (int steps = 0; const std::optional<Duration> span = timeline.UntilNext(); ++steps) {
    Require(steps < kMostSteps, "timers come to an end");
    timeline.Advance(*span);
  }
}

}  // namespace portcap::fuzz
