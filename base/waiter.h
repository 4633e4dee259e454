#pragma once

#include <memory>
#include <span>

#include "portcap/base/latch.h"
#include "portcap/base/wait.h"

namespace portcap {

// Carries out one Wait, over any number of sleeps. Must not outlive it. Not thread-safe.
class Waiter {
 public:
  explicit Waiter(const Wait& wait, const Clock& clock = RealClock())
      : stop_(&wait.stop), deadline_(wait.timeout, clock) {}

  const Deadline& deadline() const { return deadline_; }

  Result<void> CheckNotCancelled() const;

  // Until one of `fds` is readable, `at_most` has passed or the wait is over; it may also return
  // early. False, without a sleep, once the time is up. Fails with kCancelled. Negative descriptors
  // are ignored.
  Result<bool> Sleep(std::span<const int> fds, Duration at_most = kForever);

 private:
  const std::stop_token* stop_;
  Deadline deadline_;
  std::shared_ptr<Latch> stopped_;  // Made at the first sleep that can be cancelled.
};

}  // namespace portcap
