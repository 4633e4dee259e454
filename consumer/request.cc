#include "portcap/consumer/connect/handshake.h"
#include "portcap/consumer/listener.h"

namespace portcap {

Request::Request(std::unique_ptr<ConnectionState> session, CmParameters offer)
    : session_(std::move(session)), offer_(std::move(offer)) {
  session_->private_data = offer_.private_data;
}

Request::Request(Request&&) noexcept = default;
Request& Request::operator=(Request&&) noexcept = default;
Request::~Request() = default;

const Path& Request::path() const { return *session_->path; }
const Endpoint& Request::peer() const { return session_->peer; }

Result<Connection, ConnectError> Request::Accept(const ConnectionOptions& options) && {
  return PORTCAP_TRY(std::move(*this).StartAccept(options)).Await({kForever, options.stop});
}

Result<PendingConnection, ConnectError> Request::StartAccept(const ConnectionOptions& options) && {
  return PendingConnection(PORTCAP_TRY(Handshake::Accept(std::move(session_), offer_, options)));
}

Result<void> Request::Reject(ByteView private_data) && {
  const std::unique_ptr<ConnectionState> session = std::move(session_);
  PORTCAP_TRY(CheckPrivateData(session->path->port, FamilyOf(session->path->source),
                               HandshakeMessage::kReject, private_data.size()));
  return session->cm_events.id().Reject(private_data);
}

}  // namespace portcap
