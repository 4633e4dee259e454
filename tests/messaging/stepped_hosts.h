#pragma once

#include <array>
#include <memory>

#include "portcap/base/io/timer_queue.h"
#include "portcap/consumer/messenger.h"
#include "portcap/fabric/fabric.h"

namespace portcap::messaging {

// A fabric's first two hosts, each with the whole library, on a virtual clock and on one thread. So
// a time-out takes no real time, and a seed fixes all that happens. No call may block.
class SteppedHosts final : private Clock {
 public:
  explicit SteppedHosts(fabric::Description description);

  fabric::Fabric& fabric() { return fabric_; }
  const Environment& environment(std::size_t host) const { return environments_.at(host); }
  Duration now() const { return timers_.now(); }

  // Host 0 listens on port 7000.
  Messenger MakeMessenger(std::size_t host, const MessengerOptions& options = {}) const;

  // Delivers all that takes no time, and then moves on to the next thing that waits, or by `most`.
  // False if nothing was waiting.
  bool Step(Duration most);

 private:
  TimePoint Now() const override { return TimePoint(std::chrono::hours(1) + now()); }
  void Settle();

  TimerQueue timers_;  // The drivers'.
  fabric::Fabric fabric_;
  std::array<Environment, 2> environments_;
};

}  // namespace portcap::messaging
