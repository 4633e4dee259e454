#include "portcap/tests/consumer/meeting.h"

#include "portcap/base/blocking_io.h"

namespace portcap {
namespace {

// Moves its outcome to `into`, once there is one.
void Advance(std::optional<PendingConnection>& pending, Result<Connection, ConnectError>& into) {
  Result<std::optional<Connection>, ConnectError> progress = pending->Poll();
  if (progress && !*progress) return;
  into = progress ? Result<Connection, ConnectError>(*std::move(*progress)) : progress.error();
  pending.reset();
}

int FdOf(std::optional<PendingConnection>& pending) { return pending ? Must(pending->fd()) : -1; }

}  // namespace

Meeting Meet(PendingConnection call, Listener& listener, const ConnectionOptions& options) {
  Meeting meeting;
  std::optional<PendingConnection> calling = std::move(call);
  std::optional<PendingConnection> answering;
  while (calling || answering) {
    const int listening = answering ? -1 : Must(listener.fd());
    const std::optional<int> ready =
        Must(WaitReadable({listening, FdOf(answering), FdOf(calling)}, Deadline(kLongWait)));
    if (!ready) throw std::runtime_error("no descriptor became readable");
    if (ready == FdOf(calling)) {
      Advance(calling, meeting.client);
    } else if (ready == FdOf(answering)) {
      Advance(answering, meeting.server);
    } else if (Result<std::optional<Request>> request = listener.PollRequest(); !request) {
      meeting.server = request.error();
    } else if (*request) {
      auto started = std::move(**request).StartAccept(options);
      if (started) {
        answering = *std::move(started);
      } else {
        meeting.server = started.error();
      }
    }
  }
  return meeting;
}

Result<ibv_wc, TransferError> PollFor(Connection& connection) {
  while (IsReadable(Must(connection.fd()), kLongWait)) {
    if (const std::optional<ibv_wc> done = PORTCAP_TRY(connection.PollCompletion())) return *done;
  }
  throw std::runtime_error("the connection's descriptor did not become readable");
}

std::string Carry(Connection& from, Connection& to, const std::string& text) {
  const Buffer message = Buffer::BorrowReadOnly(std::as_bytes(std::span(text)));
  const Buffer inbox(text.size());
  Must(to.PostReceive(inbox));
  Must(from.PostSend(message));
  Must(from.AwaitCompletion(kLongWait));
  Must(to.AwaitCompletion(kLongWait));
  return std::string(TextOf(inbox.bytes()));
}

}  // namespace portcap
