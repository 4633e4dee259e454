#include "portcap/consumer/session.h"

#include <fmt/core.h>

#include "portcap/consumer/explain.h"

namespace portcap {

Result<void> Session::Establish(Duration first_request_delay) {
  established_ = true;
  // A hold ends in our own waits, which a caller with a CQ of its own need never enter.
  if (path->port.Has(Cap::kIwCm) && !dial && transfers->queues().cq_is_ours()) {
    hold_.emplace(first_request_delay, *environment.clock);
    return {};
  }
  return transfers->Release();
}

Result<void> Session::CheckEstablished() const {
  if (established_) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = "the connection is still being prepared",
               .remedy = "in `prepare`, only post requests and expose buffers"};
}

Result<void> Session::SetPrivateData(ByteView data) {
  if (established_) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "the handshake is over, and its private data has been sent",
                 .remedy = "call SetPrivateData in `prepare`, or send a message"};
  }
  const HandshakeMessage message = dial ? HandshakeMessage::kRequest : HandshakeMessage::kAccept;
  PORTCAP_TRY(CheckPrivateData(path->port, FamilyOf(path->source), message, data.size()));
  own_private_data = ToBytes(data);
  return {};
}

Result<void> Session::ShutDown() {
  if (std::exchange(shut_down_, true)) return {};
  // On iWARP the CM closes the QP itself, after what is queued has gone out.
  if (path->port.Has(Cap::kIbCm)) PORTCAP_TRY(transfers->queues().Stop());
  return mailbox.id().Disconnect();
}

void Session::End(const Error& cause) {
  if (end_) return;
  end_ = cause;
  hold_.reset();
  // These fail only where the device is gone, and the peer then times out.
  std::ignore = ShutDown();
  std::ignore = transfers->queues().Stop();
}

template <typename Verb>
Result<void> Session::Blame(Verb verb) {
  Result<void> result = verb();
  if (!result && established_ && result.error().code == ErrorCode::kSystem) [[unlikely]] {
    std::ignore = HandleEvents();
    if (end_) result = *end_;
  }
  return result;
}

Result<void> Session::Post(ibv_wr_opcode opcode, Slice local, RemoteAddress remote,
                           std::uint64_t tag) {
  if (hold_ && hold_->Passed()) Release();
  if (end_) return *end_;
  if (opcode == IBV_WR_RDMA_READ && read_depths.outgoing == 0) {
    return Error{.code = ErrorCode::kUnsupported,
                 .cause = fmt::format("the connection to {} allows no RDMA READ", peer.ToString()),
                 .remedy = "give this side an outgoing read depth, and the peer an incoming one"};
  }
  return Blame([&] { return transfers->Post(opcode, local, remote, tag); });
}

Result<void> Session::Receive(Slice into, std::uint64_t tag) {
  if (end_) return *end_;
  return Blame([&] { return transfers->Receive(into, tag); });
}

void Session::EndIfFailed(const Result<void>& result) {
  if (result) return;
  std::ignore = HandleEvents();
  FollowHost();
  End(result.error());
}

Result<void> Session::StartProbe() {
  PORTCAP_TRY(CheckEstablished());
  PORTCAP_TRY(CheckOpen());
  // On iWARP a write completes once TCP has taken it, which proves nothing.
  const bool by_read = path->port.Has(Cap::kIwCm);
  if (!transfers->queues().cq_is_ours() || (by_read && read_depths.outgoing == 0)) {
    return Error{.code = ErrorCode::kUnsupported,
                 .cause = "a probe needs the library's own CQ, and on iWARP a read depth",
                 .remedy = "send a message that the peer answers"};
  }
  if (probing_ && !ProbeIsOver()) return {};
  PORTCAP_TRY(
      Blame([&] { return transfers->PostOwn(by_read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE); }));
  probing_ = true;
  return {};
}

bool Session::ProbeIsOver() {
  while (transfers->own_in_flight() && SetCompletionAside()) {
  }
  return end_ || !transfers->own_in_flight();
}

