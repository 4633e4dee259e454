#include "portcap/consumer/messaging/outbox.h"

#include <fmt/core.h>

namespace portcap::messaging {

void Outbox::Append(RecordHeader::Kind kind, ByteView payload) {
  stream_.Append(RecordHeader{kind, static_cast<std::uint32_t>(payload.size())}.Encode());
  stream_.Append(payload);
}

void Outbox::AppendMessage(ByteView message) {
  Append(RecordHeader::Kind::kMessage, message);
  ++messages_sent_;
}

void Outbox::AppendOffer(Region region) {
  Append(RecordHeader::Kind::kOffer, region.Encode());
  ++messages_sent_;
  offers_.Push({end(), BulkCostOf(region.size)});
  bulk_used_ += BulkCostOf(region.size);
}

void Outbox::AppendClose() {
  Append(RecordHeader::Kind::kClose, {});
  closed_ = true;
}

Outbox::Boundary Outbox::LastBoundaryBy(std::uint64_t offset) const {
  Boundary last{arrived(), messages_arrived_};
  while (last.offset < offset) {
    const RecordHeader record = RecordHeader::Decode(stream_.From(last.offset));
    if (record.record_size() > offset - last.offset) break;
    last.offset += record.record_size();
    if (record.kind != RecordHeader::Kind::kClose) ++last.messages;
  }
  return last;
}

std::uint64_t Outbox::messages_departed() const { return LastBoundaryBy(departed_).messages; }

Result<void> Outbox::OnAck(Ack ack) {
  if (ack.arrived > arrived()) {
    const Boundary boundary = LastBoundaryBy(std::min(ack.arrived, departed_));
    if (boundary.offset != ack.arrived) {
      return Violation(fmt::format("acknowledged offset {}, at which no record that was sent ends",
                                   ack.arrived));
    }
    peer_.arrived = ack.arrived;
    messages_arrived_ = boundary.messages;
    next_ = std::max(next_, ack.arrived);
    stream_.DropTo(ack.arrived);
  }
  peer_.consumed = std::max(peer_.consumed, ack.consumed);
  while (!offers_.empty() && offers_.front().end <= peer_.consumed)
    bulk_used_ -= offers_.Pop().cost;
  return {};
}

}  // namespace portcap::messaging
