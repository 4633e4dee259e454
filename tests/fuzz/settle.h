#pragma once

#include "portcap/base/io/timer_queue.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {

// Lets time pass until nothing waits for it.
inline void Settle(TimerQueue& timer_queue) {
  constexpr int kMaxSteps = 100'000;
  for (int steps = 0; const std::optional<Duration> span = timer_queue.UntilNext(); ++steps) {
    Require(steps < kMaxSteps, "timers come to an end");
    timer_queue.Advance(*span);
  }
}

}  // namespace portcap::fuzz
