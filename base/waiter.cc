#include "portcap/base/waiter.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory_resource>
#include <vector>

namespace portcap {

Result<void> Waiter::CheckNotCancelled() const {
  if (!stop_->stop_requested()) return {};
  return Error{.code = ErrorCode::kCancelled,
               .cause = "the wait was cancelled",
               .remedy = "wait again, with a new stop token",
               .os_error = ECANCELED};
}

Result<bool> Waiter::Sleep(std::span<const int> fds, Duration at_most) {
  PORTCAP_TRY(CheckNotCancelled());
  if (deadline_.Passed()) return false;
  if (stop_->stop_possible() && !stopped_) stopped_ = PORTCAP_TRY(Latch::Create());
  const std::stop_callback wake(*stop_, [this] { stopped_->Set(); });

  std::array<pollfd, 32> room;  // So that a usual sleep does not allocate.
  std::pmr::monotonic_buffer_resource stack(room.data(), sizeof room);
  std::pmr::vector<pollfd> watched(&stack);
  watched.reserve(fds.size() + 1);
  for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
  if (stopped_) watched.push_back({.fd = stopped_->fd(), .events = POLLIN});
  const Duration nap = std::clamp<Duration>(
      at_most, Duration::zero(), std::chrono::milliseconds(deadline_.RemainingMilliseconds()));
  const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(nap).count();
  if (poll(watched.data(), watched.size(), static_cast<int>(milliseconds)) < 0 && errno != EINTR) {
    return SystemError("wait for an event", errno);
  }
  return true;
}

}  // namespace portcap
