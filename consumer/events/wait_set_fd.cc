#include "portcap/consumer/events/wait_set_fd.h"

namespace portcap {

Result<int> WaitSetFd::FdOf(std::unique_ptr<WaitSetFd>& wait_set_fd) {
  if (wait_set_fd) return wait_set_fd->poller_.fd();
  Poller poller = PORTCAP_TRY(Poller::Create());
  auto made = std::make_unique<WaitSetFd>(std::move(poller), PORTCAP_TRY(TimerFd::Create()));
  PORTCAP_TRY(made->poller_.Add(made->timer_.fd()));
  made->Wake();
  wait_set_fd = std::move(made);
  return wait_set_fd->poller_.fd();
}

Result<void> WaitSetFd::Watch(WaitSet& wait_set) {
  PORTCAP_TRY(wait_set.UsePrivateChannel());
  if (wait_set.fds != watched_.fds || wait_set.generation != watched_.generation) {
    return WatchAnew(wait_set);
  }
  timer_.Set(wait_set.wake_after);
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
  timer_.Set(wait_set.wake_after);
  return {};
}

}  // namespace portcap
