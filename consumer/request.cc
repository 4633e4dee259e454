#include "portcap/consumer/connect/handshake.h"
#include "portcap/consumer/listener.h"

namespace portcap {

Request::Request(std::unique_ptr<ConnectionState> connection_state, CmParameters offer)
    : connection_state_(std::move(connection_state)), offer_(std::move(offer)) {
  connection_state_->private_data = offer_.private_data;
}

Request::Request(Request&&) noexcept = default;
Request& Request::operator=(Request&&) noexcept = default;
Request::~Request() = default;

const Path& Request::path() const { return *connection_state_->path; }
const Endpoint& Request::peer() const { return connection_state_->peer; }

Result<Connection, ConnectError> Request::Accept(const ConnectionOptions& options) && {
  return PORTCAP_TRY(std::move(*this).StartAccept(options)).Await({kForever, options.stop});
}

Result<PendingConnection, ConnectError> Request::StartAccept(const ConnectionOptions& options) && {
  return PendingConnection(
      PORTCAP_TRY(Handshake::Accept(std::move(connection_state_), offer_, options)), options);
}

Result<void> Request::Reject(ByteView private_data) && {
  const std::unique_ptr<ConnectionState> connection_state = std::move(connection_state_);
  PORTCAP_TRY(CheckPrivateData(connection_state->path->port,
                               FamilyOf(connection_state->path->source), HandshakeMessage::kReject,
                               private_data.size()));
  return connection_state->cm_events.id().Reject(private_data);
}

}  // namespace portcap
