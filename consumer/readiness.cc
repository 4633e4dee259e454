#include "portcap/consumer/readiness.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <cerrno>

namespace portcap {

Result<int> Readiness::FdOf(std::unique_ptr<Readiness>& readiness) {
  if (readiness) return readiness->epoll_.get();
  auto made = std::make_unique<Readiness>();
  made->epoll_ = Fd(epoll_create1(EPOLL_CLOEXEC));
  if (made->epoll_) made->timer_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!made->timer_) return SystemError("make a descriptor to poll", errno);
  PORTCAP_TRY(made->Add(made->timer_.get()));
  made->Wake();
  readiness = std::move(made);
  return readiness->epoll_.get();
}

Result<void> Readiness::Watch(Interest& interest) {
  PORTCAP_TRY(interest.Seclude());
  if (interest.fds != watched_.fds || interest.generation != watched_.generation) {
    return WatchAnew(interest);
  }
  SetTimer(interest.wake_after);
  return {};
}

Result<void> Readiness::WatchAnew(Interest& interest) {
  PORTCAP_TRY(interest.Seclude());
  for (const int fd : watched_.fds) {
    // One that has been closed is gone already.
    if (std::ranges::count(interest.fds, fd) == 0)
      epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
  }
  watched_.fds.clear();
  for (const int fd : interest.fds) {
    PORTCAP_TRY(Add(fd));
    watched_.fds.push_back(fd);
  }
  watched_.generation = interest.generation;
  SetTimer(interest.wake_after);
  return {};
}

void Readiness::Wake() {
  if (RealClock().Now() < timer_due_) SetTimer(Duration::zero());
}

Result<void> Readiness::Add(int fd) {
  epoll_event event{.events = EPOLLIN};
  if (fd < 0 || epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0 || errno == EEXIST)
    return {};
  return SystemError("watch a descriptor", errno);
}

// Setting the timer also takes back an expiry.
void Readiness::SetTimer(Duration delay) {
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
