#include "portcap/consumer/messaging/session_state.h"

#include <fmt/core.h>

#include "portcap/consumer/events/group_state.h"

namespace portcap::messaging {
namespace {

using namespace std::chrono_literals;

// An acknowledgement that nothing is waiting for has this long to find a frame that goes anyway.
constexpr Duration kAckDelay = 10ms;

// Memory that a burst has needed is freed after one or two of these.
constexpr Duration kShrinkDelay = 1s;

// A peer that returns credits has at most one answer waiting for each region and each chunk.
constexpr std::size_t kMaxControlsWaiting = 2 * kMaxRegions;

}  // namespace

SessionState::SessionState(Context& context, std::uint64_t id)
    : context_(context),
      id_(id),
      tags_(id),
      timer_(GroupState::Of(context.group), tags_.own()),
      inbox_(context.options.max_message_size) {}

SessionState::SessionState(Context& context, std::uint64_t id, std::string peer, Duration timeout)
    : SessionState(context, id) {
  peer_name_ = peer;
  dialer_.emplace(context, tags_, std::move(peer), timeout);
  dial_at_ = dialer_->Advance(rails_);
}

SessionState::SessionState(Context& context, std::uint64_t id, const Hello& request)
    : SessionState(context, id) {
  peer_key_ = request.key;
  peer_max_message_size_ = request.max_message_size;
  acceptor_.emplace(context, tags_);
  lost_at_ = After(context.options.outage_timeout);
}

SessionStatus SessionState::status() const {
  SessionStatus status{.peer = peer_name_,
                       .messages_sent = outbox_.messages_sent(),
                       .messages_departed = outbox_.messages_departed(),
                       .messages_arrived = outbox_.messages_arrived(),
                       .messages_received = inbox_.messages_received()};
  for (const RailStatus& counts : rail_statuses_) {
    status.rails.emplace_back(counts).up =
        !outcome_ &&
        std::ranges::any_of(rails_, [&](const auto& rail) { return &rail->status() == &counts; });
  }
  return status;
}

Result<void> SessionState::CheckTakes(std::uint64_t message_size) {
  if (outcome_ && !*outcome_) return ReportOutcome();
  if (closing_ || outcome_) {
    return Error{.code = ErrorCode::kDisconnected,
                 .cause = fmt::format("the session with {} has been closed", peer_name_),
                 .remedy = "send before Shutdown or Close"};
  }
  if (!opened_ || message_size <= peer_max_message_size_) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("a message of {} bytes is too long: {} takes at most {}",
                                    message_size, peer_name_, peer_max_message_size_),
               .remedy = "split it, or raise the peer's `max_message_size`"};
}

Result<void> SessionState::Offer(Slice message, OnDone on_done) {
  const Region region = PORTCAP_TRY(AddRegion(message, Access::kRead, /*is_message=*/true));
  outbox_.AppendOffer(region);
  offered_.push_back({outbox_.end(), region.id, std::move(on_done)});
  return {};
}

Result<void> SessionState::Transfer(std::span<const Operation> batch,
                                    std::optional<ByteView> notice, OnDone on_done) {
  const Outbox::Room room = notice ? Outbox::Room::ForMessage(notice->size()) : Outbox::Room();
  PORTCAP_TRY(transfers_.Add(batch, [this, room, text = ToBytes(notice.value_or(ByteView())),
                                     on_done = std::move(on_done)](const Result<void>& result) {
    --own_transfers_;
    outbox_.Release(room);
    if (result && room.stream > 0) outbox_.AppendMessage(text);
    on_done(result);
  }));
  ++own_transfers_;
  outbox_.Reserve(room);
  return {};
}

Message SessionState::TakeMessage() {
  must_ack_ = must_ack_ || inbox_.next_is_large();  // The peer may be waiting for that room.
  return inbox_.Take();
}

void SessionState::TakeClose() {
  inbox_.TakeClose();
  must_ack_ = true;
}

Result<Region> SessionState::Expose(Slice memory, Access access) {
  if (outcome_) return CheckTakes().error();
  for (const std::uint64_t dead : regions_.FindDead()) Revoke(dead);
  return AddRegion(memory, access, /*is_message=*/false);
}

// Memory is registered when a rail first needs it. A dma-buf cannot be copied if that fails, so it
// is registered now, while the program can still be told.
Result<Region> SessionState::AddRegion(Slice memory, Access access, bool is_message) {
  const Region region = PORTCAP_TRY(regions_.Add(memory, access, is_message));
  if (regions_.Find(region.id)->memory.has_bytes()) return region;
  for (const auto& rail : rails_) {
    if (const auto exposed = rail->Expose(region.id, *regions_.Find(region.id)); !exposed) {
      Revoke(region.id);
      return exposed.error();
    }
  }
  return region;
}

void SessionState::Revoke(std::uint64_t region) {
  regions_.Remove(region);
  for (const auto& rail : rails_) rail->Revoke(region);
}

void SessionState::Advance() {
  const bool checks_timers = std::exchange(timer_is_due_, false);
  if (checks_timers && !outcome_) CheckTimers();
  DropFailedRails();
  while (!outcome_) {
    if (!transfers_.empty()) transfers_.Advance(rails_);
    if (unreadable_) Break(*unreadable_);
    if (!outcome_ && (closing_ || leave_at_)) AdvanceClose();
    if (!outcome_) Flush();
    if (!DropFailedRails()) break;
  }
  if (checks_timers) std::ignore = timer_.Watch({});  // So that it can be set later than it was.
  if (!outcome_) SetTimer();
}

void SessionState::Flush() {
  if (waits_for_room_ && inbox_.close_arrived() && stream_rail_ != nullptr &&
      told_blocked_at_ != outbox_.consumed()) {
    told_blocked_at_ = outbox_.consumed();
    stream_rail_->Add(Blocked{outbox_.consumed()});
  }
  const Ack ack = inbox_.ack();
  must_ack_ = must_ack_ || ack.consumed - told_.consumed >= kStreamWindow / 4;
  for (const auto& rail : rails_) {
    if (rail->controls_waiting() > kMaxControlsWaiting) return Break(Violation("takes no answers"));
    const bool has_stream = rail.get() == stream_rail_;
    if (!rail->Flush(ack, has_stream ? &outbox_ : nullptr, has_stream && must_ack_)) continue;
    told_ = ack;
    must_ack_ = false;
  }
  if (ack != told_ && !must_ack_ && ack_at_ == TimePoint::max()) ack_at_ = After(kAckDelay);
  if (shrink_at_ == TimePoint::max() && (outbox_.can_shrink() || inbox_.can_shrink())) {
    shrink_at_ = After(kShrinkDelay);
  }
}

void SessionState::CheckTimers() {
  const TimePoint now = Now();
  const auto take = [&](TimePoint& time) {
    if (now < time) return false;
    time = TimePoint::max();
    return true;
  };
  if (take(ack_at_)) must_ack_ = must_ack_ || inbox_.ack() != told_;
  if (take(shrink_at_)) {
    outbox_.Shrink();
    inbox_.Shrink();
  }
  for (const auto& rail : rails_) rail->CheckLiveness(now);
  if (take(dial_at_)) dial_at_ = dialer_->Advance(rails_);
  if (take(lost_at_)) LoseForLackOfRails();
}

void SessionState::SetTimer() {
  TimePoint next =
      std::min({ack_at_, shrink_at_, dial_at_, lost_at_, leave_at_.value_or(TimePoint::max())});
  for (const auto& rail : rails_) next = std::min(next, rail->next_check());
  timer_.WakeBy(next);
}

}  // namespace portcap::messaging
