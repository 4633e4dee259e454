#include "portcap/base/io/poller.h"

#include <unistd.h>

#include <cerrno>

namespace portcap {
namespace {

int Control(const Fd& epoll, int operation, int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.u64 = 0}};
  event.data.fd = fd;
  return epoll_ctl(epoll.get(), operation, fd, &event);
}

}  // namespace

Result<Poller> Poller::Create() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return SystemError("make a descriptor to poll", errno);
  return Poller(std::move(epoll));
}

Result<void> Poller::Add(int fd, std::uint32_t events) const {
  if (Control(epoll_, EPOLL_CTL_ADD, fd, events) == 0 || errno == EEXIST) return {};
  return SystemError("watch a descriptor", errno);
}

void Poller::Modify(int fd, std::uint32_t events) const {
  Control(epoll_, EPOLL_CTL_MOD, fd, events);
}

void Poller::Remove(int fd) const { Control(epoll_, EPOLL_CTL_DEL, fd, 0); }

std::span<const epoll_event> Poller::Take(std::span<epoll_event> events, int timeout_ms) const {
  const auto count = TEMP_FAILURE_RETRY(
      epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), timeout_ms));
  return events.first(count > 0 ? static_cast<std::size_t>(count) : 0);
}

}  // namespace portcap
