#pragma once

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// A descriptor that becomes readable at a time, and stays so until it is set again.
class TimerFd {
 public:
  static Result<TimerFd> Create();

  int fd() const { return fd_.get(); }

  // These make no system call if they would change nothing.
  void Set(Duration delay);
  void Expire();

 private:
  explicit TimerFd(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
  TimePoint due_ = TimePoint::max();
};

}  // namespace portcap
