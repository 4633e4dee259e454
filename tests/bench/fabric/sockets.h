#pragma once

#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <functional>

#include "portcap/base/blocking_io.h"
#include "portcap/base/bytes.h"
#include "portcap/base/fd.h"

// What these suites need: TCP, and a second process to talk to.
namespace portcap::bench {

inline Result<void> Send(const Fd& socket, ByteView bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return WriteAll(socket.get(), text, "to the other end");
}

inline Result<void> Receive(const Fd& socket, std::span<std::byte> bytes) {
  const ssize_t got = recv(socket.get(), bytes.data(), bytes.size(), MSG_WAITALL);
  if (std::cmp_equal(got, bytes.size())) return {};
  return SystemError("hear from the other end", got < 0 ? errno : ECONNRESET);
}

template <Plain T>
Result<T> Receive(const Fd& socket) {
  T value{};
  PORTCAP_TRY(Receive(socket, WritableBytesOf(value)));
  return value;
}

inline sockaddr_in Ipv4Socket(std::uint32_t address, std::uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}};
}

inline Result<Fd> ConnectTcp(const sockaddr_in& address) {
  Fd fd(socket(AF_INET, SOCK_STREAM, 0));
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return SystemError("connect", errno);
  }
  return fd;
}

class TcpListener {
 public:
  static Result<TcpListener> Open(const sockaddr_in& at = Ipv4Socket(INADDR_LOOPBACK, 0)) {
    TcpListener listener;
    listener.address_ = at;
    auto* address = reinterpret_cast<sockaddr*>(&listener.address_);
    socklen_t size = sizeof address_;
    const int fd = listener.socket_.get();
    if (bind(fd, address, size) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, address, &size) != 0) {
      return SystemError("listen for TCP", errno);
    }
    return listener;
  }

  const sockaddr_in& address() const { return address_; }

  Result<Fd> Accept() const {
    Fd fd(accept(socket_.get(), nullptr, nullptr));
    if (!fd) return SystemError("accept", errno);
    return fd;
  }

 private:
  Fd socket_{socket(AF_INET, SOCK_STREAM, 0)};
  sockaddr_in address_{};
};

// A forked process, and a socket to it. Its work must end when that closes.
class Helper {
 public:
  static Result<std::unique_ptr<Helper>> Start(const std::function<Result<void>(const Fd&)>& work) {
    auto [ours, theirs] = PORTCAP_TRY(MakeSocketPair());
    const pid_t pid = fork();
    if (pid < 0) return SystemError("fork", errno);
    if (pid > 0) return std::make_unique<Helper>(pid, std::move(ours));
    ours = {};
    const Result<void> done = work(theirs);
    if (!done) fmt::print(stderr, "{}\n", done.error().cause);
    _exit(done ? 0 : 1);
  }

  Helper(pid_t pid, Fd socket) : pid_(pid), socket_(std::move(socket)) {}
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper() {
    socket_ = {};
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }
  const Fd& socket() const { return socket_; }

 private:
  const pid_t pid_;
  Fd socket_;
};

}  // namespace portcap::bench
