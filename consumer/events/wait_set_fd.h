#pragma once

#include <memory>

#include "portcap/base/io/poller.h"
#include "portcap/consumer/events/timer_fd.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {

// One descriptor that stands for a WaitSet, for the caller's event loop. It starts out readable.
class WaitSetFd {
 public:
  WaitSetFd(Poller poller, TimerFd timer) : poller_(std::move(poller)), timer_(std::move(timer)) {}

  // Makes it, if it is null.
  static Result<int> FdOf(std::unique_ptr<WaitSetFd>& wait_set_fd);

  // Costs no system call if nothing has changed.
  Result<void> Watch(WaitSet& wait_set);

  // Readable until the next Watch.
  void Wake() { timer_.Expire(); }

 private:
  Poller poller_;
  TimerFd timer_;
  FdSet watched_;
};

}  // namespace portcap
