#include "portcap/tools/commands/ping/control_channel.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/wire/iwarp/mpa_keys.h"

namespace portcap::ping {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

sockaddr* Generic(sockaddr_storage& storage) { return reinterpret_cast<sockaddr*>(&storage); }

socklen_t SizeOf(const sockaddr_storage& name) {
  return name.ss_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

void TurnOn(const Fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

Result<Fd> MakeSocket(const Endpoint& endpoint) {
  const Family family = FamilyOf(endpoint.address);
  if (family == Family::kIb) {
    return Error{ErrorCode::kInvalidArgument,
                 fmt::format("{} is no IP address", ToString(endpoint.address)),
                 "the details cross a TCP socket, so give any IP address of the server"};
  }
  Fd made(socket(static_cast<int>(family), SOCK_STREAM | kSocketFlags, 0));
  if (!made) return SystemError("make a socket", errno);
  // It may cross the very MTU black hole that the test is to find.
  constexpr int kSmallSegment = 256;
  setsockopt(made.get(), IPPROTO_TCP, TCP_MAXSEG, &kSmallSegment, sizeof kSmallSegment);
  return made;
}

Result<Endpoint> NameOfSocket(const Fd& socket) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  if (getsockname(socket.get(), Generic(name), &size) != 0) {
    return SystemError("read a socket's address", errno);
  }
  return Endpoint::FromSockaddr(name).value();
}

Result<Fd> Call(const Endpoint& peer, Duration timeout) {
  Fd socket = PORTCAP_TRY(MakeSocket(peer));
  sockaddr_storage name = peer.ToSockaddr();
  int os_error = connect(socket.get(), Generic(name), SizeOf(name)) == 0 ? 0 : errno;
  if (os_error == EINPROGRESS) {
    os_error = ETIMEDOUT;
    socklen_t size = sizeof os_error;
    if (WaitWritable(socket.get(), Deadline(timeout))) {
      getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &os_error, &size);
    }
  }
  if (os_error == 0) return socket;
  if (os_error == ECONNREFUSED) {
    return Error{ErrorCode::kNoListener, "nothing listens on TCP at " + peer.ToString(),
                 fmt::format("run `portcap ping --listen :{} --manual` there; without --manual, a "
                             "server hears only rdma_cm",
                             peer.port),
                 os_error};
  }
  return Error{ErrorCode::kUnreachable,
               fmt::format("cannot reach {} by TCP: {}", peer.ToString(), ErrnoText(os_error)),
               "check the address and the firewall; any address of the server will do", os_error};
}

Error CannotListen(const Endpoint& local, int os_error) {
  Error error = SystemError("listen on TCP at " + local.ToString(), os_error);
  if (os_error == EADDRINUSE) {
    error.code = ErrorCode::kAddressInUse;
    error.remedy = "choose another port; `ss -ltp` shows who has this one";
  } else if (os_error == EADDRNOTAVAIL) {
    error.code = ErrorCode::kAddressNotLocal;
    error.remedy = "choose an address that `ip address` lists, or leave the address out";
  }
  return error;
}

}  // namespace

ControlChannel::ControlChannel(Fd socket, const Endpoint& peer, Duration timeout)
    : lines_(std::move(socket)), peer_(peer), timeout_(timeout) {
  TurnOn(lines_.fd(), IPPROTO_TCP, TCP_NODELAY);
}

Result<ControlChannel> ControlChannel::Dial(std::span<const Endpoint> candidates,
                                            Duration timeout) {
  Error failure;
  std::vector<std::string> causes;
  for (const Endpoint& candidate : candidates) {
    Result<Fd> socket = Call(candidate, timeout);
    if (socket) return ControlChannel(*std::move(socket), candidate, timeout);
    if (failure.code != ErrorCode::kNoListener) failure = socket.error();
    causes.push_back(socket.error().cause);
  }
  failure.cause = Join(causes, "; ");
  return failure;
}

Result<IpAddress> ControlChannel::LocalAddress() const {
  return std::get<IpAddress>(PORTCAP_TRY(NameOfSocket(lines_.fd())).address);
}

bool ControlChannel::HasInput() const {
  return !lines_.unread().empty() || IsReadable(lines_.fd().get());
}

Result<void> ControlChannel::SendText(std::string_view text) {
  const Result<void> sent = lines_.Write(text, Deadline(timeout_));
  return sent ? sent : Explain(sent.error());
}

