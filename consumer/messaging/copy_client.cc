#include "portcap/consumer/messaging/copy_client.h"

namespace portcap::messaging {

bool CopyClient::Start(Fifo<Control>& controls) {
  if (started_ || chunks_.empty()) return false;
  const Chunk& chunk = chunks_.front();
  const Operation& operation = chunk.operation();
  controls.Push(
      CopyRequest{writes(), operation.region.id, operation.offset + chunk.offset, chunk.length});
  if (writes()) chunk.batch->may_have_changed_peer = true;
  done_ = 0;
  return started_ = true;
}

Result<ByteView> CopyClient::NextData(std::span<std::byte> room) const {
  const Chunk& chunk = chunks_.front();
  const std::span<std::byte> data =
      room.first(std::min<std::uint64_t>(room.size(), chunk.length - done_));
  if (chunk.local().CopyOut(chunk.offset + done_, data)) return data;
  chunk.batch->Fail(BufferHasGone());
  return BufferHasGone();
}

Result<void> CopyClient::OnData(ByteView data) {
  if (!started_ || writes() || data.size() > chunks_.front().length - done_) {
    return Violation("sent data that was not asked for");
  }
  const Chunk& chunk = chunks_.front();
  if (!chunk.local().CopyIn(chunk.offset + done_, data)) chunk.batch->Fail(BufferHasGone());
  done_ += data.size();
  return {};
}

Result<Chunk> CopyClient::OnDone(Refusal refusal) {
  // Only a read can be refused before all its data has gone.
  if (!started_ || (done_ < chunks_.front().length && (writes() || refusal == Refusal::kNone))) {
    return Violation("ended a copy that was not complete");
  }
  const Chunk chunk = chunks_.front();
  chunks_.pop_front();
  started_ = false;
  return chunk;
}

}  // namespace portcap::messaging
