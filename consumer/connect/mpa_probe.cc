#include "portcap/consumer/connect/mpa_probe.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/addr/tcp.h"
#include "portcap/base/io/line_stream.h"
#include "portcap/base/printable.h"
#include "portcap/wire/iwarp/mpa_keys.h"

namespace portcap {
namespace {

// The rest of an MPA request of a revision that does not exist: an iWARP listener hangs up on it or
// rejects it, and tells its program nothing. The line ends make a service that reads text answer.
constexpr std::string_view kAfterKey{"\0\xff\0\0\r\n\r\n", 8};

constexpr Duration kReplyTimeout = std::chrono::seconds(10);  // As siw's own.
constexpr std::size_t kLongestQuote = 40;

Error NotIwarp(const Endpoint& peer, ErrorCode code, std::string_view evidence) {
  return {code, fmt::format("{} {}", peer.ToString(), evidence),
          "check the port number, and that an iWARP program listens there"};
}

// Until it is clear whether it starts with the key, or the peer hangs up. Nothing after a time-out.
// This side must not hang up first, which crashes a listener that has CVE-2023-52513.
std::optional<std::string> ReadAnswer(LineStream& tcp, const Deadline& deadline) {
  while (tcp.unread().size() < iwarp::kReplyKey.size() &&
         iwarp::kReplyKey.starts_with(tcp.unread())) {
    const Result<void> more = tcp.Fill(deadline);
    if (!more && more.error().code == ErrorCode::kDisconnected) break;
    if (!more) return std::nullopt;
  }
  return std::string(tcp.unread().substr(0, kLongestQuote));
}

}  // namespace

Result<MpaProbe::Peer> MpaProbe::Ask(const Endpoint& peer, const std::optional<Address>& source) {
  Result<Fd> tcp = ConnectByTcp(peer, source);
  // A port mapper may still know of a listener, on another TCP port.
  if (!tcp && tcp.error().os_error == ECONNREFUSED) return Peer::kAbsent;
  if (!tcp) return tcp.error();

  LineStream stream(*std::move(tcp));
  const Deadline deadline(kReplyTimeout);
  // If this fails, the peer may still have spoken before it hung up.
  std::ignore = stream.Write(std::string(iwarp::kRequestKey).append(kAfterKey), deadline);
  const std::optional<std::string> answer = ReadAnswer(stream, deadline);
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
