#pragma once

#include <memory>

#include "portcap/base/fd.h"
#include "portcap/consumer/interest.h"

namespace portcap {

// One descriptor that stands for an Interest, for the caller's event loop. It starts out readable.
class Readiness {
 public:
  // Makes it, if it is null.
  static Result<int> FdOf(std::unique_ptr<Readiness>& readiness);

  // Costs no system call if nothing has changed.
  Result<void> Watch(Interest& interest);

  // For an interest that keeps no generation.
  Result<void> WatchAnew(Interest& interest);

  // Readable until the next Watch.
  void Wake();

 private:
  Result<void> Add(int fd);
  void SetTimer(Duration delay);

  Fd epoll_;
  Fd timer_;
  TimePoint timer_due_ = TimePoint::max();
  Interest watched_;
};

}  // namespace portcap
