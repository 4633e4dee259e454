#include "portcap/base/clock.h"

#include <algorithm>
#include <limits>

namespace portcap {

const Clock& RealClock() {
  class Steady final : public Clock {
    TimePoint Now() const override { return std::chrono::steady_clock::now(); }
  };
  static const Clock* const clock = new Steady;  // Threads and destructors use it during exit.
  return *clock;
}

Duration Deadline::Remaining() const {
  return timeout_ == kForever ? kForever : std::max(timeout_ - Elapsed(), Duration::zero());
}

int Deadline::RemainingMilliseconds() const {
  constexpr Duration kMaxWait = std::chrono::milliseconds(std::numeric_limits<int>::max());
  const Duration left = std::min(Remaining(), kMaxWait);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

}  // namespace portcap
