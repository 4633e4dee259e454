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
Result<bool> AwaitSession(ConnectionState& connection_state, const Wait& wait, bool completions,
                          Done done) {
  PORTCAP_TRY(connection_state.CheckEstablished());
  if (done()) return true;
  Waiter waiter(wait, *connection_state.environment.clock);
  while (true) {
    connection_state.Arm(completions);
    if (done()) return true;  // A completion that came just before raises no event.
    const bool in_time = PORTCAP_TRY(connection_state.wait_set(completions).Sleep(waiter));
    if (done()) return true;
    PORTCAP_TRY(connection_state.HandleEvents());
    if (done()) return true;
    if (!in_time) return false;
  }
}

Result<bool> AwaitEnd(ConnectionState& connection_state, const Wait& wait) {
  return AwaitSession(connection_state, wait, false, [&] {
    connection_state.Drain();
    return connection_state.ended();
  });
}

// Once the close has begun. It has ended when this returns, even if the wait was cut short.
Result<void> AwaitClose(ConnectionState& connection_state, const Wait& wait) {
  const Result<bool> ended = AwaitEnd(connection_state, wait);
  connection_state.CloseNow();
  return ended ? Result<void>() : ended.error();
}

Error Pending(std::string_view what) {
  return {.code = ErrorCode::kTimedOut,
          .cause = fmt::format("the {} is under way", what),
          .remedy = "take its outcome from PollCompletion"};
}

Wait DefaultWait(const ConnectionState& connection_state) {
  return connection_state.dial ? Wait() : Wait(kForever);
}

Result<void> CheckFits(Slice local, const RemoteRegion& remote) {
  PORTCAP_TRY(remote.slice(0, local.size()));
  return {};
}

}  // namespace

Connection::Connection(std::unique_ptr<ConnectionState> connection_state)
    : connection_state_(std::move(connection_state)) {}
Connection::Connection(Connection&&) noexcept = default;

