#include "portcap/consumer/messaging/inbox.h"

#include <fmt/core.h>

#include <cstring>

namespace portcap::messaging {

Result<void> Inbox::OnData(std::uint64_t offset, ByteView data) {
  if (offset > stream_.end()) {
    return Violation(fmt::format("sent offset {} of the stream before {}", offset, stream_.end()));
  }
  if (data.size() <= stream_.end() - offset) return {};
  data = data.subspan(stream_.end() - offset);
  // A close needs no room.
  if (stream_.end() - stream_.begin() + data.size() > kStreamWindow + RecordHeader::kSize) {
    return Violation("sent more than the window allows");
  }
  stream_.Append(data);

  for (ByteView rest = stream_.From(parsed_); !rest.empty(); rest = stream_.From(parsed_)) {
    if (close_offset_ != kOpen) return Violation("sent more after it had closed");
    if (rest.size() < RecordHeader::kSize) break;
    const RecordHeader record = RecordHeader::Decode(rest);
    PORTCAP_TRY(Check(record));
    if (rest.size() < record.record_size()) break;
    if (record.kind == RecordHeader::Kind::kOffer) {
      PORTCAP_TRY(AddOffer(*Region::Decode(rest.subspan(RecordHeader::kSize))));
    }
    if (record.kind == RecordHeader::Kind::kClose) close_offset_ = parsed_;
    parsed_ += record.record_size();
  }
  return {};
}

Result<void> Inbox::Check(const RecordHeader& record) const {
  using enum RecordHeader::Kind;
  if (record.kind == kMessage && record.length <= kMaxStreamMessage)
    return CheckSize(record.length);
  if (record.kind == kOffer && record.length == Region::kEncodedSize) return {};
  if (record.kind == kClose && record.length == 0) return {};
  return Violation(fmt::format("sent a record of kind {} and length {}",
                               static_cast<int>(record.kind), record.length));
}

Result<void> Inbox::CheckSize(std::uint64_t size) const {
  if (size <= max_message_size_) return {};
  return Violation(
      fmt::format("sent a message of {} bytes, of at most {}", size, max_message_size_));
}

Result<void> Inbox::AddOffer(Region region) {
  PORTCAP_TRY(CheckSize(region.size));
  if (region.size == 0) return Violation("offered an empty message");
  if (bulk_used_ + BulkCostOf(region.size) > kBulkWindow) {
    return Violation("offered more than the window allows");
  }
  if (!buffers_) buffers_ = std::make_shared<MessageBuffers>();
  const auto offer =
      offers_.insert(offers_.end(), {parsed_, region, PORTCAP_TRY(buffers_->Take(region.size))});
  bulk_used_ += BulkCostOf(region.size);
  if (unstarted_ == offers_.end()) unstarted_ = offer;
  if (unread_ == offers_.end()) unread_ = offer;
  return {};
}

Message Inbox::Take() {
  const ByteView bytes = stream_.From(stream_.begin());
  const RecordHeader record = RecordHeader::Decode(bytes);
  Message message;
  if (next_is_large()) {
    const Offer& offer = offers_.front();
    message = {{offer.buffer, offer.buffer->bytes().data()}, offer.region.size};
    bulk_used_ -= BulkCostOf(offer.region.size);
    offers_.pop_front();
  } else if (record.length > 0) {
    auto copy = std::make_shared_for_overwrite<std::byte[]>(record.length);
    std::byte* start = copy.get();
    std::memcpy(start, &bytes[RecordHeader::kSize], record.length);
    message = {{std::move(copy), start}, record.length};
  }
  stream_.DropTo(stream_.begin() + record.record_size());
  ++messages_received_;
  return message;
}

void Inbox::Shrink() {
  stream_.Shrink();
  if (buffers_ && !buffers_->WasUsed()) buffers_.reset();
}

}  // namespace portcap::messaging
