#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"

namespace portcap {

// An owned file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

// Two connected Unix stream sockets, which close on exec.
Result<std::pair<Fd, Fd>> MakeSocketPair();

// The first of `fds` that is readable or has hung up; empty once the deadline passes.
// Negative descriptors are ignored.
Result<std::optional<int>> WaitReadable(std::initializer_list<int> fds, const Deadline& deadline);

// `name` says what is being written, for the error.
Result<void> WriteAll(int fd, std::string_view bytes, std::string_view name);

}  // namespace portcap
