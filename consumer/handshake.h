#pragma once

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

namespace portcap {

// The path that an id is really on, as the CM reports it. `host` fills in the details.
Result<Path> PathOf(const Host& host, const CmBinding& binding);

enum class Message { kRequest, kAccept, kReject };

Result<void> CheckPrivateData(const Path& path, Message message, ByteView data);

// Takes an id to a Connection, from either end. What differs between transports is here.
class Handshake {
 public:
  Handshake(CmId id, Path path, const Endpoint& peer, const Deadline& deadline,
            const Environment& environment);

  Result<Connection, ConnectError> Connect(const Host& host, const std::optional<Address>& source,
                                           const ConnectionOptions& options) &&;
  Result<Connection, ConnectError> Accept(const CmParameters& request,
                                          const ConnectionOptions& options) &&;

 private:
  Handshake(Connection connection, const Deadline& deadline, const Provider& provider)
      : connection_(std::move(connection)), deadline_(deadline), provider_(provider) {}

  Result<void, ConnectError> ResolveAddress(const std::optional<Address>& source);
  Result<void, ConnectError> Resolve(const Host& host, const std::optional<Address>& source);
  Result<CmParameters> Prepare(const ConnectionOptions& options, ReadDepths ceiling);
  Result<CmEvent, ConnectError> RequestOverTcp(const CmParameters& offer);
  Result<void> MoveQp(ibv_qp_state state);
  Result<void> MakeQpReady();
  Error ExplainAccept(const Error& error) const;

  // Waits for the event that answers a command. If none comes, `silence` explains that.
  Result<CmEvent, ConnectError> Await(const Result<void>& command, CmEventType success,
                                      CmEventType silence);

  Connection connection_;
  Deadline deadline_;
  Provider provider_;
};

}  // namespace portcap