Connection& Connection::operator=(Connection&& other) noexcept {
  Connection replaced(std::move(other));
  connection_state_.swap(replaced.connection_state_);
  wait_set_fd_.swap(replaced.wait_set_fd_);
  return *this;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
Connection::~Connection() {
  if (!connection_state_) return;
  ConnectionState& connection_state = *connection_state_;
  if (connection_state.NeedsOrderlyClose()) {
    WakeEventLoop();
    connection_state.StartClose(connection_state.work->delivery().last_outbound());
    std::ignore = AwaitClose(connection_state, kForever);
  }
  const std::optional<Error> loss = connection_state.UnreportedLoss();
  if (loss && connection_state.environment.report_loss)
    connection_state.environment.report_loss(*loss);
}

const Path& Connection::path() const { return *connection_state_->path; }
const Endpoint& Connection::peer() const { return connection_state_->peer; }
const ReadDepths& Connection::read_depths() const { return connection_state_->read_depths; }
const RequestLimits& Connection::limits() const {
  return connection_state_->work->queue_pair().limits();
}
ByteView Connection::private_data() const { return connection_state_->private_data; }

ibv_qp* Connection::qp() const {
  connection_state_->OnQpShared();
  return connection_state_->work->queue_pair().qp();
}

Result<void> Connection::SetPrivateData(ByteView data) {
  return connection_state_->SetPrivateData(data);
}

Result<void> Connection::PostReceive(Slice into, std::uint64_t tag) {
  return PostScatteredReceive({&into, 1}, tag);
}

Result<void> Connection::PostScatteredReceive(std::span<const Slice> into, std::uint64_t tag) {
  Result<void> posted = connection_state_->Receive(into, tag);
  if (wait_set_fd_ && (connection_state_->work->has_completion() || connection_state_->ended()))
    wait_set_fd_->Wake();
  return posted;
}

Result<void> Connection::Post(std::span<const WorkRequest> batch) {
  // A full queue makes it poll the CQ.
  if (!connection_state_->work->has_room_for(batch.size())) WakeEventLoop();
  return connection_state_->Post(batch);
}

Result<void> Connection::Post(const WorkRequest& request) { return Post({&request, 1}); }

Result<void> Connection::PostSend(Slice from, std::uint64_t tag) {
  return Post({.local = from, .tag = tag});
}

Result<void> Connection::PostWrite(Slice from, RemoteAddress to, std::uint64_t tag) {
  return Post({.opcode = Opcode::kWrite, .local = from, .remote = to, .tag = tag});
}

Result<void> Connection::PostRead(Slice into, RemoteAddress from, std::uint64_t tag) {
  return Post({.opcode = Opcode::kRead, .local = into, .remote = from, .tag = tag});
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
  return connection_state_->work->Register(buffer, read_sink);
}

Result<std::uint32_t> Connection::LocalKey(Slice memory) {
  return connection_state_->work->registrations().LastingKeyOf(memory);
}

Result<RemoteAddress> Connection::Expose(Slice memory) {
  return connection_state_->work->registrations().Expose(memory);
}

Result<Exposure> Connection::ExposeScoped(Slice memory, std::optional<Access> access) {
  return WakeEventLoop().ExposeScoped(memory, access);
}

Result<ibv_wc, TransferError> Connection::AwaitCompletion() {
  return AwaitCompletion(DefaultWait(*connection_state_));
}

Result<ibv_wc, TransferError> Connection::AwaitCompletion(const Wait& wait) {
  ConnectionState& connection_state = WakeEventLoop();
  if (!PORTCAP_TRY(AwaitSession(connection_state, wait, true,
                                [&] { return connection_state.HasOutcome(); }))) {
    return ExplainSilence("completion", peer(), wait.timeout, connection_state.IsSendStalled());
  }
  return connection_state.TakeOutcome();
}

Result<std::optional<ibv_wc>, TransferError> Connection::PollCompletion() {
  Result<std::optional<ibv_wc>, TransferError> polled = std::optional<ibv_wc>(std::in_place);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it has just been made.
  if (!connection_state_->TakeSuccess(**polled)) polled = PollEvents();
  return polled;
}

// There was no success to take.
Result<std::optional<ibv_wc>, TransferError> Connection::PollEvents() {
  ConnectionState& connection_state = *connection_state_;
  PORTCAP_TRY(connection_state.CheckEstablished());
  if (!connection_state.ended() && !connection_state.work->has_completion()) {
    if (wait_set_fd_) {
      connection_state.Arm(true);
      PORTCAP_TRY(connection_state.HandleEvents());
    } else {
      PORTCAP_TRY(connection_state.HandleEventsAtTimes());
    }
  }
  if (connection_state.HasOutcome()) return PORTCAP_TRY(connection_state.TakeOutcome());
  if (wait_set_fd_) PORTCAP_TRY(wait_set_fd_->Watch(connection_state.wait_set(true)));
  return std::nullopt;
}

Result<std::size_t, TransferError> Connection::PollCompletions(std::span<ibv_wc> completions) {
  std::size_t count = 0;
  while (count < completions.size() && connection_state_->TakeSuccess(completions[count])) ++count;
  if (count > 0 || completions.empty()) return count;
  const std::optional<ibv_wc> late = PORTCAP_TRY(PollEvents());
  if (late) completions.front() = *late;
  return late ? 1U : 0U;
}

Result<int> Connection::fd() {
  if (connection_state_->member) return PolledByGroup();
  return WaitSetFd::FdOf(wait_set_fd_);
}

// A call other than PollCompletion may take what the program's event loop was to wake for.
ConnectionState& Connection::WakeEventLoop() {
  if (wait_set_fd_) wait_set_fd_->Wake();
  if (connection_state_->member) connection_state_->member->Wake();
  return *connection_state_;
}

Result<void> Connection::Probe(const Wait& wait) {
  ConnectionState& connection_state = WakeEventLoop();
  const std::uint64_t probe = PORTCAP_TRY(connection_state.StartProbe());
  if (IsZero(wait)) {
    PORTCAP_TRY(connection_state.Announce(kProbeTag));
    return Pending("probe");
  }
  connection_state.Confirm(probe);
  if (!PORTCAP_TRY(AwaitSession(connection_state, wait, false,
                                [&] { return connection_state.IsSettled(probe); }))) {
    return ExplainSilence("answer to a probe", peer(), wait.timeout,
                          connection_state.IsSendStalled());
  }
  return connection_state.work->delivery().IsConfirmed(probe) ? Result<void>()
                                                              : connection_state.CheckOpen();
}

Result<void> Connection::Flush(const Wait& wait) {
  ConnectionState& connection_state = WakeEventLoop();
  const std::uint64_t last = PORTCAP_TRY(connection_state.StartFlush());
  if (connection_state.IsSettled(last)) return connection_state.FlushOutcome(last);
  if (IsZero(wait)) {
    PORTCAP_TRY(connection_state.Announce(kFlushTag));
    return Pending("flush");
  }
  connection_state.Confirm(last);
  if (!PORTCAP_TRY(AwaitSession(connection_state, wait, false,
                                [&] { return connection_state.IsSettled(last); }))) {
    return ExplainSilence("confirmation of the last request", peer(), wait.timeout,
                          connection_state.IsSendStalled());
  }
  return connection_state.FlushOutcome(last);
}

Result<void> Connection::AwaitDisconnect() {
  return AwaitDisconnect(DefaultWait(*connection_state_));
}

Result<void> Connection::AwaitDisconnect(const Wait& wait) {
  ConnectionState& connection_state = WakeEventLoop();
  if (!PORTCAP_TRY(AwaitEnd(connection_state, wait))) {
    return ExplainSilence("disconnect", peer(), wait.timeout, connection_state.IsSendStalled());
  }
  return connection_state.end().code == ErrorCode::kDisconnected ? Result<void>()
                                                                 : connection_state.CheckOpen();
}

Result<void> Connection::Disconnect(const Wait& wait) {
  ConnectionState& connection_state = WakeEventLoop();
  PORTCAP_TRY(connection_state.CheckEstablished());
  PORTCAP_TRY(connection_state.HandleEvents());
  connection_state.Drain();
  connection_state.StartClose(connection_state.LastToConfirm(),
                              IsZero(wait) ? std::nullopt : std::optional(wait.timeout));
  if (IsZero(wait) && !connection_state.ended()) return Pending("disconnect");
  const Result<void> waited = AwaitClose(connection_state, wait);
  const Result<void> closed = connection_state.CloseOutcome();
  return closed || waited ? closed : waited;
}

void Connection::Abort() {
  ConnectionState& connection_state = WakeEventLoop();
  if (!connection_state.established()) return;
  connection_state.End({.code = ErrorCode::kDisconnected,
                        .cause = fmt::format("the connection to {} was aborted", peer().ToString()),
                        .remedy = "connect again"});
  std::ignore = connection_state.CheckOpen();
}

Result<Connection, ConnectError> Connection::Reconnect(const Wait& wait, LateRequests late) {
  const Deadline deadline(wait.timeout, *connection_state_->environment.clock);
  // If the old path still works, or heals soon, the peer's answer is the fence.
  if (late == LateRequests::kRefuse && connection_state_->established() &&
      connection_state_->dial && !IsZero(wait) &&
      connection_state_->TimeUntilFenced() == kForever) {
    const Result<void> flushed = Flush({wait.timeout / 2, wait.stop});
    if (!flushed && flushed.error().code == ErrorCode::kCancelled) return flushed.error();
  }
  return PORTCAP_TRY(StartReconnect(deadline.Remaining(), late)).Await({kForever, wait.stop});
}

Result<PendingConnection> Connection::StartReconnect(Duration timeout, LateRequests late) {
  ConnectionState& connection_state = WakeEventLoop();
  PORTCAP_TRY(connection_state.CheckEstablished());
  if (!connection_state.dial) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this side accepted the connection, so it has no address to go back to",
                 .remedy = "let the peer reconnect, and accept again"};
  }
  PORTCAP_TRY(connection_state.HandleEvents());
  const Duration delay =
      late == LateRequests::kAccept ? Duration::zero() : connection_state.TimeUntilFenced();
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
  connection_state.End(
      {.code = ErrorCode::kDisconnected,
       .cause = fmt::format("the connection to {} was replaced", peer().ToString()),
       .remedy = "use the new one"});
  std::ignore = connection_state.CheckOpen();
  return PendingConnection(Redial(connection_state.dial, path().port.Name(), delay, timeout),
                           connection_state.dial->options);
}

}  // namespace portcap
