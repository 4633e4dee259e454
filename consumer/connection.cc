#include "portcap/consumer/connection.h"

#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/consumer/dialer.h"
#include "portcap/consumer/readiness.h"
#include "portcap/consumer/session.h"

namespace portcap {
namespace {

Error TimedOut(std::string_view what, const Endpoint& peer, const Wait& wait) {
  return {.code = ErrorCode::kTimedOut,
          .cause = fmt::format("no {} from {} within {}", what, peer.ToString(),
                               FormatDuration(wait.timeout)),
          .remedy = "check that the peer is alive and its link is up, or wait longer"};
}

// Waits for the CM, the host and, if asked, the completion queue. False if the time runs out.
template <typename Done>
Result<bool> AwaitSession(Session& session, const Wait& wait, bool completions, Done done) {
  PORTCAP_TRY(session.CheckEstablished());
  if (!completions) PORTCAP_TRY(session.HandleEvents());
  if (done()) return true;
  Waiter waiter(wait, *session.environment.clock);
  while (true) {
    if (completions) {
      session.Arm();
      if (done()) return true;  // One that came just before raises no event.
    }
    const bool in_time = PORTCAP_TRY(session.interest(completions).Sleep(waiter));
    if (done()) return true;
    PORTCAP_TRY(session.HandleEvents());
    if (done()) return true;
    if (!in_time) return false;
  }
}

}  // namespace

Connection::Connection(std::unique_ptr<Session> session) : session_(std::move(session)) {}
Connection::Connection(Connection&&) noexcept = default;
Connection& Connection::operator=(Connection&&) noexcept = default;
Connection::~Connection() = default;

const Path& Connection::path() const { return *session_->path; }
const Endpoint& Connection::peer() const { return session_->peer; }
const ReadDepths& Connection::read_depths() const { return session_->read_depths; }
ByteView Connection::private_data() const { return session_->private_data; }
ibv_qp* Connection::qp() const { return session_->transfers->queues().qp(); }

Result<void> Connection::SetPrivateData(ByteView data) { return session_->SetPrivateData(data); }

Result<void> Connection::PostReceive(Slice into, std::uint64_t tag) {
  return session_->Receive(into, tag);
}

Result<void> Connection::PostSend(Slice from, std::uint64_t tag) {
  return session_->Post(IBV_WR_SEND, from, {}, tag);
}

Result<void> Connection::PostWrite(Slice from, RemoteAddress to, std::uint64_t tag) {
  return session_->Post(IBV_WR_RDMA_WRITE, from, to, tag);
}

Result<void> Connection::PostRead(Slice into, RemoteAddress from, std::uint64_t tag) {
  return session_->Post(IBV_WR_RDMA_READ, into, from, tag);
}

Result<void> Connection::Register(const Buffer& buffer, bool read_sink) {
  return session_->transfers->Register(buffer, read_sink);
}

Result<RemoteAddress> Connection::Expose(Slice memory) {
  return session_->transfers->Expose(memory);
}

Result<ibv_wc, TransferError> Connection::AwaitCompletion(const Wait& wait) {
  Session& session = *session_;
  if (!PORTCAP_TRY(AwaitSession(session, wait, true, [&] { return session.HasOutcome(); }))) {
    return TimedOut("completion", peer(), wait);
  }
  return session.TakeOutcome();
}

Result<std::optional<ibv_wc>, TransferError> Connection::PollCompletion() {
  Session& session = *session_;
  if (!session.established()) return session.CheckEstablished().error();
  if (!session.HasOutcome()) {
    if (readiness_) {
      session.Arm();
      PORTCAP_TRY(session.HandleEvents());
    } else {
      PORTCAP_TRY(session.HandleEventsAtTimes());
    }
    if (!session.HasOutcome()) {
      if (readiness_) PORTCAP_TRY(readiness_->Watch(session.interest(true)));
      return std::nullopt;
    }
  }
  if (const ibv_wc* success = session.TakeSuccess()) return *success;
  return session.TakeOutcome().error();
}

Result<int> Connection::fd() { return Readiness::FdOf(readiness_); }

Result<void> Connection::Probe(const Wait& wait) {
  Session& session = *session_;
  PORTCAP_TRY(session.StartProbe());
  if (readiness_) readiness_->Wake();  // The wait may set completions aside.
  if (!PORTCAP_TRY(AwaitSession(session, wait, true, [&] { return session.ProbeIsOver(); }))) {
    return TimedOut("answer to a probe", peer(), wait);
  }
  return session.CheckOpen();
}

Result<void> Connection::AwaitDisconnect(const Wait& wait) {
  Session& session = *session_;
  if (readiness_) readiness_->Wake();  // The wait may take the event that it was for.
  if (!PORTCAP_TRY(AwaitSession(session, wait, false, [&] { return session.ended(); }))) {
    return TimedOut("disconnect", peer(), wait);
  }
  const Result<void> open = session.CheckOpen();
  return open.error().code == ErrorCode::kDisconnected ? Result<void>() : open;
}

Result<void> Connection::Disconnect(const Wait& wait) {
  PORTCAP_TRY(session_->CheckEstablished());
  const Result<void> asked = session_->ShutDown();
  // If the command failed because the connection had just ended, its event is already queued.
  const Result<void> ended = AwaitDisconnect(asked ? wait : Duration::zero());
  return asked || session_->ended() ? ended : asked;
}

Result<Connection, ConnectError> Connection::Reconnect(const Wait& wait) {
  return PORTCAP_TRY(StartReconnect(wait.timeout)).Await({kForever, wait.stop});
}

Result<PendingConnection> Connection::StartReconnect(Duration timeout) {
  PORTCAP_TRY(session_->CheckEstablished());
  if (!session_->dial) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this side accepted the connection, so it has no address to go back to",
                 .remedy = "let the peer reconnect, and accept again"};
  }
  session_->End({.code = ErrorCode::kDisconnected,
                 .cause = fmt::format("the connection to {} was replaced", peer().ToString()),
                 .remedy = "use the new one"});
  if (readiness_) readiness_->Wake();
  return PendingConnection(Redial(session_->dial, path().port.Name(), timeout));
}

}  // namespace portcap
