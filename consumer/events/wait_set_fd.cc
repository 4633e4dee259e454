#include "portcap/consumer/events/wait_set_fd.h"

#include <sys/timerfd.h>

#include <cerrno>

namespace portcap {

Result<int> WaitSetFd::FdOf(std::unique_ptr<WaitSetFd>& wait_set_fd) {
  if (wait_set_fd) return wait_set_fd->poller_.fd();
  auto made = std::make_unique<WaitSetFd>(PORTCAP_TRY(Poller::Create()));
  made->timer_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!made->timer_) return SystemError("make a descriptor to poll", errno);
  PORTCAP_TRY(made->poller_.Add(made->timer_.get()));
  made->Wake();
  wait_set_fd = std::move(made);
  return wait_set_fd->poller_.fd();
}

Result<void> WaitSetFd::Watch(WaitSet& wait_set) {
  PORTCAP_TRY(wait_set.UsePrivateChannel());
  if (wait_set.fds != watched_.fds || wait_set.generation != watched_.generation) {
    return WatchAnew(wait_set);
  }
  SetTimer(wait_set.wake_after);
  return {};
}

Result<void> WaitSetFd::WatchAnew(WaitSet& wait_set) {
  PORTCAP_TRY(wait_set.UsePrivateChannel());
  for (const int fd : watched_.fds) {
    // One that has been closed is gone already.
    if (std::ranges::count(wait_set.fds, fd) == 0) poller_.Remove(fd);
  }
  watched_.fds.clear();
  for (const int fd : wait_set.fds) {
    if (fd >= 0) PORTCAP_TRY(poller_.Add(fd));
    watched_.fds.push_back(fd);
  }
  watched_.generation = wait_set.generation;
  SetTimer(wait_set.wake_after);
  return {};
}

void WaitSetFd::Wake() {
  if (RealClock().Now() < timer_due_) SetTimer(Duration::zero());
}

// Setting the timer also takes back an expiry.
void WaitSetFd::SetTimer(Duration delay) {
  const TimePoint now = RealClock().Now();
  const TimePoint due = now + std::min(delay, TimePoint::max() - now);
  // The same deadline comes again at each poll, as a slightly different delay.
  if (delay > Duration::zero() && now < timer_due_ &&
      std::chrono::abs(due - timer_due_) < std::chrono::milliseconds(1))
    return;
  timer_due_ = due;
  itimerspec setting{};
  if (delay != kForever) {
    const auto parts = std::lldiv(std::max(delay, Duration(1)).count(), std::nano::den);
    setting.it_value = {.tv_sec = parts.quot, .tv_nsec = parts.rem};
  }
  timerfd_settime(timer_.get(), 0, &setting, nullptr);
}

}  // namespace portcap
