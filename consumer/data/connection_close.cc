// The part of a ConnectionState that confirms requests, and closes the connection without losing
// any.

#include <fmt/core.h>

#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/data/connection_state.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFinalProbeTimeout = 1s;

// No fabric keeps a packet longer, whatever ACK time-out the program has chosen.
constexpr Duration kMaxPacketLifetime = 1s;

}  // namespace

Result<void> ConnectionState::CheckSeesCompletions(std::string_view call) const {
  PORTCAP_TRY(CheckEstablished());
  if (work->queue_pair().cq_is_ours()) return {};
  return Error{.code = ErrorCode::kUnsupported,
               .cause = fmt::format("{} needs the library's own CQ", call),
               .remedy = "send a message that the peer answers"};
}

Result<std::uint64_t> ConnectionState::StartProbe() {
  PORTCAP_TRY(CheckSeesCompletions("a probe"));
  PORTCAP_TRY(CheckTakesRequests());
  if (work->can_probe()) return work->delivery().next_sequence();
  return Error{
      .code = ErrorCode::kUnsupported,
      .cause = fmt::format("on iWARP a probe is a READ, and the connection to {} allows none",
                           peer.ToString()),
      .remedy = "send a message that the peer answers"};
}

// What the program has posted to the QP itself is unknown here, but a probe comes after it.
std::uint64_t ConnectionState::LastToConfirm() const {
  const Delivery& delivery = work->delivery();
  const bool may_hide_requests = qp_shared_ && !end_ && work->can_probe();
  return may_hide_requests ? delivery.next_sequence() : delivery.last_transfer();
}

Result<std::uint64_t> ConnectionState::StartFlush() {
  PORTCAP_TRY(CheckSeesCompletions("a flush"));
  Drain();
  const std::uint64_t sequence = LastToConfirm();
  if (end_ || work->can_probe() || work->delivery().IsConfirmed(sequence)) return sequence;
  return Unconfirmed();
}

void ConnectionState::Confirm(std::uint64_t sequence) {
  work->Confirm(sequence);
  if (work->hold()) PollHold();
}

Result<void> ConnectionState::Announce(std::uint64_t tag) {
  Drain();
  PORTCAP_TRY(CheckOpen());
  std::uint64_t& due = tag == kProbeTag ? announced_probe_ : announced_flush_;
  const Delivery& delivery = work->delivery();
  if (!delivery.IsConfirmed(due) && (tag == kProbeTag || due > delivery.last_transfer())) return {};
  const Result<std::uint64_t> posted = work->PostVisibleProbe(tag);
  if (!posted) return PreferEndCause(posted.error());
  due = *posted;
  if (work->hold()) PollHold();
  return {};
}

bool ConnectionState::IsSettled(std::uint64_t sequence) {
  Drain();
  return end_ || work->delivery().IsConfirmed(sequence);
}

Result<void> ConnectionState::FlushOutcome(std::uint64_t sequence) {
  Drain();
  const Delivery& delivery = work->delivery();
  if (delivery.IsConfirmed(sequence)) return {};
  if (end_->cause.code != ErrorCode::kDisconnected) return CheckOpen();
  // The peer's close may have cut off a probe that had nothing of the library's to confirm.
  if (delivery.IsConfirmed(std::min(sequence, delivery.last_transfer()))) return {};
  end_->reported = true;
  return Unconfirmed();
}

Error ConnectionState::Unconfirmed() const {
  if (!end_ || (!work->can_probe() && work->delivery().all_outbound_departed())) {
    return {
        ErrorCode::kUnconfirmed,
        fmt::format("on iWARP only a READ can show that requests were placed, and the connection "
                    "to {} allows none",
                    peer.ToString()),
        "give this side an outgoing read depth and the peer an incoming one, or have the peer "
        "answer with a message"};
  }
  return {ErrorCode::kUnconfirmed, "not every request was confirmed before " + end_->cause.cause,
          end_->cause.remedy};
}

