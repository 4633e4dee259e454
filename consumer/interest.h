#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "portcap/base/waiter.h"
#include "portcap/consumer/mailbox.h"

namespace portcap {

// What an object is waiting for: any of some descriptors, mail in any of some boxes, or a time.
struct Interest {
  std::vector<int> fds;  // Negative ones are ignored.
  std::vector<Mailbox*> mailboxes;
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

  // Puts descriptors in the place of the mailboxes, for an event loop.
  Result<void> Seclude();
};

}  // namespace portcap
