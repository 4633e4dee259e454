#include "portcap/base/blocking_io.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <vector>

namespace portcap {

Result<std::pair<Fd, Fd>> MakeSocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("make a socket pair", errno);
  }
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

Result<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("make a pipe", errno);
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<std::optional<int>> WaitReadable(std::initializer_list<int> fds, const Deadline& deadline) {
  std::vector<pollfd> watched;
  watched.reserve(fds.size());
  for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
  do {
    const int ready = poll(watched.data(), watched.size(), deadline.RemainingMilliseconds());
    if (ready < 0 && errno != EINTR) return SystemError("wait for an event", errno);
    for (const pollfd& entry : watched) {
      if (entry.revents != 0) return entry.fd;
    }
  } while (!deadline.Passed());
  return std::nullopt;
}

bool IsReadable(int fd, Duration within) {
  return WaitReadable({fd}, Deadline(within)).value_or(std::nullopt).has_value();
}

bool WaitWritable(int fd, const Deadline& deadline) {
  pollfd room{.fd = fd, .events = POLLOUT};
  return TEMP_FAILURE_RETRY(poll(&room, 1, deadline.RemainingMilliseconds())) > 0;
}

Result<void> WriteAll(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (const int os_error = errno; os_error != EAGAIN) {
      return SystemError(fmt::format("write {}", name), os_error);
    } else {  // Whoever shares a standard stream can make it non-blocking.
      WaitWritable(fd, Deadline(kForever));
    }
  }
  return {};
}

}  // namespace portcap