// On iWARP the peer confirms its requests by a READ that follows them. A round trip of ours lets
// this device answer that before the stream closes.
bool ConnectionState::PeerMayAwaitAnswer() const {
  return iwarp() && work->can_probe() && !work->probe_is_risky() &&
         (work->has_received() || work->registrations().has_exposed());
}

bool ConnectionState::NeedsOrderlyClose() {
  if (!established_ || !work->queue_pair().cq_is_ours()) return false;
  Drain();
  return !end_ && (close_ || work->delivery().has_unconfirmed_outbound() || PeerMayAwaitAnswer());
}

void ConnectionState::StartClose(std::uint64_t sequence, std::optional<Duration> timeout) {
  const Clock& clock = *environment.clock;
  if (close_) {
    if (timeout) close_->deadline = Deadline(*timeout, clock);
    return;
  }
  const std::uint64_t final_probe = PeerMayAwaitAnswer() ? work->delivery().next_sequence() : 0;
  close_ = std::make_unique<Close>(Close{sequence, final_probe, Deadline(kFinalProbeTimeout, clock),
                                         Deadline(timeout.value_or(close_timeout_), clock)});
  Confirm(std::max(sequence, final_probe));
  Drain();
}

void ConnectionState::AdvanceClose() {
  if (end_) return;
  const Delivery& delivery = work->delivery();
  if (iwarp() && !work->can_probe()) {
    // The CM's event follows once the stream has carried what is left.
    if (work->sends_in_flight() == 0) ShutDown();
  } else if (delivery.IsConfirmed(close_->sequence) &&
             (delivery.IsConfirmed(close_->final_probe) || close_->final_probe_deadline.Passed())) {
    CloseNow();
  }
  if (close_->deadline.Passed()) CloseNow();
}

void ConnectionState::CloseNow() {
  if (end_) return;
  if (shut_down_ || work->delivery().IsConfirmed(close_->sequence)) {
    End(ExplainClose(peer, {}));
    return;
  }
  Error cause = ExplainSilence("confirmation of the last request", peer, close_->deadline.Elapsed(),
                               IsSendStalled());
  cause.code = ErrorCode::kUnconfirmed;  // kTimedOut would say that the connection is unharmed.
  End(cause);
}

Result<void> ConnectionState::CloseOutcome() {
  PORTCAP_TRY(FlushOutcome(close_->sequence));
  return end_->cause.code == ErrorCode::kDisconnected ? Result<void>() : CheckOpen();
}

std::optional<Error> ConnectionState::UnreportedLoss() {
  if (!established_ || !end_ || end_->reported) return std::nullopt;
  Drain();
  const Delivery& delivery = work->delivery();
  if (!delivery.has_unconfirmed_outbound()) return std::nullopt;
  // They completed, and nothing was asked that could show more.
  if (delivery.all_outbound_departed() &&
      !(work->can_probe() && delivery.wants_outbound_confirmed())) {
    return std::nullopt;
  }
  return Error{.code = ErrorCode::kUnconfirmed,
               .cause = fmt::format("a connection was destroyed with data that {} may not have: {}",
                                    peer.ToString(), end_->cause.cause),
               .remedy = "keep the buffers, and call Disconnect to learn the outcome, or Abort"};
}

Duration ConnectionState::TimeUntilFenced() {
  Drain();
  if (!work->delivery().has_unconfirmed_outbound() && !work->has_untracked_outbound()) {
    return Duration::zero();
  }
  if (end_ && end_->peer_state == Peer::kHasStopped) return Duration::zero();
  // TCP goes on sending what it has taken, even once the connection has been destroyed.
  if (iwarp()) return kForever;
  // An ACK time-out allows for a packet's lifetime in each direction.
  const Duration lifetime = std::min(ack_timeout / 2, kMaxPacketLifetime);
  return std::max(lifetime - (end_ ? end_->since.Elapsed() : Duration::zero()), Duration::zero());
}

}  // namespace portcap
