// The part of a SessionState that gains and loses rails, and takes what comes over them.

#include <fmt/core.h>

#include "portcap/consumer/messaging/session_state.h"

namespace portcap::messaging {
namespace {

constexpr int kMaxFailuresWithoutProgress = 4;

template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace

void SessionState::OnRequest(Request request) {
  if (!acceptor_) return Reject(std::move(request), Hello::Kind::kUnknownSession);
  if (peer_name_.empty()) peer_name_ = ToString(request.peer().address);
  acceptor_->Accept(std::move(request), rails_);
}

void SessionState::OnHostChanged() {
  if (!dialer_) return;
  dialer_->OnHostChanged();
  dial_at_ = dialer_->Advance(rails_);
}

void SessionState::AnnounceAddresses() {
  if (!acceptor_) return;
  for (const auto& rail : rails_) rail->Announce(context_.addresses);
}

void SessionState::DropIdleRegistrations() {
  for (const auto& rail : rails_) rail->DropIdleRegistrations();
}

void SessionState::OnEvent(const GroupEvent& event) {
  using enum GroupEvent::Kind;
  if (event.member == tags_.own()) {
    timer_is_due_ = true;
    return;
  }
  if (event.kind == kReady) return OnHandshakeReady(event.member);
  const auto found = std::ranges::find(rails_, event.member, &Rail::tag);
  if (found == rails_.end()) return;
  Rail& rail = **found;
  if (event.kind == kEnded) return rail.OnEnded();

  // A failure is followed by the connection's end, which says more.
  const ibv_wc& completion = event.completion;
  if (outcome_ || completion.status != IBV_WC_SUCCESS) return;
  if (completion.wr_id != TagOf(Purpose::kReceive)) {
    rail.OnSent(completion);
    if (completion.wr_id == TagOf(Purpose::kProbe)) {
      timer_is_due_ = true;  // The rail may now rest.
    } else if (completion.wr_id != TagOf(Purpose::kFrame)) {
      failures_without_progress_ = 0;
    }
  } else if (const Result<void> taken = OnFrame(rail, completion); !taken) {
    Break(taken.error());
  }
}

void SessionState::OnHandshakeReady(std::uint64_t tag) {
  std::optional<NewRail> made = acceptor_ ? acceptor_->OnReady(tag) : std::nullopt;
  if (dialer_) {
    Result<std::optional<NewRail>> dialed = dialer_->OnReady(tag, rails_);
    if (!dialed) return End(dialed.error(), std::nullopt);
    made = *std::move(dialed);
  }
  if (made) AddRail(*std::move(made));
  if (dialer_) dial_at_ = dialer_->Advance(rails_);
}

RailStatus& SessionState::StatusOf(const Connection& connection) {
  const RailStatus fresh{.port = connection.path().port.Name(), .peer = connection.peer().address};
  for (RailStatus& status : rail_statuses_) {
    if (status.port == fresh.port && status.peer == fresh.peer) return status;
  }
  // A peer whose addresses keep changing must not make the list grow for ever.
  if (rail_statuses_.size() >= 4 * kMaxRails) {
    rail_statuses_.erase(std::ranges::find_if(rail_statuses_, [&](const RailStatus& status) {
      return std::ranges::none_of(rails_,
                                  [&](const auto& rail) { return &rail->status() == &status; });
    }));
  }
  return rail_statuses_.emplace_back(fresh);
}

void SessionState::AddRail(NewRail made) {
  RailStatus& status = StatusOf(made.connection);
  Rail& rail = *rails_.emplace_back(
      std::make_unique<Rail>(made.identity, std::move(made.connection), std::move(made.frames),
                             status, regions_, context_));
  said_goodbye_ = false;
  if (dialer_) {
    peer_max_message_size_ = dialer_->peer_max_message_size().value_or(0);
    opened_ = true;
  } else {
    rail.Announce(context_.addresses);
  }
  // A peer that never speaks is hidden from the program, so it must not keep its place for ever.
  if (opened_) lost_at_ = TimePoint::max();
  transfers_.RepeatControls(rails_);
  ChooseStreamRail();
}

// The stream takes one rail at a time, so nothing has to be put back in order.
void SessionState::ChooseStreamRail() {
  Rail* best = stream_rail_;
  for (const auto& rail : rails_) {
    if (best == nullptr || Faster(rail->path(), best->path())) best = rail.get();
  }
  if (std::exchange(stream_rail_, best) != best) outbox_.Rewind();
}

Result<void> SessionState::OnFrame(Rail& rail, const ibv_wc& completion) {
  const auto [header, payload] = PORTCAP_TRY(rail.OnReceived(completion));
  if (!std::exchange(opened_, true)) lost_at_ = TimePoint::max();
  PORTCAP_TRY(OnAck(header.ack));
  switch (header.kind) {
    case FrameHeader::Kind::kStream:
      PORTCAP_TRY(inbox_.OnData(header.offset, payload));
      StartReads();
      must_ack_ = must_ack_ || inbox_.close_arrived();
      break;
    case FrameHeader::Kind::kControl:
      for (const Control& control : PORTCAP_TRY(DecodeControls(payload))) {
        PORTCAP_TRY(OnControl(rail, control));
      }
      break;
    case FrameHeader::Kind::kAddresses:
      if (!dialer_) return Violation("sent addresses, though it opened the session");
      dialer_->OnAddresses(PORTCAP_TRY(DecodeAddresses(payload)));
      dial_at_ = dialer_->Advance(rails_);
      break;
    case FrameHeader::Kind::kWriteData:
      return rail.OnWriteData(payload);
    case FrameHeader::Kind::kReadData:
      return rail.OnReadData(payload);
    case FrameHeader::Kind::kEnd:
      OnPeerEnded(payload);
      break;
  }
  return {};
}

Result<void> SessionState::OnAck(Ack ack) {
  if (ack.arrived > outbox_.arrived()) failures_without_progress_ = 0;
  PORTCAP_TRY(outbox_.OnAck(ack));
  while (!offered_.empty() && offered_.front().end <= outbox_.arrived()) {
    Revoke(offered_.front().region);
    offered_.front().on_done({});
    offered_.pop_front();
  }
  return {};
}

void SessionState::StartReads() {
  while (const Inbox::Offer* offer = inbox_.NextOffer()) {
    if (context_.copies_messages()) inbox_.FreeSpareBuffers();  // They hold locked memory.
    const Operation read = Operation::Read(offer->buffer->first(offer->region.size), offer->region);
    // It cannot be refused, since the buffer was made for it.
    std::ignore = transfers_.Add({&read, 1}, std::bind_front(&SessionState::OnMessageRead, this),
                                 /*reads_message=*/true);
  }
}

void SessionState::OnMessageRead(const Result<void>& result) {
  // A later message must not take the place of one that failed.
  if (unreadable_) return;
  if (result) {
    inbox_.OnRead();
    must_ack_ = true;
  } else {
    unreadable_ = {result.error().code,
                   "a large message could not be read: " + result.error().cause,
                   result.error().remedy};
  }
}

void SessionState::OnAskedFor(std::uint64_t region) {
  const auto offered = std::ranges::find(offered_, region, &Offered::region);
  if (offered != offered_.end()) offered->is_being_read = true;
}

Result<void> SessionState::OnControl(Rail& rail, const Control& control) {
  Result<void> result;
  std::visit(
      Overloaded{[&](const KeyRequest& request) {
                   OnAskedFor(request.region);
                   rail.Grant(request.region);
                 },
                 [&](const KeyGrant& grant) { result = rail.chunks().OnGrant(grant); },
                 [&](const KeyRevoked& revoked) { rail.chunks().OnRevoked(revoked.region); },
                 [&](const CopyRequest& request) {
                   OnAskedFor(request.region);
                   result = rail.OnCopyRequest(request);
                 },
                 [&](const CopyDone& done) {
                   failures_without_progress_ = 0;
                   result = rail.OnCopyDone(done.refusal);
                 },
                 [&](const Blocked& blocked) {
                   peer_blocked_at_ = std::max(peer_blocked_at_.value_or(0), blocked.consumed);
                 },
                 [&](const Goodbye&) { peer_said_goodbye_ = true; },
                 [&](const Fence& fence) { OnFence(rail, fence); },
                 [&](const AtomicRequest& request) {
                   const Result<std::optional<AtomicAnswer>> answer = regions_.Answer(request);
                   if (!answer) result = answer.error();
                   if (answer && *answer) rail.Add(**answer);
                 },
                 [&](const AtomicAnswer& answer) { result = transfers_.OnAtomicAnswer(answer); }},
      control);
  return result;
}

// The answer leaves only in a Flush, and every failed rail has been destroyed before one.
void SessionState::OnFence(Rail& carrier, const Fence& fence) {
  if (acceptor_) acceptor_->Abandon(fence.rail);
  for (const auto& rail : rails_) {
    if (rail->id() != fence.rail) continue;
    rail->OnFenced({.code = ErrorCode::kUnreachable,
                    .cause = fmt::format("{} has dropped the rail over {}", rail->peer().ToString(),
                                         rail->path().port.Name()),
                    .remedy = "look at the peer's status for the cause"});
  }
  transfers_.OnFenced(fence.rail);
  if (!fence.is_answer) carrier.Add(Fence{fence.rail, true});
}

bool SessionState::DropFailedRails() {
  bool dropped = false;
  const auto has_failed = [](const auto& rail) { return rail->failure().has_value(); };
  for (auto rail = std::ranges::find_if(rails_, has_failed); rail != rails_.end();
       rail = std::ranges::find_if(rails_, has_failed)) {
    std::unique_ptr<Rail> failed = std::move(*rail);
    rails_.erase(rail);
    if (!outcome_) Drop(std::move(failed));
    dropped = true;
  }
  return dropped;
}

void SessionState::Drop(std::unique_ptr<Rail> rail) {
  const std::uint32_t id = rail->id();
  const bool is_fenced = rail->is_fenced();
  const bool had_stream = rail.get() == stream_rail_;
  ChunkQueue::Remains remains = rail->chunks().remains();
  // While the peer reads a large message, only it can see whether that gets anywhere.
  const bool peer_reads = !offered_.empty() && offered_.front().is_being_read;
  const bool had_work =
      rail->chunks().backlog() > 0 || (had_stream && !outbox_.all_arrived() && !peer_reads);
  RailStatus& status = rail->status();
  ++status.failures;
  status.bytes_moved_elsewhere += remains.bytes_in_flight;
  last_rail_failure_ = status.last_failure = rail->failure();
  if (dialer_) dialer_->OnRailLost(*rail, rails_.empty());
  if (had_stream) stream_rail_ = nullptr;
  rail.reset();

  transfers_.OnRailLost(id, std::move(remains));
  if (is_fenced) {
    transfers_.OnFenced(id);
  } else {
    // The peer may not have noticed, and may have work of its own on the rail.
    for (const auto& other : rails_) other->Add(Fence{id});
  }
  transfers_.RepeatControls(rails_);
  ChooseStreamRail();
  must_ack_ = true;
  told_blocked_at_.reset();
  if (dialer_) dial_at_ = dialer_->Advance(rails_);
  if (rails_.empty() && opened_) lost_at_ = After(context_.options.outage_timeout);

  if (!had_work) return;
  if (failures_without_progress_++ == 0) first_such_failure_ = Now();
  if (failures_without_progress_ < kMaxFailuresWithoutProgress ||
      Now() - first_such_failure_ < context_.options.outage_timeout) {
    return;
  }
  Break({.code = ErrorCode::kUnreachable,
         .cause = fmt::format("rails to {} connect, but fail when they carry data: {}", peer_name_,
                              last_rail_failure_->cause),
         .remedy = "check that the MTUs along the path agree: portcap ping tries that"});
}

}  // namespace portcap::messaging
