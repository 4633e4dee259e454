#include "portcap/consumer/connect.h"

#include <algorithm>
#include <vector>

#include "portcap/addr/lookup.h"
#include "portcap/base/text.h"
#include "portcap/consumer/handshake.h"

namespace portcap {
namespace {

Result<Connection, ConnectError> Attempt(const Host& host, const Endpoint& peer,
                                         const ConnectOptions& options,
                                         const Environment& environment) {
  // The table says why there is no path; the kernel would give a bare errno.
  Path path = PORTCAP_TRY(Resolve(host, peer.address, options.source));
  if (path.obstacle) return *path.obstacle;
  const Deadline deadline(options.timeout, *environment.clock);
  CmId id = PORTCAP_TRY(CmId::Create(PORTCAP_TRY(environment.channels->Open())));
  return Handshake(std::move(id), std::move(path), peer, deadline, environment)
      .Connect(host, options.source, options);
}

Result<Connection, ConnectError> ConnectFrom(const Host& host, std::span<const Endpoint> candidates,
                                             const ConnectOptions& options,
                                             const Environment& environment) {
  ConnectError failure{{.code = ErrorCode::kInvalidArgument,
                        .cause = "there is no address to connect to",
                        .remedy = "give at least one"}};
  std::vector<std::string> causes;
  bool peer_answered = false;
  for (const Endpoint& candidate : candidates) {
    Result<Connection, ConnectError> connection = Attempt(host, candidate, options, environment);
    if (connection) return connection;
    const ConnectError& error = connection.error();
    causes.push_back(candidate.ToString() + ": " + error.cause);
    // The code and remedy are the first candidate's, unless a later one got as far as the peer.
    const bool answered =
        error.code == ErrorCode::kRejected || error.code == ErrorCode::kNoListener;
    if (causes.size() == 1 || (answered && !peer_answered)) failure = error;
    peer_answered |= answered;
  }
  if (causes.size() > 1) failure.cause = Join(causes, "; ");
  return failure;
}

}  // namespace

Result<Connection, ConnectError> Connect(std::span<const Endpoint> candidates,
                                         const ConnectOptions& options,
                                         const Environment& environment) {
  const std::shared_ptr<const Host> host = PORTCAP_TRY(environment.host->Current());
  return ConnectFrom(*host, candidates, options, environment);
}

Result<Connection, ConnectError> Connect(std::string_view peer, const ConnectOptions& options,
                                         const Environment& environment) {
  const std::shared_ptr<const Host> host = PORTCAP_TRY(environment.host->Current());
  const std::vector<Endpoint> candidates = PORTCAP_TRY(LookUpEndpoint(peer, host->links));
  return ConnectFrom(*host, candidates, options, environment);
}

}  // namespace portcap
