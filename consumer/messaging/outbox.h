#pragma once

#include <cstdint>

#include "portcap/consumer/data/fifo.h"
#include "portcap/consumer/messaging/protocol.h"
#include "portcap/consumer/messaging/stream_buffer.h"
#include "portcap/consumer/session.h"

namespace portcap::messaging {

// The sending end of a session's stream. It keeps each record until that has arrived. It takes only
// what the peer has room for, so all of it can be delivered whatever the peer's program does.
class Outbox {
 public:
  // The part of each window that a message takes.
  struct Room {
    static Room ForMessage(std::size_t size) { return {RecordHeader::kSize + size, 0}; }
    static Room ForOffer(std::uint64_t size) {
      return {RecordHeader::kSize + Region::kEncodedSize, BulkCostOf(size)};
    }

    std::uint64_t stream = 0;
    std::uint64_t bulk = 0;
  };

  bool Has(Room room) const {
    return stream_.end() - peer_.consumed + reserved_ + room.stream <= kStreamWindow &&
           bulk_used_ + room.bulk <= kBulkWindow;
  }

  // For a notice, which is appended later.
  void Reserve(Room room) { reserved_ += room.stream; }
  void Release(Room room) { reserved_ -= room.stream; }

  // The first two need room. Nothing follows the third.
  void AppendMessage(ByteView message);
  void AppendOffer(Region region);
  void AppendClose();
  bool closed() const { return closed_; }

  std::uint64_t end() const { return stream_.end(); }
  std::uint64_t arrived() const { return peer_.arrived; }
  std::uint64_t departed() const { return departed_; }
  std::uint64_t consumed() const { return peer_.consumed; }
  bool all_arrived() const { return arrived() == end(); }

  // What is to be put in frames, from next_offset() on.
  std::uint64_t next_offset() const { return next_; }
  ByteView unsent() const { return stream_.From(next_); }
  void MarkSent(std::size_t size) {
    next_ += size;
    departed_ = std::max(departed_, next_);
  }

  // For another rail: all that has not arrived is sent again.
  void Rewind() { next_ = arrived(); }

  // An old one, from a slower rail, is ignored.
  Result<void> OnAck(Ack ack);

  std::uint64_t messages_sent() const { return messages_sent_; }
  std::uint64_t messages_departed() const;
  std::uint64_t messages_arrived() const { return messages_arrived_; }

  bool can_shrink() const { return stream_.can_shrink(); }
  void Shrink() { stream_.Shrink(); }

 private:
  struct Offer {
    std::uint64_t end = 0;  // Of its record.
    std::uint64_t cost = 0;
  };

  struct Boundary {
    std::uint64_t offset;
    std::uint64_t messages;  // Before it.
  };

  void Append(RecordHeader::Kind kind, ByteView payload);
  Boundary LastBoundaryBy(std::uint64_t offset) const;

  StreamBuffer stream_;
  Ack peer_;
  std::uint64_t next_ = 0;
  std::uint64_t departed_ = 0;
  std::uint64_t reserved_ = 0;
  Fifo<Offer> offers_;  // Until they are consumed.
  std::uint64_t bulk_used_ = 0;
  std::uint64_t messages_sent_ = 0;
  std::uint64_t messages_arrived_ = 0;
  bool closed_ = false;
};

}  // namespace portcap::messaging
