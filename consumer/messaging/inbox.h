#pragma once

#include <cstdint>
#include <list>
#include <memory>

#include "portcap/consumer/messaging/message_buffers.h"
#include "portcap/consumer/messaging/protocol.h"
#include "portcap/consumer/messaging/stream_buffer.h"
#include "portcap/consumer/session.h"

namespace portcap::messaging {

// The receiving end of a session's stream. Each rail's frames go on from an offset that has
// arrived, so they may repeat each other, but never leave a gap.
class Inbox {
 public:
  // A large message, which has to be read into its buffer.
  struct Offer {
    std::uint64_t offset;  // Of its record.
    Region region;
    std::shared_ptr<const Buffer> buffer;
  };

  explicit Inbox(std::uint64_t max_message_size) : max_message_size_(max_message_size) {}
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;

  Result<void> OnData(std::uint64_t offset, ByteView data);

  // Gives each offer once, and null if there is no new one. OnRead follows for each, in order.
  const Offer* NextOffer() { return unstarted_ != offers_.end() ? &*unstarted_++ : nullptr; }
  void OnRead() { ++unread_; }

  Ack ack() const {
    return {unread_ != offers_.end() ? unread_->offset : parsed_, stream_.begin()};
  }

  bool has_message() const { return stream_.begin() < std::min(ack().arrived, close_offset_); }
  bool next_is_large() const {
    return !offers_.empty() && offers_.front().offset == stream_.begin();
  }
  Message Take();

  // The peer has closed and all its messages are here; and the program has had them all.
  bool close_arrived() const { return ack().arrived > close_offset_; }
  bool at_close() const { return stream_.begin() >= close_offset_; }
  bool close_is_taken() const { return stream_.begin() > close_offset_; }
  void TakeClose() { stream_.DropTo(parsed_); }

  std::uint64_t messages_received() const { return messages_received_; }

  bool can_shrink() const { return stream_.can_shrink() || buffers_ != nullptr; }
  void Shrink();
  void FreeSpareBuffers() { buffers_.reset(); }

 private:
  static constexpr std::uint64_t kOpen = UINT64_MAX;

  Result<void> Check(const RecordHeader& record) const;
  Result<void> CheckSize(std::uint64_t size) const;
  Result<void> AddOffer(Region region);

  const std::uint64_t max_message_size_;
  StreamBuffer stream_;  // From what the program has yet to receive.
  std::uint64_t parsed_ = 0;
  std::uint64_t close_offset_ = kOpen;
  std::uint64_t messages_received_ = 0;

  std::shared_ptr<MessageBuffers> buffers_;  // Made on demand.
  std::list<Offer> offers_;
  std::list<Offer>::iterator unstarted_ = offers_.end();
  std::list<Offer>::iterator unread_ = offers_.end();
  std::uint64_t bulk_used_ = 0;
};

}  // namespace portcap::messaging
