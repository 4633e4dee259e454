#include "portcap/consumer/connection.h"

#include <fmt/core.h>

#include "portcap/consumer/connect/dialer.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/data/connection_state.h"
#include "portcap/consumer/events/wait_set_fd.h"

namespace portcap {
namespace {

bool IsZero(const Wait& wait) { return wait.timeout <= Duration::zero(); }

// Waits for the CM, the host and, if need be, the completion queue. False if the time runs out.
template <typename Done>
Result<bool> AwaitSession(ConnectionState& session, const Wait& wait, bool completions, Done done) {
  PORTCAP_TRY(session.CheckEstablished());
  if (done()) return true;
  Waiter waiter(wait, *session.environment.clock);
  while (true) {
    session.Arm(completions);
    if (done()) return true;  // A completion that came just before raises no event.
    const bool in_time = PORTCAP_TRY(session.wait_set(completions).Sleep(waiter));
    if (done()) return true;
    PORTCAP_TRY(session.HandleEvents());
    if (done()) return true;
    if (!in_time) return false;
  }
}

Result<bool> AwaitEnd(ConnectionState& session, const Wait& wait) {
  return AwaitSession(session, wait, false, [&] {
    session.Drain();
    return session.ended();
  });
}

// Once the close has begun. It has ended when this returns, even if the wait was cut short.
Result<void> AwaitClose(ConnectionState& session, const Wait& wait) {
  const Result<bool> ended = AwaitEnd(session, wait);
  session.CloseNow();
  return ended ? Result<void>() : ended.error();
}

Error Pending(std::string_view what) {
  return {.code = ErrorCode::kTimedOut,
          .cause = fmt::format("the {} is under way", what),
          .remedy = "take its outcome from PollCompletion"};
}

Wait DefaultWait(const ConnectionState& session) { return session.dial ? Wait() : Wait(kForever); }

Result<void> CheckFits(Slice local, const RemoteRegion& remote) {
  PORTCAP_TRY(remote.slice(0, local.size()));
  return {};
}

}  // namespace

Connection::Connection(std::unique_ptr<ConnectionState> session) : session_(std::move(session)) {}
Connection::Connection(Connection&&) noexcept = default;

Connection& Connection::operator=(Connection&& other) noexcept {
  Connection replaced(std::move(other));
  session_.swap(replaced.session_);
  wait_set_fd_.swap(replaced.wait_set_fd_);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
Connection::~Connection() {
  if (!session_) return;
  ConnectionState& session = *session_;
  if (session.NeedsOrderlyClose()) {
    session.StartClose(session.work->delivery().last_outbound());
    std::ignore = AwaitClose(session, kForever);
  }
  const std::optional<Error> loss = session.UnreportedLoss();
  if (loss && session.environment.report_loss) session.environment.report_loss(*loss);
}

const Path& Connection::path() const { return *session_->path; }
const Endpoint& Connection::peer() const { return session_->peer; }
const ReadDepths& Connection::read_depths() const { return session_->read_depths; }
ByteView Connection::private_data() const { return session_->private_data; }

ibv_qp* Connection::qp() const {
  session_->OnQpShared();
  return session_->work->queue_pair().qp();
}

Result<void> Connection::SetPrivateData(ByteView data) { return session_->SetPrivateData(data); }

Result<void> Connection::PostReceive(Slice into, std::uint64_t tag) {
  Result<void> posted = session_->Receive(into, tag);
  if (wait_set_fd_ && (session_->work->has_completion() || session_->ended())) wait_set_fd_->Wake();
  return posted;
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

Result<void> Connection::PostWrite(Slice from, const RemoteRegion& to, std::uint64_t tag) {
  PORTCAP_TRY(CheckFits(from, to));
  return PostWrite(from, to.start(), tag);
}

Result<void> Connection::PostRead(Slice into, const RemoteRegion& from, std::uint64_t tag) {
  PORTCAP_TRY(CheckFits(into, from));
  return PostRead(into, from.start(), tag);
}

Result<void> Connection::Register(const Buffer& buffer, bool read_sink) {
  return session_->work->Register(buffer, read_sink);
}

Result<RemoteAddress> Connection::Expose(Slice memory) {
  return session_->work->registrations().Expose(memory);
}

Result<Exposure> Connection::ExposeScoped(Slice memory, std::optional<Access> access) {
  return session_->work->registrations().ExposeScoped(memory, access);
}

Result<ibv_wc, TransferError> Connection::AwaitCompletion() {
  return AwaitCompletion(DefaultWait(*session_));
}

Result<ibv_wc, TransferError> Connection::AwaitCompletion(const Wait& wait) {
  ConnectionState& session = WakeEventLoop();
  if (!PORTCAP_TRY(AwaitSession(session, wait, true, [&] { return session.HasOutcome(); }))) {
    return ExplainSilence("completion", peer(), wait.timeout, session.IsSendStalled());
  }
  return session.TakeOutcome();
}

Result<std::optional<ibv_wc>, TransferError> Connection::PollCompletion() {
  ConnectionState& session = *session_;
  if (!session.established()) return session.CheckEstablished().error();
  if (!session.HasOutcome()) {
    if (wait_set_fd_) {
      session.Arm(true);
      PORTCAP_TRY(session.HandleEvents());
    } else {
      PORTCAP_TRY(session.HandleEventsAtTimes());
    }
    if (!session.HasOutcome()) {
      if (wait_set_fd_) PORTCAP_TRY(wait_set_fd_->Watch(session.wait_set(true)));
      return std::nullopt;
    }
  }
  WorkTracker& work = *session.work;
  if (work.has_completion() && work.next_completion().status == IBV_WC_SUCCESS) {
    return work.TakeCompletion();
  }
  return session.TakeOutcome().error();
}

Result<int> Connection::fd() { return WaitSetFd::FdOf(wait_set_fd_); }

// A call other than PollCompletion may take what the program's event loop was to wake for.
ConnectionState& Connection::WakeEventLoop() {
  if (wait_set_fd_) wait_set_fd_->Wake();
  return *session_;
}

Result<void> Connection::Probe(const Wait& wait) {
  ConnectionState& session = WakeEventLoop();
  const std::uint64_t probe = PORTCAP_TRY(session.StartProbe());
  if (IsZero(wait)) {
    PORTCAP_TRY(session.Announce(kProbeTag));
    return Pending("probe");
  }
  session.Confirm(probe);
  if (!PORTCAP_TRY(AwaitSession(session, wait, false, [&] { return session.IsSettled(probe); }))) {
    return ExplainSilence("answer to a probe", peer(), wait.timeout, session.IsSendStalled());
  }
  return session.work->delivery().IsConfirmed(probe) ? Result<void>() : session.CheckOpen();
}

Result<void> Connection::Flush(const Wait& wait) {
  ConnectionState& session = WakeEventLoop();
  const std::uint64_t last = PORTCAP_TRY(session.StartFlush());
  if (session.IsSettled(last)) return session.FlushOutcome(last);
  if (IsZero(wait)) {
    PORTCAP_TRY(session.Announce(kFlushTag));
    return Pending("flush");
  }
  session.Confirm(last);
  if (!PORTCAP_TRY(AwaitSession(session, wait, false, [&] { return session.IsSettled(last); }))) {
    return ExplainSilence("confirmation of the last request", peer(), wait.timeout,
                          session.IsSendStalled());
  }
  return session.FlushOutcome(last);
}

Result<void> Connection::AwaitDisconnect() { return AwaitDisconnect(DefaultWait(*session_)); }

Result<void> Connection::AwaitDisconnect(const Wait& wait) {
  ConnectionState& session = WakeEventLoop();
  if (!PORTCAP_TRY(AwaitEnd(session, wait))) {
    return ExplainSilence("disconnect", peer(), wait.timeout, session.IsSendStalled());
  }
  return session.end().code == ErrorCode::kDisconnected ? Result<void>() : session.CheckOpen();
}

Result<void> Connection::Disconnect(const Wait& wait) {
  ConnectionState& session = WakeEventLoop();
  PORTCAP_TRY(session.CheckEstablished());
  PORTCAP_TRY(session.HandleEvents());
  session.Drain();
  session.StartClose(session.LastToConfirm(),
                     IsZero(wait) ? std::nullopt : std::optional(wait.timeout));
  if (IsZero(wait) && !session.ended()) return Pending("disconnect");
  const Result<void> waited = AwaitClose(session, wait);
  const Result<void> closed = session.CloseOutcome();
  return closed || waited ? closed : waited;
}

void Connection::Abort() {
  ConnectionState& session = WakeEventLoop();
  if (!session.established()) return;
  session.End({.code = ErrorCode::kDisconnected,
               .cause = fmt::format("the connection to {} was aborted", peer().ToString()),
               .remedy = "connect again"});
  std::ignore = session.CheckOpen();
}

Result<Connection, ConnectError> Connection::Reconnect(const Wait& wait, LateRequests late) {
  const Deadline deadline(wait.timeout, *session_->environment.clock);
  // If the old path still works, or heals soon, the peer's answer is the fence.
  if (late == LateRequests::kRefuse && session_->established() && session_->dial && !IsZero(wait) &&
      session_->TimeUntilFenced() == kForever) {
    const Result<void> flushed = Flush({wait.timeout / 2, wait.stop});
    if (!flushed && flushed.error().code == ErrorCode::kCancelled) return flushed.error();
  }
  return PORTCAP_TRY(StartReconnect(deadline.Remaining(), late)).Await({kForever, wait.stop});
}

Result<PendingConnection> Connection::StartReconnect(Duration timeout, LateRequests late) {
  ConnectionState& session = WakeEventLoop();
  PORTCAP_TRY(session.CheckEstablished());
  if (!session.dial) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this side accepted the connection, so it has no address to go back to",
                 .remedy = "let the peer reconnect, and accept again"};
  }
  PORTCAP_TRY(session.HandleEvents());
  const Duration delay =
      late == LateRequests::kAccept ? Duration::zero() : session.TimeUntilFenced();
  if (delay == kForever) {
    return Error{
        .code = ErrorCode::kUnconfirmed,
        .cause = fmt::format("sends or writes to {} are unconfirmed, and TCP may still deliver "
                             "them after those of a new connection",
                             peer().ToString()),
        .remedy =
            "Flush first; or pass LateRequests::kAccept, if a late request does no harm or "
            "the peer drops the old connection"};
  }
  session.End({.code = ErrorCode::kDisconnected,
               .cause = fmt::format("the connection to {} was replaced", peer().ToString()),
               .remedy = "use the new one"});
  std::ignore = session.CheckOpen();
  return PendingConnection(Redial(session.dial, path().port.Name(), delay, timeout));
}

}  // namespace portcap
