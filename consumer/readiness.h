#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"

namespace portcap {

// What an object is waiting for: any of some descriptors, or a time. Negative ones are ignored.
struct Interest {
  std::vector<int> fds;
  Duration wake_after = kForever;

  // Rises when a number in `fds` may have come to mean another file.
  std::uint64_t generation = 0;

  void WakeAfter(Duration delay) { wake_after = std::min(wake_after, delay); }
  void WakeAt(const Deadline& deadline) {
    if (deadline.timeout() != kForever) WakeAfter(deadline.timeout() - deadline.Elapsed());
  }
};

// One descriptor that stands for an Interest, for the caller's event loop. It starts out readable.
class Readiness {
 public:
  // Makes it, if it is null.
  static Result<int> FdOf(std::unique_ptr<Readiness>& readiness);

  // Costs no system call if nothing has changed.
  Result<void> Watch(const Interest& interest);

  // For an interest that keeps no generation.
  Result<void> WatchAnew(const Interest& interest);

  // Readable until the next Watch.
  void Wake() { SetTimer(Duration::zero()); }

 private:
  Result<void> Add(int fd);
  void SetTimer(Duration delay);

  Fd epoll_;
  Fd timer_;
  Interest watched_;
};

}  // namespace portcap
