#pragma once

#include "portcap/base/io/poller.h"
#include "portcap/consumer/events/timer_fd.h"

namespace portcap::messaging {

// The descriptor of an event loop. It is readable when the poll group's is, and also for events
// that the progress thread has taken from the group and left for the program.
class LoopWaker {
 public:
  static Result<LoopWaker> Create(int group_fd) {
    Poller poller = PORTCAP_TRY(Poller::Create());
    TimerFd flag = PORTCAP_TRY(TimerFd::Create());
    PORTCAP_TRY(poller.Add(group_fd));
    PORTCAP_TRY(poller.Add(flag.fd()));
    flag.Expire();
    return LoopWaker(std::move(poller), std::move(flag));
  }

  int fd() const { return poller_.fd(); }
  void Wake() { flag_.Expire(); }
  void Clear() { flag_.Set(kForever); }

 private:
  LoopWaker(Poller poller, TimerFd flag) : poller_(std::move(poller)), flag_(std::move(flag)) {}

  Poller poller_;
  TimerFd flag_;
};

}  // namespace portcap::messaging
