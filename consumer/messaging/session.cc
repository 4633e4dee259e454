#include "portcap/consumer/session.h"

#include <endian.h>
#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/consumer/messaging/messenger_state.h"

namespace portcap {
namespace {

using namespace messaging;
using Room = Outbox::Room;

// Messages that find no credit share a frame. They wait this long for it to fill.
constexpr Duration kCoalescingTime = std::chrono::microseconds(10);

// One of the program's calls on a session.
class SessionCall {
 public:
  explicit SessionCall(const SessionHandle& handle)
      : messenger(*handle.messenger), entry(*handle.entry), state(entry.state), call_(messenger) {}

  // Room for a message of that size, or for a transfer without one.
  Result<void> AwaitRoom(Room room, std::uint64_t size, const Wait& wait) {
    PORTCAP_TRY(state.CheckTakes(size));
    if (state.Has(room)) return {};
    if (wait.timeout == kForever) {
      state.SetWaitsForRoom(true);
      messenger.Advance(entry);
    }
    const Result<bool> in_time =
        messenger.Await(wait, [&] { return state.Has(room) || !state.CheckTakes(size); });
    state.SetWaitsForRoom(false);
    if (PORTCAP_TRY(in_time)) return state.CheckTakes(size);
    if (wait.timeout <= Duration::zero()) return RefuseForLackOf(room);
    return Error{.code = ErrorCode::kTimedOut,
                 .cause = fmt::format("the peer had no room for a message within {}",
                                      FormatDuration(wait.timeout)),
                 .remedy = "check that the peer's program receives, and wait longer"};
  }

  // For a call that never blocks.
  Result<void> CheckCanStart(Room room, std::uint64_t size) {
    if (!entry.CanStart(room)) PORTCAP_TRY(messenger.Look());
    PORTCAP_TRY(state.CheckTakes(size));
    return entry.CanStart(room) ? Result<void>() : RefuseForLackOf(room);
  }

  Error RefuseForLackOf(Room room) {
    entry.refused = room;
    return Error{
        .code = ErrorCode::kUnavailable,
        .cause = state.Has(room)
                     ? fmt::format("{} sends and transfers have yet to be reported", entry.started)
                     : "the peer has no room for a message yet",
        .remedy = "take the messenger's events, and try again at kWritable"};
  }

  // `start` takes the function to call when it is done.
  template <typename Start>
  Result<void> StartWithTag(std::uint64_t tag, const Start& start) {
    PORTCAP_TRY(start(
        [&done = entry.completed, tag](const Result<void>& result) { done.Push({tag, result}); }));
    ++entry.started;
    return Flush();
  }

  template <typename Start>
  Result<void> StartAndAwait(const Start& start) {
    std::optional<Result<void>> outcome;
    PORTCAP_TRY(start([&outcome](const Result<void>& result) { outcome = result; }));
    messenger.Advance(entry);
    const Result<bool> waited = messenger.Await(kForever, [&] { return outcome.has_value(); });
    if (outcome && !*outcome && state.outcome()) std::ignore = state.ReportOutcome();
    if (outcome) return *outcome;
    state.Abort();  // The memory cannot be left in use.
    messenger.Advance(entry);
    return waited.error();
  }

  // What has been taken is not refused any more, so a failure to poll is left to the next call.
  Result<void> Flush() {
    messenger.Advance(entry);
    if (const std::size_t unsent = state.unsent_bytes(); unsent > 0) {
      std::ignore =
          unsent >= kMaxPayload ? messenger.Look() : messenger.LookUnlessWithin(kCoalescingTime);
    }
    return {};
  }

  MessengerState& messenger;
  SessionEntry& entry;
  SessionState& state;

 private:
  MessengerState::Call call_;
};

Result<Room> RoomForNotice(std::optional<ByteView> notice) {
  if (!notice) return Room();
  if (notice->size() <= kMaxStreamMessage) return Room::ForMessage(notice->size());
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("a notice of {} bytes is longer than {}", notice->size(),
                                    kMaxStreamMessage),
               .remedy = "send it as a message, once the transfer has completed"};
}

}  // namespace

std::array<std::byte, Region::kEncodedSize> Region::Encode() const {
  return std::bit_cast<std::array<std::byte, kEncodedSize>>(std::array{htobe64(id), htobe64(size)});
}

Result<Region> Region::Decode(ByteView bytes) {
  if (bytes.size() < kEncodedSize) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("a region takes {} bytes, and there are {}", kEncodedSize,
                                      bytes.size()),
                 .remedy = "have the peer send all that Encode gives"};
  }
  const auto [id, size] = Load<std::array<std::uint64_t, 2>>(bytes);
  return Region{be64toh(id), be64toh(size)};
}

std::uint64_t Session::id() const { return handle_->entry->state.id(); }

SessionStatus Session::status() const { return SessionCall(*handle_).state.status(); }

Result<void> Session::Send(std::string_view message, const Wait& wait) const {
  return Send(std::as_bytes(std::span(message)), wait);
}

