#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "portcap/base/latch.h"
#include "portcap/base/waiter.h"
#include "portcap/consumer/events/fd_set.h"
#include "portcap/consumer/events/id_event_queue.h"

namespace portcap {

// TimePoint::max() for kForever, or for any delay that would pass it.
inline TimePoint TimeAfter(TimePoint now, Duration delay) {
  return now + std::min(delay, TimePoint::max() - now);
}

// What an object is waiting for: any of some descriptors, an event in any of some queues, or a
// time.
struct WaitSet {
  FdSet fds;
  std::vector<IdEventQueue*> event_queues;
  Duration wake_after = kForever;

  void Add(const std::shared_ptr<const Latch>& latch) { fds.Add(latch->fd(), latch); }
  void WakeAfter(Duration delay) { wake_after = std::min(wake_after, delay); }
  void WakeAt(const Deadline& deadline) {
    if (deadline.timeout() != kForever) WakeAfter(deadline.timeout() - deadline.Elapsed());
  }

  // Keeps the room, so that the next wait need not allocate.
  void Clear();

  // As Waiter's.
  Result<bool> Sleep(Waiter& waiter);

  // Puts descriptors in the place of the event queues, for an event loop.
  Result<void> UsePrivateChannel();
};

}  // namespace portcap
