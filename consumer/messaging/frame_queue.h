#pragma once

#include <cstdint>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/messaging/protocol.h"

namespace portcap::messaging {

// What a rail's request is for. It is the low bits of the request's tag.
enum class Purpose : std::uint8_t { kReceive, kFrame, kInlineFrame, kChunks, kProbe, kCount };

constexpr std::uint64_t TagOf(Purpose purpose, std::uint64_t number = 0) {
  return number * static_cast<std::uint64_t>(Purpose::kCount) + static_cast<std::uint64_t>(purpose);
}

// One rail's frames: their buffers, and the credits by which a frame never finds no receive.
class FrameQueue {
 public:
  // A frame with one message of 64 bytes.
  static constexpr int kWantedInlineData = 96;

  // The side that accepts has no credit until the other has posted its receives, and says so.
  explicit FrameQueue(bool connects)
      : credits_(connects ? kCredits : 0), owed_(connects ? kCredits : 0) {}

  Result<void> Start(Connection& connection);
  const Buffer& memory() const { return memory_; }

  // A frame's header and payload. The payload lasts until the next Send or Repost.
  Result<std::pair<FrameHeader, ByteView>> OnReceived(std::size_t size);
  void OnSent() { --slots_in_use_; }

  // Receives are posted again only when their credits are wanted, or a frame has just gone,
  // so that a reply never waits for that.
  Result<void> RepostIfDue(Connection& connection, bool has_sent);

  // The last credit is kept for returning credits, or both sides could be left with none.
  bool can_send() const { return credits_ > (owed_ > 0 ? 0 : 1) && slots_in_use_ < kSendSlots; }
  bool owes_credits() const { return owed_ >= kCredits / 2; }

  // The end takes no credit: one more receive is posted for it.
  bool can_send_end() const { return peer_receives_ && slots_in_use_ < kSendSlots; }

  // It fills in the credits.
  Result<void> Send(Connection& connection, FrameHeader header, ByteView payload);

 private:
  static constexpr std::size_t kReceiveSlots = kCredits + 1;
  static constexpr std::size_t kSendSlots = kCredits - 1;

  Result<void> PostReceives(Connection& connection, std::uint64_t count);

  const Buffer memory_{(kReceiveSlots + kSendSlots) * kFrameSize};
  int credits_;
  int owed_;
  bool peer_receives_ = credits_ > 0;
  std::uint64_t received_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t next_slot_ = 0;
  std::size_t slots_in_use_ = 0;
};

}  // namespace portcap::messaging
