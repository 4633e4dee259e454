#include "portcap/consumer/data/connection_state.h"

#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/connect/first_frame.h"
#include "portcap/consumer/events/group_state.h"
#include "portcap/consumer/events/resource_cache.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;

// siw can leave a frame unread that comes before its accept has returned, until another follows.
constexpr Duration kFirstFrameRetry = 250ms;
constexpr Duration kLastFirstFrameRetry = 2s;

// How often a thread that waits looks at a hold, in case the timer could not release it.
constexpr Duration kHoldRecheck = 50ms;

constexpr Duration kBindTimeout = 10s;

// An answer may wait behind a whole message in either direction, on a link as slow as this.
constexpr std::int64_t kSlowBytesPerMicrosecond = 25;

bool StoppedByPeer(ibv_wc_status status) {
  return status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR ||
         status == IBV_WC_REM_OP_ERR;
}

}  // namespace

Result<void> ConnectionState::Establish(const ConnectionOptions& options) {
  established_ = true;
  if (member) member->Wake();
  close_timeout_ = options.close_timeout;
  const Clock& clock = *environment.clock;
  work->Start(read_depths.outgoing, peer_probe_byte);
  if (work->can_probe() && options.keepalive != kForever)
    keepalive_.emplace(options.keepalive, clock);

  if (!dial && work->queue_pair().cq_is_ours() && MustAwaitFirstFrame(path->port)) {
    const std::size_t offered = peer_probe_byte ? ProbeByte::kOfferSize : 0;
    const AcceptedStream stream{{path->source, local_port}, peer, private_data.size() + offered};
    work->hold()->ReleaseWhen(WatchFirstFrame(path->port, work->queue_pair(), stream,
                                              options.first_request_delay, clock));
    PollHold();
    return {};
  }
  const int os_error = work->hold()->Release();
  work->ForgetHold();
  if (sends_first_frame()) first_frame_retry_.emplace(kFirstFrameRetry, clock);
  if (work->has_posted_receive() || work->registrations().has_exposed()) SendReadyToReceive();
  return Posted(os_error);
}

Result<void> ConnectionState::CheckEstablished() const {
  if (established_) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = "the connection is still being prepared",
               .remedy = "in `prepare`, only post requests and expose buffers"};
}

