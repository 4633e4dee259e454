#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <span>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// An epoll instance. An event names its descriptor in `data.fd`. Thread-safe.
class Poller {
 public:
  static Result<Poller> Create();

  // Readable while Wait has an event to give.
  int fd() const { return epoll_.get(); }

  // Does nothing to a descriptor that is being watched already.
  Result<void> Add(int fd, std::uint32_t events = EPOLLIN) const;

  // These allocate nothing, so they cannot fail for a descriptor that is open and being watched.
  void Modify(int fd, std::uint32_t events) const;
  void Remove(int fd) const;

  // Each returns the part of `events` that it has filled, which may be empty. Only Wait blocks.
  std::span<const epoll_event> Wait(std::span<epoll_event> events) const {
    return Take(events, -1);
  }
  std::span<const epoll_event> Poll(std::span<epoll_event> events) const { return Take(events, 0); }

  // Leaves the instance to another process that shares it.
  void Disown() { epoll_ = {}; }

 private:
  explicit Poller(Fd epoll) : epoll_(std::move(epoll)) {}

  std::span<const epoll_event> Take(std::span<epoll_event> events, int timeout_ms) const;

  Fd epoll_;
};

}  // namespace portcap
