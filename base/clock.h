#pragma once

#include <chrono>

namespace portcap {

using Duration = std::chrono::nanoseconds;
using TimePoint = std::chrono::steady_clock::time_point;

inline constexpr Duration kForever = Duration::max();

// Monotonic time. Implementations are thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual TimePoint Now() const = 0;
};

const Clock& RealClock();

// The moment at which a wait gives up. Must not outlive its clock.
class Deadline {
 public:
  explicit Deadline(Duration timeout, const Clock& clock = RealClock())
      : clock_(&clock), start_(clock.Now()), timeout_(timeout) {}

  Duration timeout() const { return timeout_; }
  Duration Elapsed() const { return clock_->Now() - start_; }
  bool Passed() const { return Elapsed() >= timeout_; }

  // Zero once it has passed, and kForever if it never will.
  Duration Remaining() const;

  // The same rounded up, and capped to what poll(2) and the kernel's CMA take.
  int RemainingMilliseconds() const;

 private:
  const Clock* clock_;
  TimePoint start_;
  Duration timeout_;
};

}  // namespace portcap
