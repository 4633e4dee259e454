#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "portcap/base/waiter.h"
#include "portcap/consumer/events/id_event_queue.h"

namespace portcap {

// TimePoint::max() for kForever, or for any delay that would pass it.
inline TimePoint TimeAfter(TimePoint now, Duration delay) {
  return now + std::min(delay, TimePoint::max() - now);
}

// What an object is waiting for: any of some descriptors, an event in any of some queues, or a
// time.
struct WaitSet {
  std::vector<int> fds;  // Negative ones are ignored.
  std::vector<IdEventQueue*> event_queues;
  Duration wake_after = kForever;

  // Rises when a number in `fds` may have come to mean another file.
  std::uint64_t generation = 0;

  void Add(int fd) {
    if (std::ranges::count(fds, fd) == 0) fds.push_back(fd);
  }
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
