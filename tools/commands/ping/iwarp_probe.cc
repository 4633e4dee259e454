#include "portcap/tools/commands/ping/iwarp_probe.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/addr/simulated.h"
#include "portcap/base/environment.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/tools/commands/ping/control_channel.h"

namespace portcap::ping {
namespace {

// An MPA request of a revision that does not exist: an iWARP listener hangs up on it or rejects
// it, and tells its program nothing. The line ends make a service that reads text answer.
constexpr std::string_view kProbe{"MPA ID Req Frame\0\xff\0\0\r\n\r\n", 24};
constexpr std::string_view kReplyKey = "MPA ID Rep Frame";

Error NotIwarp(const Endpoint& peer, ErrorCode code, std::string_view evidence) {
  return {code, fmt::format("{} {}", peer.ToString(), evidence),
          "check the port number, and that `portcap ping --listen` runs there"};
}

Result<void> Probe(const Endpoint& peer, const std::optional<Address>& source, Duration timeout) {
  constexpr std::size_t kMaxQuoted = 40;
  const Deadline deadline(timeout);
  Result<Fd> socket = CallByTcp(peer, timeout, source);
  if (!socket && socket.error().os_error == ETIMEDOUT)
    return NotIwarp(peer, ErrorCode::kTimedOut, "does not answer on TCP");
  if (!socket) return {};  // rdma_cm will fail likewise, and the library says why.

  LineStream stream(*std::move(socket));
  std::ignore = stream.Write(kProbe, deadline);  // It may have spoken and hung up already.
  Result<void> heard;
  while (heard && stream.unread().size() < kReplyKey.size()) heard = stream.Fill(deadline);
  const std::string_view answer = stream.unread();
  if (!answer.empty() && !answer.starts_with(kReplyKey)) {
    return NotIwarp(peer, ErrorCode::kWrongResult,
                    fmt::format("is a TCP service that is not iWARP: it says \"{}\"",
                                Printable(answer.substr(0, kMaxQuoted))));
  }
  if (!heard && heard.error().code == ErrorCode::kTimedOut)
    return NotIwarp(peer, ErrorCode::kTimedOut, "takes a TCP connection, and does not answer");
  return {};
}

}  // namespace

Result<std::vector<Endpoint>> SafeToConnect(std::span<const Endpoint> candidates, const Host& host,
                                            const std::optional<Address>& source,
                                            Duration timeout) {
  const bool on_kernel = GetEnv(kSimVariable).empty();
  std::vector<Endpoint> safe;
  std::optional<Error> refusal;
  for (const Endpoint& peer : candidates) {
    const Result<Path, NoPath> path = Resolve(host, peer.address, source);
    const bool at_risk = on_kernel && path && !path->obstacle &&
                         TraitsOf(path->port.device).crashes_on_foreign_reply;
    if (const Result<void> probed = at_risk ? Probe(peer, source, timeout) : Result<void>()) {
      safe.push_back(peer);
    } else {
      refusal = probed.error();
    }
  }
  if (safe.empty() && refusal) return *refusal;
  return safe;
}

}  // namespace portcap::ping
