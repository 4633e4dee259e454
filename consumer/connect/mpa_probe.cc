#include "portcap/consumer/connect/mpa_probe.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/printable.h"
#include "portcap/wire/iwarp/mpa_keys.h"

namespace portcap {
namespace {

// The rest of an MPA request of a revision that does not exist: an iWARP listener hangs up on it or
// rejects it, and tells its program nothing. The line ends make a service that reads text answer.
constexpr std::string_view kAfterKey{"\0\xff\0\0\r\n\r\n", 8};

constexpr Duration kReplyTimeout = std::chrono::seconds(10);  // As siw's own.

Error NotIwarp(const Endpoint& peer, ErrorCode code, std::string_view evidence) {
  return {code, fmt::format("{} {}", peer.ToString(), evidence),
          "check the port number, and that an iWARP program listens there"};
}

// It blocks for as long as TCP keeps trying, as the driver would.
Result<Fd> ConnectByTcp(const Endpoint& peer, const std::optional<Address>& source) {
  const sockaddr_storage name = peer.ToSockaddr();
  const sockaddr_storage local = source ? Endpoint{*source}.ToSockaddr() : sockaddr_storage{};
  Fd tcp(socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!tcp ||
      (source && bind(tcp.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) != 0) ||
      connect(tcp.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    return SystemError("connect by TCP", errno);
  }
  return tcp;
}

// Until it is clear whether it starts with the key, or the peer hangs up. Nothing after a time-out.
// This side must not hang up first, which crashes a listener that has CVE-2023-52513.
std::optional<std::string> ReadAnswer(const Fd& tcp) {
  const Deadline deadline(kReplyTimeout);
  std::string answer;
  while (answer.size() < iwarp::kReplyKey.size() && iwarp::kReplyKey.starts_with(answer)) {
    if (!IsReadable(tcp.get(), deadline.Remaining())) return std::nullopt;
    std::array<char, 40> part{};
    const ssize_t size = recv(tcp.get(), part.data(), part.size(), 0);
    if (size <= 0) break;
    answer.append(part.data(), static_cast<std::size_t>(size));
  }
  return answer;
}

}  // namespace

Result<MpaProbe::Peer> MpaProbe::Ask(const Endpoint& peer, const std::optional<Address>& source) {
  const Result<Fd> tcp = ConnectByTcp(peer, source);
  // A port mapper may still know of a listener, on another TCP port.
  if (!tcp && tcp.error().os_error == ECONNREFUSED) return Peer::kAbsent;
  if (!tcp) return tcp.error();

  // If this fails, the peer may still have spoken before it hung up.
  const std::string request = std::string(iwarp::kRequestKey).append(kAfterKey);
  send(tcp->get(), request.data(), request.size(), MSG_NOSIGNAL);
  const std::optional<std::string> answer = ReadAnswer(*tcp);
  if (!answer) {
    return NotIwarp(peer, ErrorCode::kTimedOut, "takes a TCP connection, and does not answer");
  }
  if (answer->empty() || answer->starts_with(iwarp::kReplyKey)) return Peer::kIwarp;
  return NotIwarp(
      peer, ErrorCode::kNoListener,
      fmt::format("is a TCP service that is not iWARP: it says \"{}\"", Printable(*answer)));
}

Result<MpaProbe> MpaProbe::Start(const Endpoint& peer, const std::optional<Address>& source,
                                 ThreadPool& thread_pool, Duration linger) {
  return MpaProbe(PORTCAP_TRY(
      AsyncCall<Result<Peer>>::Start(thread_pool, linger, [=] { return Ask(peer, source); })));
}

Result<void> MpaProbe::verdict() const {
  if (call_.result()) return {};
  return call_.result().error();
}

bool MpaProbe::is_current() const {
  return !expiry_.Passed() && (!done() || call_.result().value_or(Peer::kAbsent) == Peer::kIwarp);
}

}  // namespace portcap
