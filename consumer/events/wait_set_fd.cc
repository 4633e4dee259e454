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
  PORTCAP_TRY(watched_.Update(
      wait_set.fds, [&](int fd) { return poller_.Add(fd); }, [&](int fd) { poller_.Remove(fd); }));
  timer_.Set(wait_set.wake_after);
  return {};
}

}  // namespace portcap