Result<void> ConnectionState::SetPrivateData(ByteView data) {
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

Result<void> ConnectionState::CheckOpen() {
  if (!end_) return {};
  end_->reported = true;
  return end_->cause;
}

Result<void> ConnectionState::CheckTakesRequests() {
  if (end_ || !close_) return CheckOpen();
  return Error{.code = ErrorCode::kDisconnected,
               .cause = fmt::format("the connection to {} is being closed", peer.ToString()),
               .remedy = "post requests before Disconnect"};
}

// These fail only where the device is gone, and the peer then times out.
void ConnectionState::ShutDown() {
  if (std::exchange(shut_down_, true)) return;
  // On iWARP the CM closes the QP itself, after what is queued has gone out.
  if (!iwarp()) std::ignore = work->queue_pair().Stop();
  std::ignore = cm_events.id().Disconnect();
}

void ConnectionState::End(const Error& cause, Peer peer_state) {
  if (end_) return;
  end_ =
      std::make_unique<Ending>(Ending{cause, peer_state, Deadline(kForever, *environment.clock)});
  if (member) member->Wake();
  work->Stop();
  ShutDown();
  std::ignore = work->queue_pair().Stop();
}

Result<void> ConnectionState::PreferEndCause(Result<void> result) {
  if (result || !established_ || result.error().code != ErrorCode::kSystem) return result;
  std::ignore = HandleEvents();
  return end_ ? CheckOpen() : result;
}

Result<void> ConnectionState::CheckMayRead(std::span<const WorkRequest> requests) const {
  const auto reads = [](const WorkRequest& request) { return request.opcode >= Opcode::kRead; };
  if (std::ranges::none_of(requests, reads)) return {};
  return Error{
      .code = ErrorCode::kUnsupported,
      .cause = fmt::format("the connection to {} allows no RDMA READ or atomic", peer.ToString()),
      .remedy = "give this side an outgoing read depth, and the peer an incoming one"};
}

Result<void> ConnectionState::Post(std::span<const WorkRequest> requests) {
  // Requests that give no completion leave the queue without the program's doing.
  if (!work->has_room_for(requests.size()) && established_) Drain();
  if (end_ || close_) return CheckTakesRequests();
  if (requests.empty()) return {};
  if (read_depths.outgoing == 0) PORTCAP_TRY(CheckMayRead(requests));
  if (const Result<void> posted = work->Post(requests); !posted) return PreferEndCause(posted);
  if (work->hold()) PollHold();
  if (work->failure() && established_) AfterPoll();
  return {};
}

Result<void> ConnectionState::Receive(std::span<const Slice> into, std::uint64_t tag) {
  // So that the tracker sees whether the receives had run out. A group has just polled.
  if (established_ && !member && iwarp()) Drain();
  if (end_) return CheckOpen();
  Result<void> posted = work->Receive(into, tag);
  return posted ? Result<void>() : PreferEndCause(std::move(posted));
}

// A window's key works only once its bind has been carried out, so that is awaited. It takes no
// longer than the device does, provided that nothing comes before it in the send queue.
Result<Exposure> ConnectionState::ExposeScoped(Slice memory, std::optional<Access> access) {
  if (established_ && !end_ && !close_ && !qp_shared_ && work->is_idle()) {
    auto window = work->registrations().ExposeByWindow(memory, access);
    if (window && work->PostBind(window->bind)) {
      const Deadline deadline(kBindTimeout);
      while (!end_ && !work->is_idle() && !deadline.Passed()) PollCq();
      if (!work->is_idle()) End(SystemError("bind a memory window", ETIMEDOUT));
      PORTCAP_TRY(CheckOpen());
      return std::move(window->exposure);
    }
  }
  return work->registrations().ExposeScoped(memory, access);
}

void ConnectionState::EndIfFailed(const Result<void>& result) {
  if (result) return;
  std::ignore = HandleEvents();
  FollowHost();
  End(result.error());
}

// False if the CQ is empty, as is PollCq.
bool ConnectionState::TakeFromCq() { return member ? member->group().PollCqs() : work->Poll(); }

bool ConnectionState::PollCq() {
  work->PostDueProbe();
  const bool polled = TakeFromCq();
  if (work->failure() || (polled && work->hold())) AfterPoll();
  return polled;
}

void ConnectionState::AfterPoll() {
  if (end_) return;
  if (const auto& failure = work->failure()) {
    OnFailure(*failure);
  } else if (work->hold()) {
    PollHold();
  }
}

void ConnectionState::AdvanceInGroup(bool woken) {
  if (woken) {
    SendReadyToReceive();
    EndIfFailed(HandleEvents());
  }
  work->PostDueProbe();
  AfterPoll();
  if (close_) AdvanceClose();
  if (woken && !end_) EndIfFailed(member->Watch(WaitSetWithoutCq()));
}

void ConnectionState::OnFailure(const WorkTracker::Failure& failure) {
  const std::optional<ibv_wc>& completion = failure.completion;
  if (completion && completion->status != IBV_WC_WR_FLUSH_ERR) {
    FollowHost();
    // The last of the retries left a whole time-out ago, so none is still on its way.
    const bool stopped =
        StoppedByPeer(completion->status) || completion->status == IBV_WC_RETRY_EXC_ERR;
    End(failure.of_probe ? ExplainProbe(*completion, peer) : ExplainCompletion(*completion, peer),
        stopped ? Peer::kHasStopped : Peer::kMayStillReceive);
    return;
  }
  std::ignore = FetchEvents();
  FollowHost();
  if (completion) {
    OnPeerClosed();
  } else {
    End(SystemError(failure.of_probe   ? "post a probe"
                    : failure.of_batch ? "post the rest of a batch"
                                       : "poll the completion queue",
                    failure.os_error));
  }
}

void ConnectionState::OnPeerClosed() {
  if (end_) return;
  // What completed before the end decides what can be said of it.
  while (TakeFromCq()) {
  }
  const auto& failure = work->failure();
  if (failure && failure->completion && failure->completion->status != IBV_WC_WR_FLUSH_ERR) {
    return OnFailure(*failure);
  }
  const Delivery& delivery = work->delivery();
  const ClosedStream suspects{
      .no_receive_posted = work->queue_pair().cq_is_ours() &&
                           work->queue_pair().qp()->srq == nullptr &&
                           (work->receives_ran_out() || work->unused_receives() == 0),
      .unconfirmed_send = delivery.has_unconfirmed_send(),
      .unconfirmed_outbound = delivery.has_unconfirmed_outbound()};
  // If this side failed first, the peer's QP may yet take what TCP holds.
  const bool failed_here = iwarp() && suspects.no_receive_posted && work->has_posted_receive();
  End(ExplainClose(peer, iwarp() && !shut_down_ ? suspects : ClosedStream{}),
      shut_down_ || failed_here ? Peer::kMayStillReceive : Peer::kHasStopped);
}

void ConnectionState::Drain() {
  while (PollCq()) {
  }
  if (close_) AdvanceClose();
}

bool ConnectionState::HasOutcome() {
  if (!end_ && watch.changed()) FollowHost();
  while (!work->has_completion() && PollCq()) {
  }
  if (close_) AdvanceClose();
  return end_ || work->has_completion();
}

bool ConnectionState::TakeSuccess(ibv_wc& into) {
  if (!established_) return false;
  if (!end_ && !close_ && !member && !work->hold() && !work->has_completion() && !watch.changed()) {
    const WorkTracker::Polled polled = work->PollInto(into);
    if (polled != WorkTracker::Polled::kOther) return polled == WorkTracker::Polled::kSuccess;
    AfterPoll();
  }
  if (!HasOutcome() || !work->has_success()) return false;
  into = work->TakeCompletion();
  return true;
}

Result<ibv_wc, TransferError> ConnectionState::TakeOutcome() {
  if (!work->has_completion()) work->SynthesizeFlush();
  std::optional<ibv_wc> completion;
  if (work->has_completion()) completion = work->TakeCompletion();
  if (completion && completion->status == IBV_WC_SUCCESS) return *completion;

  // The first failure is all that some programs look at, so it has to say if a close has failed.
  const Result<void> closed = close_ ? CloseOutcome() : Result<void>();
  const Error cause = closed ? CheckOpen().error() : closed.error();
  const bool explained =
      !completion || completion->status == IBV_WC_WR_FLUSH_ERR || completion->wr_id == kProbeTag;
  return TransferError{explained ? cause : ExplainCompletion(*completion, peer), completion};
}

// The peer sends nothing until a first frame has come from the side that connected.
void ConnectionState::SendReadyToReceive() {
  if (sends_first_frame() && !shut_down_ && work->delivery().next_sequence() == 1) {
    work->PostEmptyWrite();
  }
}

// A SEND or a WRITE that no READ follows may be the unread frame too.
bool ConnectionState::FirstFrameMayBeUnread() const {
  const Delivery& delivery = work->delivery();
  return !shut_down_ && delivery.confirmed() == 0 && !work->has_received() &&
         (delivery.awaits_answer() || delivery.has_unconfirmed_outbound());
}

void ConnectionState::RetryFirstFrame() {
  Drain();
  const Duration next = 2 * std::exchange(first_frame_retry_, std::nullopt)->timeout();
  if (!FirstFrameMayBeUnread()) return;
  work->PostEmptyWrite();
  if (next <= kLastFirstFrameRetry) first_frame_retry_.emplace(next, *environment.clock);
}

void ConnectionState::PollHold() {
  const std::shared_ptr<SendHold> hold = work->hold();
  if (!established_ || (hold->empty() && !hold_is_timed_ && !work->has_received())) return;
  if (const std::optional<int> os_error = work->has_received() ? hold->Release() : hold->Poll()) {
    work->ForgetHold();
    EndIfFailed(Posted(*os_error));
    return;
  }
  if (std::exchange(hold_is_timed_, true) || environment.resource_cache->on_virtual_clock) return;
  // Without a thread, the program's own calls release it.
  std::ignore = environment.resource_cache->timers().Schedule(
      hold.get(), 100us, [hold, pause = Duration(100us)]() mutable -> std::optional<Duration> {
        if (hold->Poll()) return std::nullopt;
        return pause = std::min<Duration>(2 * pause, 10ms);
      });
}

void ConnectionState::CheckKeepalive() {
  Drain();
  if (end_) return;
  const Delivery& delivery = work->delivery();
  const auto largest =
      std::max<std::size_t>(work->largest_request(), work->registrations().largest_exposure());
  const auto longest_message = std::chrono::microseconds(
      static_cast<std::int64_t>(std::min<std::size_t>(largest, INT32_MAX)) /
      kSlowBytesPerMicrosecond);
  const Keepalive::Action action =
      keepalive_->Check({.signs_of_life = work->signs_of_life(),
                         .awaits_answer = delivery.awaits_answer(),
                         .allowance = iwarp() ? longest_message : kForever});
  if (action == Keepalive::Action::kProbe) {
    // A peer that seems silent may be busy with exposed memory. Then TCP has to find out.
    if (work->probe_is_risky() && work->registrations().has_exposed())
      return work->PostEmptyWrite();
    work->Confirm(delivery.next_sequence());
  }
  if (action != Keepalive::Action::kGiveUp) return;
  FollowHost();
  End({.code = ErrorCode::kUnreachable,
       .cause = fmt::format("{} has not answered for {}", peer.ToString(),
                            FormatDuration(keepalive_->unanswered_for())),
       .remedy = "check that the peer is alive and its link is up, or raise `keepalive`"});
}

void ConnectionState::HandleTimers() {
  if (!end_ && keepalive_ && keepalive_->next_check().Passed()) CheckKeepalive();
  if (!end_ && first_frame_retry_ && first_frame_retry_->Passed()) RetryFirstFrame();
  if (work->hold()) PollHold();
  if (close_) AdvanceClose();
}

void ConnectionState::Arm(bool completions) {
  SendReadyToReceive();
  if (!end_ && WatchesCq(completions)) EndIfFailed(work->queue_pair().Arm());
}

WaitSet& ConnectionState::wait_set(bool completions) {
  WaitSetWithoutCq();
  if (WatchesCq(completions)) work->queue_pair().AddTo(wait_set_);
  return wait_set_;
}

WaitSet& ConnectionState::WaitSetWithoutCq() {
  wait_set_.Clear();
  wait_set_.event_queues.push_back(&cm_events);
  watch.AddTo(wait_set_);
  if (keepalive_) wait_set_.WakeAt(keepalive_->next_check());
  // A group does not ask again after a post.
  if (first_frame_retry_ && (member || FirstFrameMayBeUnread())) {
    wait_set_.WakeAt(*first_frame_retry_);
  }
  if (work->hold() && hold_is_timed_) wait_set_.WakeAfter(kHoldRecheck);
  if (close_) {
    wait_set_.WakeAt(close_->deadline);
    if (!close_->final_probe_deadline.Passed()) wait_set_.WakeAt(close_->final_probe_deadline);
  }
  return wait_set_;
}

Result<void> ConnectionState::FetchEvents() {
  if (watch.needs_refresh()) FollowHost();
  HandleQueuedEvents();
  if (end_) return {};
  PORTCAP_TRY(cm_events.MigrateToThisThread());
  const Result<bool> fetched = cm_events.Fetch();
  HandleQueuedEvents();
  if (!fetched) {
    FollowHost();
    End(fetched.error());
  }
  return {};
}

Result<void> ConnectionState::HandleEvents() {
  PORTCAP_TRY(FetchEvents());
  if (!end_ && !work->failure()) work->OnSignOfLife();
  HandleTimers();
  return {};
}

void ConnectionState::HandleQueuedEvents() {
  while (!end_) {
    const std::optional<CmEvent> event = cm_events.Take();
    if (!event) return;
    if (IsAdvisory(*event)) continue;
    FollowHost();  // A local loss comes to the CM as a plain disconnect, if at all.
    if (event->type == CmEventType::kDisconnected) OnPeerClosed();
    End(ExplainEvent(*event, path->port, peer));
  }
}

Result<void> ConnectionState::HandleEventsAtTimes() {
  SendReadyToReceive();
  const TimePoint now = environment.clock->Now();
  if (now - handled_at_ < 10ms) return {};
  handled_at_ = now;
  return HandleEvents();
}

void ConnectionState::FollowHost() {
  if (end_) return;
  if (member) member->Wake();  // To watch for the next change.
  const std::optional<Error> loss = watch.Follow(path);
  if (!loss) return;
  // No goodbye could leave, and trying to send one stops rxe's connection manager for good.
  if (!iwarp()) shut_down_ = true;
  End(*loss);
}

}  // namespace portcap
