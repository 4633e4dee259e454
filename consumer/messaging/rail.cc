#include "portcap/consumer/messaging/rail.h"

#include <fmt/core.h>

#include <array>

#include "portcap/base/text.h"
#include "portcap/consumer/data/connection_state.h"
#include "portcap/consumer/data/locked_memory.h"

namespace portcap::messaging {
namespace {

constexpr std::size_t kMaxControlsInFrame = kMaxPayload / kControlSize;

}  // namespace

ConnectionOptions RailOptions(const MessengerOptions& options) {
  // Chunks, frames, and unsignaled frames that have yet to be seen to arrive.
  constexpr int kDepth = static_cast<int>(ChunkQueue::kMaxRequests) + 2 * kCredits + 1;
  return {.queue_depth = kDepth,
          .retries = {.ack_timeout = options.rail_timeout / 16},
          .timeout = 2 * options.rail_timeout,
          .keepalive = kForever,  // Liveness does that.
          .close_timeout = options.rail_timeout,
          .confirm_each_request = false,
          .max_inline_data = FrameQueue::kWantedInlineData};
}

Rail::Rail(Identity identity, Connection connection, std::unique_ptr<FrameQueue> frames,
           RailStatus& status, const RegionTable& regions, Context& context)
    : identity_(identity),
      frames_(std::move(frames)),
      connection_(std::move(connection)),
      iwarp_(path().port.Has(Cap::kIwCm)),
      up_since_(context.clock().Now()),
      status_(status),
      regions_(regions),
      context_(context),
      chunks_(context, iwarp_),
      liveness_(context.clock(), context.options.rail_timeout, context.options.keepalive) {
  if (connection_.read_depths().outgoing > 0) return;
  Fail({.code = ErrorCode::kUnsupported,
        .cause = fmt::format("the connection to {} allows no RDMA READ", peer().ToString()),
        .remedy = "use ports that have a read depth"});
}

Rail::~Rail() { connection_.Abort(); }

void Rail::Fail(const Error& error) {
  if (!failure_) failure_ = error;
}

void Rail::OnEnded() {
  const auto end = connection_.PollCompletion();
  if (!end) Fail(end.error());
}

void Rail::PostChunks() {
  if (failure_ || !chunks_.has_waiting()) return;
  const Result<void> posted = chunks_.Post(connection_, controls_);
  if (!posted) Fail(posted.error());
  liveness_.OnPosted();
}

bool Rail::Send(FrameHeader header, ByteView payload) {
  // Even if the queue is full, so that there is a check at which to try again.
  liveness_.OnPosted();
  const Result<void> sent = frames_->Send(connection_, header, payload);
  if (sent) status_.bytes_sent += FrameHeader::kSize + payload.size();
  // A connection that has ended has yet to give the frames that came before.
  if (!sent && sent.error().code != ErrorCode::kUnavailable && !HasEnded(connection_))
    Fail(sent.error());
  return static_cast<bool>(sent);
}

bool Rail::SendControls(Ack ack) {
  std::array<std::byte, kMaxControlsInFrame * kControlSize> payload;  // NOLINT(*-member-init)
  const std::size_t count = std::min(controls_.size(), kMaxControlsInFrame);
  for (std::size_t i = 0; i < count; ++i) {
    EncodeControl(controls_[i], std::span(payload).subspan(i * kControlSize).first<kControlSize>());
  }
  if (!Send({.ack = ack}, std::span(payload).first(count * kControlSize))) return false;
  for (std::size_t i = 0; i < count; ++i) controls_.Pop();
  return true;
}

bool Rail::SendCopyData(Ack ack) {
  std::array<std::byte, kMaxPayload> room;  // NOLINT(*-member-init)
  if (copy_server_.has_data()) {
    const ByteView data = copy_server_.NextData(room);
    if (!Send({.kind = data.empty() ? FrameHeader::Kind::kControl : FrameHeader::Kind::kReadData,
               .ack = ack},
              data))
      return false;
    copy_server_.MarkDone(data.size(), controls_);
    return true;
  }
  // A write cannot be broken off, except with its rail.
  const Result<ByteView> data = chunks_.copies().NextData(room);
  if (!data) Fail(data.error());
  if (!data || !Send({.kind = FrameHeader::Kind::kWriteData, .ack = ack}, *data)) return false;
  chunks_.copies().MarkSent(data->size());
  return true;
}

// The most urgent frame. False if there is none, or it could not be sent.
bool Rail::SendNext(Ack ack, Outbox* stream, bool must_ack) {
  using enum FrameHeader::Kind;
  if (addresses_) {
    if (!Send({.kind = kAddresses, .ack = ack}, *addresses_)) return false;
    addresses_.reset();
    return true;
  }
  if (!controls_.empty()) return SendControls(ack);
  if (stream != nullptr && !stream->unsent().empty()) {
    const ByteView unsent = stream->unsent();
    const ByteView payload = unsent.first(std::min(unsent.size(), kMaxPayload));
    if (!Send({.kind = kStream, .offset = stream->next_offset(), .ack = ack}, payload))
      return false;
    stream->MarkSent(payload.size());
    return true;
  }
  if (copy_server_.has_data() || chunks_.copies().has_data()) return SendCopyData(ack);
  return (must_ack || frames_->owes_credits()) && SendControls(ack);
}

bool Rail::Flush(Ack ack, Outbox* stream, bool must_ack) {
  bool sent = false;
  for (; !failure_; sent = true) {
    const Result<void> reposted = frames_->RepostIfDue(connection_, sent);
    if (!reposted && !HasEnded(connection_)) Fail(reposted.error());
    if (!reposted || !frames_->can_send() || !SendNext(ack, stream, must_ack && !sent)) break;
  }
  return sent;
}

void Rail::End(Ack ack, std::string_view reason) {
  const ByteView text = std::as_bytes(std::span(reason.substr(0, kMaxPayload)));
  if (!failure_ && frames_->can_send_end())
    Send({.kind = FrameHeader::Kind::kEnd, .ack = ack}, text);
  std::ignore = connection_.Disconnect(Duration::zero());
}

Result<std::pair<FrameHeader, ByteView>> Rail::OnReceived(const ibv_wc& completion) {
  status_.bytes_received += completion.byte_len;
  auto frame = frames_->OnReceived(completion.byte_len);
  if (frame && frame->first.credits > 0) liveness_.OnProgress();
  return frame;
}

void Rail::OnSent(const ibv_wc& completion) {
  constexpr auto kPurposes = static_cast<std::uint64_t>(Purpose::kCount);
  const auto purpose = static_cast<Purpose>(completion.wr_id % kPurposes);
  if (purpose == Purpose::kFrame) frames_->OnSent();
  if (purpose == Purpose::kProbe) liveness_.OnProbeAnswered();
  if (purpose != Purpose::kChunks) return;
  const ChunkQueue::Moved moved = chunks_.OnPlaced(completion.wr_id / kPurposes);
  liveness_.OnProgress();
  status_.bytes_sent += moved.written;
  status_.bytes_received += moved.read;
  NotePace();
}

Result<void> Rail::OnCopyDone(Refusal refusal) {
  status_.bytes_copied += PORTCAP_TRY(chunks_.OnCopyDone(refusal));
  NotePace();
  return {};
}

void Rail::NotePace() {
  if (chunks_.pace().measured()) status_.bytes_per_second = chunks_.pace().bytes_per_second();
}

Result<std::optional<RemoteRegion>> Rail::Expose(std::uint64_t id,
                                                 const RegionTable::Entry& region) {
  if (const auto found = exposures_.find(id); found != exposures_.end())
    return found->second.region();
  // Atomics come as controls, so the device need not allow them.
  const Access access = region.access == Access::kAtomic ? Access::kReadWrite : region.access;
  Result<Exposure> exposure = connection_.ExposeScoped(region.memory.whole(), access);
  if (exposure) return exposures_.emplace(id, *std::move(exposure)).first->second.region();
  if (!IsRailFault(connection_, exposure.error())) return exposure.error();
  Fail(exposure.error());
  return std::nullopt;
}

void Rail::Grant(std::uint64_t id) {
  const RegionTable::Entry* region = regions_.Find(id);
  if (region == nullptr) return Add(KeyGrant{id, Refusal::kUnknownRegion});
  const bool can_copy = region->memory.has_bytes();
  if (can_copy && region->is_message() && context_.copies_messages())
    return Add(KeyGrant{id, Refusal::kCopyInstead});
  const Result<std::optional<RemoteRegion>> exposed = Expose(id, *region);
  if (!exposed && can_copy && IsShortOfLockedMemory(exposed.error())) {
    context_.OnShortOfLockedMemory();
    return Add(KeyGrant{id, Refusal::kCopyInstead});
  }
  if (!exposed) return Add(KeyGrant{id, Refusal::kCannotRegister});
  if (!*exposed) return;
  const RemoteRegion& remote = **exposed;
  Add(KeyGrant{.region = id,
               .may_read = region->may_read(),
               .may_write = region->may_write(),
               .key = remote.start().key,
               .address = remote.start().address,
               .size = remote.size()});
}

void Rail::Revoke(std::uint64_t id) {
  if (exposures_.erase(id) > 0) Add(KeyRevoked{id});
}

void Rail::DropIdleRegistrations() {
  std::optional<WorkTracker>& work = ConnectionState::Of(connection_).work;
  if (work) work->registrations().DropLocalExcept(frames_->memory());
}

void Rail::CheckLiveness(TimePoint now) {
  const Liveness::Action action = liveness_.Check(now);
  if (action == Liveness::Action::kProbe) {
    // One that cannot be posted goes unanswered.
    std::ignore = connection_.Post({.opcode = iwarp_ ? Opcode::kRead : Opcode::kWrite,
                                    .remote = {.key = kUnusedKey},
                                    .tag = TagOf(Purpose::kProbe)});
  } else if (action == Liveness::Action::kGiveUp) {
    Fail({.code = ErrorCode::kUnreachable,
          .cause = fmt::format("{} did not answer over {} within {}", peer().ToString(),
                               path().port.Name(), FormatDuration(context_.options.rail_timeout)),
          .remedy = "check that the peer is alive and its link is up, or raise `rail_timeout`"});
  }
}

}  // namespace portcap::messaging
