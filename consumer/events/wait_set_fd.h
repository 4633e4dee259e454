#pragma once

#include <memory>

#include "portcap/base/fd.h"
#include "portcap/base/io/poller.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {

// One descriptor that stands for a WaitSet, for the caller's event loop. It starts out readable.
class WaitSetFd {
 public:
  explicit WaitSetFd(Poller poller) : poller_(std::move(poller)) {}

  // Makes it, if it is null.
  static Result<int> FdOf(std::unique_ptr<WaitSetFd>& wait_set_fd);

  // Costs no system call if nothing has changed.
  Result<void> Watch(WaitSet& wait_set);

  // For a wait set that keeps no generation.
  Result<void> WatchAnew(WaitSet& wait_set);

  // Readable until the next Watch.
  void Wake();

 private:
  void SetTimer(Duration delay);

  Poller poller_;
  Fd timer_;
  TimePoint timer_due_ = TimePoint::max();
  WaitSet watched_;
};

}  // namespace portcap