Result<void> Session::Send(ByteView message, const Wait& wait) const {
  SessionCall call(*handle_);
  const std::size_t size = message.size();
  if (size <= kMaxStreamMessage) {
    PORTCAP_TRY(call.AwaitRoom(Room::ForMessage(size), size, wait));
    call.state.Send(message);
    return call.Flush();
  }
  PORTCAP_TRY(call.AwaitRoom(Room::ForOffer(size), size, wait));
  if (wait.timeout == kForever && !wait.stop.stop_possible()) {
    const Buffer borrowed = Buffer::BorrowReadOnly(message, /*peer_may_read=*/true);
    return call.StartAndAwait([&](auto on_done) { return call.state.Offer(borrowed, on_done); });
  }
  // The peer may read it after the wait is over, so only a copy keeps to the wait.
  const auto copy = std::make_shared<const Buffer>(size, Access::kRead);
  std::copy_n(message.data(), size, copy->bytes().data());
  PORTCAP_TRY(call.state.Offer(*copy, [copy](const Result<void>&) {}));
  return call.Flush();
}

Result<void> Session::StartSend(std::uint64_t tag, Slice message) const {
  SessionCall call(*handle_);
  const std::size_t size = message.size();
  std::optional<HeldSlice> held;
  if (size > 0) held = PORTCAP_TRY(HeldSlice::Of(message, IBV_ACCESS_REMOTE_READ));
  const bool offers = held && (size > kMaxStreamMessage || !held->has_bytes());
  PORTCAP_TRY(call.CheckCanStart(offers ? Room::ForOffer(size) : Room::ForMessage(size), size));
  return call.StartWithTag(tag, [&](auto on_done) -> Result<void> {
    if (offers) return call.state.Offer(message, on_done);
    if (!held) call.state.Send({});
    if (held) held->WithBytes([&](ByteView bytes) { call.state.Send(bytes); });
    on_done({});
    return {};
  });
}

Result<std::optional<Message>> Session::Receive(const Wait& wait) const {
  SessionCall call(*handle_);
  SessionState& state = call.state;
  const Inbox& inbox = state.inbox();
  const auto has_news = [&] { return inbox.has_message() || inbox.at_close() || state.outcome(); };
  if (!PORTCAP_TRY(call.messenger.Await(wait, has_news))) {
    return Error{.code = ErrorCode::kTimedOut,
                 .cause = fmt::format("no message came within {}", FormatDuration(wait.timeout)),
                 .remedy = "wait longer"};
  }
  std::optional<Message> message;
  if (inbox.has_message()) {
    message = state.TakeMessage();
  } else if (inbox.at_close()) {
    state.TakeClose();
  } else {
    return state.CheckTakes().error();
  }
  call.messenger.Advance(call.entry);
  return message;
}

Result<Region> Session::Expose(Slice memory, Access access) const {
  SessionCall call(*handle_);
  Result<Region> region = call.state.Expose(memory, access);
  call.messenger.Advance(call.entry);
  return region;
}

void Session::Revoke(Region region) const {
  SessionCall call(*handle_);
  call.state.Revoke(region.id);
  call.messenger.Advance(call.entry);
}

Result<void> Session::Transfer(const std::vector<Operation>& batch,
                               std::optional<ByteView> notice) const {
  SessionCall call(*handle_);
  PORTCAP_TRY(
      call.AwaitRoom(PORTCAP_TRY(RoomForNotice(notice)), notice ? notice->size() : 0, kForever));
  return call.StartAndAwait(
      [&](auto on_done) { return call.state.Transfer(batch, notice, on_done); });
}

Result<void> Session::StartTransfer(std::uint64_t tag, const std::vector<Operation>& batch,
                                    std::optional<ByteView> notice) const {
  SessionCall call(*handle_);
  PORTCAP_TRY(call.CheckCanStart(PORTCAP_TRY(RoomForNotice(notice)), notice ? notice->size() : 0));
  return call.StartWithTag(
      tag, [&](auto on_done) { return call.state.Transfer(batch, notice, on_done); });
}

void Session::Shutdown() const {
  SessionCall call(*handle_);
  call.state.StartClose();
  call.messenger.Advance(call.entry);
}

Result<void> Session::Close(const Wait& wait) const {
  Shutdown();
  SessionCall call(*handle_);
  SessionState& state = call.state;
  // If the session ends too, the program may exit next, so the peer has to have been told.
  const auto is_settled = [&] {
    return state.outcome() ? state.finished()
                           : state.peer_has_received_close() || state.is_peer_blocked();
  };
  PORTCAP_TRY(call.messenger.Await(wait, is_settled));
  if (state.peer_has_received_close()) return {};
  if (state.outcome()) return state.ReportOutcome();
  if (state.is_peer_blocked()) {
    return Error{.code = ErrorCode::kUnconfirmed,
                 .cause =
                     "the peer cannot get to this side's close, since it waits for its own "
                     "messages to be received",
                 .remedy = "call Receive until it gives nothing, and then Close again"};
  }
  return Error{
      .code = ErrorCode::kTimedOut,
      .cause = fmt::format("the close is still under way after {}", FormatDuration(wait.timeout)),
      .remedy = "check that the peer's program receives, and call Close again"};
}

void Session::Abort() const {
  SessionCall call(*handle_);
  call.state.Abort();
  call.messenger.Advance(call.entry);
}

}  // namespace portcap
