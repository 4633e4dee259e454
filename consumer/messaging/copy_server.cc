#include "portcap/consumer/messaging/copy_server.h"

namespace portcap::messaging {

Result<void> CopyServer::OnRequest(const CopyRequest& request) {
  if (rest_ || request.length == 0) return Violation("asked for an empty copy, or for two at once");
  rest_ = request;
  refusal_ = Refusal::kNone;
  return {};
}

// Null once the copy is refused.
const HeldSlice* CopyServer::FindMemory() {
  if (refusal_ != Refusal::kNone || !rest_) return nullptr;
  const RegionTable::Entry* entry = regions_.Find(rest_->region);
  if (entry == nullptr) {
    refusal_ = Refusal::kUnknownRegion;
  } else if (!(rest_->writes ? entry->may_write() : entry->may_read())) {
    refusal_ = Refusal::kNoAccess;
  } else if (rest_->offset > entry->memory.size() ||
             rest_->length > entry->memory.size() - rest_->offset) {
    refusal_ = Refusal::kOutOfBounds;
  } else if (!entry->memory.has_bytes()) {
    refusal_ = Refusal::kCannotRegister;
  } else {
    return &entry->memory;
  }
  return nullptr;
}

Result<void> CopyServer::OnData(ByteView data, Fifo<Control>& controls) {
  if (!rest_ || !rest_->writes || data.size() > rest_->length)
    return Violation("sent data of no write");
  const HeldSlice* memory = FindMemory();
  if (memory != nullptr && !memory->CopyIn(rest_->offset, data)) refusal_ = Refusal::kUnknownRegion;
  MarkDone(data.size(), controls);
  return {};
}

ByteView CopyServer::NextData(std::span<std::byte> room) {
  const HeldSlice* memory = FindMemory();
  if (memory == nullptr || !rest_) return {};
  const std::span<std::byte> data = room.first(std::min<std::uint64_t>(room.size(), rest_->length));
  if (memory->CopyOut(rest_->offset, data)) return data;
  refusal_ = Refusal::kUnknownRegion;
  return {};
}

void CopyServer::MarkDone(std::size_t size, Fifo<Control>& controls) {
  if (!rest_) return;
  rest_->offset += size;
  rest_->length -= size;
  // The data of a write comes whether or not it is refused.
  if (rest_->length > 0 && (rest_->writes || refusal_ == Refusal::kNone)) return;
  controls.Push(CopyDone{refusal_});
  rest_.reset();
}

}  // namespace portcap::messaging