Result<void> ControlChannel::ReceiveInto(const std::function<void(Json&)>& describe,
                                         std::size_t longest) {
  constexpr std::size_t kMaxQuoted = 40;
  const Deadline deadline(timeout_);
  while (lines_.unread().empty()) {
    if (const Result<void> filled = lines_.Fill(deadline); !filled) return Explain(filled.error());
  }
  if (lines_.unread().starts_with(iwarp::kRequestKey)) {
    return Error{ErrorCode::kWrongResult, peer_.ToString() + " came through rdma_cm, over iWARP",
                 "give --manual to both ends, or to neither"};
  }
  if (!lines_.unread().starts_with('{')) {
    return Foreign(fmt::format("it sent \"{}\"", Printable(lines_.unread().substr(0, kMaxQuoted))));
  }
  const Result<std::string> line = lines_.ReadLine(deadline, longest);
  if (!line && line.error().code == ErrorCode::kWrongResult) {
    return Foreign(fmt::format("its message has more than {} bytes", longest));
  }
  if (!line) return Explain(line.error());

  // Only a refusal that `describe` makes is worded for a message, and not for a file.
  bool parsed = false;
  const Result<void> read = ReadJson(*line, "in its message", "", [&](Json& json) {
    parsed = true;
    describe(json);
  });
  if (!read) return Foreign(parsed ? read.error().cause : "its message is not JSON");
  return {};
}

Error ControlChannel::Foreign(std::string_view why) const {
  return {
      ErrorCode::kWrongResult,
      fmt::format("{} does not speak as `portcap ping --manual` does: {}", peer_.ToString(), why),
      "check the port number, and run the same version of portcap at both ends"};
}

Error ControlChannel::Explain(const Error& failure) const {
  if (failure.code != ErrorCode::kTimedOut) {
    return {ErrorCode::kDisconnected, peer_.ToString() + " closed the TCP connection early",
            "look at what the peer printed, and check that both ends have --manual",
            failure.os_error};
  }
  return {
      ErrorCode::kTimedOut,
      fmt::format("{} did not answer on TCP within {}", peer_.ToString(), FormatDuration(timeout_)),
      "check that the peer still runs and has --manual, or raise --timeout at both ends"};
}

Result<ControlListener> ControlListener::Open(std::span<const Endpoint> locals) {
  ControlListener listener;
  std::optional<Error> absent;
  for (Endpoint local : locals) {
    if (local.port == 0 && !listener.endpoints_.empty())
      local.port = listener.endpoints_.front().port;
    if (std::ranges::count(listener.endpoints_, local) > 0) continue;
    const Result<void> added = listener.Add(local);
    if (added) continue;
    const int os_error = added.error().os_error;
    if (os_error != EADDRNOTAVAIL && os_error != EAFNOSUPPORT) return added.error();
    if (!absent) absent = added.error();
  }
  if (listener.sockets_.empty()) return absent.value();
  return listener;
}

Result<void> ControlListener::Add(const Endpoint& local) {
  Fd socket = PORTCAP_TRY(MakeSocket(local));
  TurnOn(socket, SOL_SOCKET, SO_REUSEADDR);
  if (FamilyOf(local.address) == Family::kInet6) TurnOn(socket, IPPROTO_IPV6, IPV6_V6ONLY);
  sockaddr_storage name = local.ToSockaddr();
  if (bind(socket.get(), Generic(name), SizeOf(name)) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0) {
    return CannotListen(local, errno);
  }
  const std::uint16_t port = PORTCAP_TRY(NameOfSocket(socket)).port;
  endpoints_.push_back({local.address, port});
  sockets_.push_back(std::move(socket));
  return {};
}

std::vector<int> ControlListener::fds() const {
  std::vector<int> fds(sockets_.size());
  std::ranges::transform(sockets_, fds.begin(), &Fd::get);
  return fds;
}

Result<std::optional<ControlChannel>> ControlListener::Answer(Duration timeout) const {
  for (const Fd& listener : sockets_) {
    sockaddr_storage name{};
    socklen_t size = sizeof name;
    Fd socket(accept4(listener.get(), Generic(name), &size, kSocketFlags));
    if (socket)
      return ControlChannel(std::move(socket), Endpoint::FromSockaddr(name).value(), timeout);
    if (errno != EAGAIN && errno != ECONNABORTED)
      return SystemError("take a TCP connection", errno);
  }
  return std::nullopt;
}

}  // namespace portcap::ping