// False if the CQ is empty.
bool Session::SetCompletionAside() {
  ibv_wc completion;
  const int count = transfers->Poll(completion);
  if (count < 0) EndIfFailed(Queues::PollFailure());
  if (count <= 0) return false;
  if (next_ == aside_.size()) {
    aside_.clear();
    next_ = 0;
  }
  if (!transfers->IsOwn(completion)) aside_.push_back(completion);
  if (completion.status != IBV_WC_SUCCESS) {
    OnFailure(completion);
  } else if (hold_) {
    Release();  // It can only be a message, so the peer has read our reply.
  }
  return true;
}

void Session::OnFailure(const ibv_wc& completion) {
  if (end_) return;
  Error cause = ExplainCompletion(completion, peer);
  if (completion.status == IBV_WC_WR_FLUSH_ERR) {
    std::ignore = HandleEvents();
    cause = ExplainEvent({.type = CmEventType::kDisconnected}, path->port, peer);
  } else if (transfers->IsOwn(completion)) {
    cause.cause =
        fmt::format("a probe of {} failed: {} (status {})", peer.ToString(),
                    ibv_wc_status_str(completion.status), static_cast<int>(completion.status));
  }
  FollowHost();
  End(cause);
}

bool Session::HasOutcome() {
  if (!end_ && watch.changed()) FollowHost();
  while (next_ == aside_.size() && SetCompletionAside()) {
  }
  return end_ || next_ < aside_.size();
}

Result<ibv_wc, TransferError> Session::TakeOutcome() {
  const std::optional<ibv_wc> completion =
      next_ < aside_.size() ? aside_[next_++] : transfers->WriteOff();
  if (!completion) return *end_;
  if (completion->status == IBV_WC_SUCCESS) return *completion;
  const bool flushed = completion->status == IBV_WC_WR_FLUSH_ERR;
  return TransferError{flushed ? *end_ : ExplainCompletion(*completion, peer), completion};
}

void Session::Release() {
  hold_.reset();
  EndIfFailed(transfers->Release());
}

// An iWARP device sends nothing for the side that accepted until a first frame has come. A caller
// who waits without having sent one must be expecting the peer to speak first.
void Session::InvitePeer() {
  if (end_ || shut_down_ || transfers->has_sent() || !dial || !path->port.Has(Cap::kIwCm)) return;
  if (transfers->queues().cq_is_ours()) EndIfFailed(transfers->PostOwn(IBV_WR_RDMA_WRITE));
}

void Session::Arm() {
  InvitePeer();
  if (!end_) EndIfFailed(transfers->queues().Arm());
}

Interest& Session::interest(bool completions) {
  interest_.Clear();
  interest_.mailboxes.push_back(&mailbox);
  if (completions) transfers->queues().AddTo(interest_);
  watch.AddTo(interest_);
  if (hold_) interest_.WakeAt(*hold_);
  return interest_;
}

Result<void> Session::HandleEvents() {
  if (watch.needs_refresh()) FollowHost();
  HandleMail();
  if (end_) return {};
  PORTCAP_TRY(mailbox.Attend());
  const Result<bool> fetched = mailbox.Fetch();
  HandleMail();
  if (!fetched) {
    FollowHost();
    End(fetched.error());
  }
  if (hold_ && hold_->Passed()) Release();
  return {};
}

void Session::HandleMail() {
  while (!end_) {
    const std::optional<CmEvent> event = mailbox.Take();
    if (!event) return;
    if (IsAdvisory(*event)) continue;
    FollowHost();  // A local loss comes to the CM as a plain disconnect, if at all.
    End(ExplainEvent(*event, path->port, peer));
  }
}

Result<void> Session::HandleEventsAtTimes() {
  InvitePeer();
  const TimePoint now = environment.clock->Now();
  if (now - handled_at_ < std::chrono::milliseconds(10)) return {};
  handled_at_ = now;
  return HandleEvents();
}

void Session::FollowHost() {
  if (end_) return;
  const std::optional<Error> loss = watch.Follow(path);
  if (!loss) return;
  // No goodbye could leave, and trying to send one stops rxe's connection manager for good.
  if (path->port.Has(Cap::kIbCm)) shut_down_ = true;
  End(*loss);
}

}  // namespace portcap
