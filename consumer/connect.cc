#include "portcap/consumer/connect.h"

#include <fmt/core.h>

#include <vector>

#include "portcap/addr/lookup.h"
#include "portcap/base/text.h"
#include "portcap/consumer/handshake.h"

namespace portcap {
namespace {

Result<Connection, ConnectError> Attempt(const Host& host, const Endpoint& peer,
                                         const ConnectOptions& options,
                                         const Environment& environment) {
  if (peer.port == 0) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} names no port to connect to", peer.ToString()),
                 .remedy = "give the number that the listener was given"};
  }
  // The table says why there is no path; the kernel would give a bare errno.
  Path path = PORTCAP_TRY(Resolve(host, peer.address, options.source));
  if (path.obstacle) return *path.obstacle;
  const Deadline deadline(options.timeout, *environment.clock);
  CmId id = PORTCAP_TRY(CmId::Create(PORTCAP_TRY(environment.channels->Open())));
  return Handshake(std::move(id), std::move(path), peer, deadline, environment)
      .Connect(host, options.source, options);
}

// How much a failure says about the peer. An address of the wrong family says nothing.
int Progress(const Error& error) {
  if (error.code == ErrorCode::kRejected) return 3;
  if (error.code == ErrorCode::kNoListener) return 2;
  return error.code == ErrorCode::kInvalidArgument ? 0 : 1;
}

Result<Connection, ConnectError> ConnectFrom(const Host& host, std::span<const Endpoint> candidates,
                                             const ConnectOptions& options,
                                             const Environment& environment) {
  ConnectError failure{{.code = ErrorCode::kInvalidArgument,
                        .cause = "there is no address to connect to",
                        .remedy = "give at least one"}};
  std::vector<std::string> causes;
  for (const Endpoint& candidate : candidates) {
    Result<Connection, ConnectError> connection = Attempt(host, candidate, options, environment);
    if (connection) return connection;
    const ConnectError& error = connection.error();
    causes.push_back(candidate.ToString() + ": " + error.cause);
    if (causes.size() == 1 || Progress(error) > Progress(failure)) failure = error;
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
