#include "portcap/consumer/events/timer_fd.h"

#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>

#include "portcap/consumer/events/wait_set.h"

namespace portcap {

Result<TimerFd> TimerFd::Create() {
  Fd fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!fd) return SystemError("make a descriptor to poll", errno);
  return TimerFd(std::move(fd));
}

void TimerFd::Expire() {
  if (RealClock().Now() < due_) Set(Duration::zero());
}

// Setting the timer also takes back an expiry.
void TimerFd::Set(Duration delay) {
  const TimePoint now = RealClock().Now();
  const TimePoint due = TimeAfter(now, delay);
  // The same deadline comes again at each poll, as a slightly different delay.
  if (delay > Duration::zero() && now < due_ &&
      std::chrono::abs(due - due_) < std::chrono::milliseconds(1))
    return;
  due_ = due;
  itimerspec setting{};
  if (delay != kForever) {
    const auto parts = std::lldiv(std::max(delay, Duration(1)).count(), std::nano::den);
    setting.it_value = {.tv_sec = parts.quot, .tv_nsec = parts.rem};
  }
  timerfd_settime(fd(), 0, &setting, nullptr);
}

}  // namespace portcap
