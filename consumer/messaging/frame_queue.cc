#include "portcap/consumer/messaging/frame_queue.h"

#include <algorithm>
#include <array>

#include "portcap/consumer/data/connection_state.h"
#include "portcap/consumer/data/locked_memory.h"

namespace portcap::messaging {

Result<void> FrameQueue::Start(Connection& connection) {
  const Environment& environment = ConnectionState::Of(connection).environment;
  PORTCAP_TRY(MakeLocked(environment, [&] { return connection.Register(memory_); }));
  return PostReceives(connection, kReceiveSlots);
}

Result<void> FrameQueue::PostReceives(Connection& connection, std::uint64_t count) {
  for (; count > 0; --count, ++posted_) {
    PORTCAP_TRY(connection.PostReceive(
        memory_.slice(posted_ % kReceiveSlots * kFrameSize, kFrameSize), TagOf(Purpose::kReceive)));
  }
  return {};
}

Result<std::pair<FrameHeader, ByteView>> FrameQueue::OnReceived(std::size_t size) {
  const ByteView frame =
      memory_.bytes().subspan(received_++ % kReceiveSlots * kFrameSize, std::min(size, kFrameSize));
  const FrameHeader header = PORTCAP_TRY(FrameHeader::Decode(frame));
  credits_ += header.credits;
  if (credits_ > kCredits) return Violation("returned credits that it was never sent");
  peer_receives_ = true;
  return std::pair(header, frame.subspan(FrameHeader::kSize));
}

Result<void> FrameQueue::RepostIfDue(Connection& connection, bool has_sent) {
  const std::uint64_t used = received_ + kReceiveSlots - posted_;
  if (used == 0 || (!has_sent && owed_ + static_cast<int>(used) < kCredits / 2 && credits_ > 1))
    return {};
  PORTCAP_TRY(PostReceives(connection, used));
  owed_ = std::min(owed_ + static_cast<int>(used), kCredits);
  return {};
}

Result<void> FrameQueue::Send(Connection& connection, FrameHeader header, ByteView payload) {
  header.credits = static_cast<std::uint16_t>(owed_);
  const std::size_t size = FrameHeader::kSize + payload.size();
  const std::size_t offset = (kReceiveSlots + next_slot_ % kSendSlots) * kFrameSize;
  const std::span<std::byte> frame = memory_.bytes().subspan(offset, size);
  header.EncodeTo(frame.first<FrameHeader::kSize>());
  std::copy_n(payload.data(), payload.size(), frame.subspan(FrameHeader::kSize).data());
  if (std::cmp_less_equal(size, connection.limits().max_inline_data)) {
    PORTCAP_TRY(connection.Post(
        {.inline_data = frame, .tag = TagOf(Purpose::kInlineFrame), .signaled = false}));
  } else {
    PORTCAP_TRY(connection.PostSend(memory_.slice(offset, size), TagOf(Purpose::kFrame)));
    ++next_slot_;
    ++slots_in_use_;
  }
  --credits_;
  owed_ = 0;
  return {};
}

}  // namespace portcap::messaging
