#include "portcap/consumer/messaging/chunk_queue.h"

#include <array>
#include <cerrno>

#include "portcap/consumer/data/locked_memory.h"
#include "portcap/consumer/messaging/frame_queue.h"

namespace portcap::messaging {
namespace {

constexpr std::size_t kMaxChunksAtOnce = 8;
constexpr std::uint64_t kBytesAtOnce = 64 << 10;  // No further chunk joins that many.

Refusal RefusalOf(const KeyGrant& grant, const Operation& operation) {
  if (!(operation.opcode == Opcode::kRead ? grant.may_read : grant.may_write))
    return Refusal::kNoAccess;
  const bool within =
      operation.offset <= grant.size && operation.local.size() <= grant.size - operation.offset;
  return within ? Refusal::kNone : Refusal::kOutOfBounds;
}

}  // namespace

bool HasEnded(Connection& connection) { return !connection.Post(std::span<const WorkRequest>()); }

bool IsRailFault(Connection& connection, const Error& error) {
  return HasEnded(connection) || error.os_error == EIO || error.os_error == ENODEV ||
         error.os_error == ENXIO;
}

const KeyGrant* ChunkQueue::KeyFor(const Chunk& chunk, Fifo<Control>& controls) {
  const std::uint64_t region = chunk.operation().region.id;
  const auto [key, is_new] = keys_.try_emplace(region);
  if (is_new) controls.Push(KeyRequest{region});
  return key->second ? &*key->second : nullptr;
}

void ChunkQueue::Add(Chunk chunk, Fifo<Control>& controls) {
  // Only a peer that never revokes what it has granted can make this many.
  if (keys_.size() > 2 * kMaxRegions) {
    std::erase_if(keys_, [](const auto& key) { return key.second.has_value(); });
  }
  backlog_ += chunk.length;
  chunk.copied_by_choice = chunk.batch->reads_message && context_.copies_messages();
  if (chunk.copied_by_choice) return copies_.Add(chunk);
  KeyFor(chunk, controls);
  waiting_.push_back(chunk);
}

Result<void> ChunkQueue::OnGrant(const KeyGrant& grant) {
  const auto key = keys_.find(grant.region);
  if (key == keys_.end() || key->second) return Violation("granted a key that was not asked for");
  key->second = grant;
  if (grant.refusal == Refusal::kNone) return {};
  keys_.erase(key);
  waiting_.remove_if([&](const Chunk& chunk) {
    if (chunk.operation().region.id != grant.region) return false;
    if (grant.refusal == Refusal::kCopyInstead && chunk.local().has_bytes()) {
      copies_.Add(chunk);
    } else {
      backlog_ -= chunk.length;
      chunk.Fail(Explain(grant.refusal, chunk.operation()));
    }
    return true;
  });
  return {};
}

void ChunkQueue::OnRevoked(std::uint64_t region) {
  const auto key = keys_.find(region);
  if (key != keys_.end() && key->second) keys_.erase(key);
}

void ChunkQueue::FailFirst(const Error& error) {
  backlog_ -= waiting_.front().length;
  waiting_.front().Fail(error);
  waiting_.pop_front();
}

Result<void> ChunkQueue::Post(Connection& connection, Fifo<Control>& controls) {
  while (!waiting_.empty() && requests_ + kMaxChunksAtOnce < kMaxRequests) {
    if (!PORTCAP_TRY(PostFirst(connection, controls))) break;
  }
  const bool was_busy = is_busy();
  if (copies_.Start(controls) && !was_busy) busy_since_ = context_.clock().Now();
  return {};
}

// Posts the first chunk, with those of its batch that can follow. False if it has to wait.
Result<bool> ChunkQueue::PostFirst(Connection& connection, Fifo<Control>& controls) {
  Batch& batch = *waiting_.front().batch;
  std::array<WorkRequest, kMaxChunksAtOnce + 1> requests;
  Doorbell doorbell{next_number_};
  std::uint64_t bytes = 0;
  bool writes = false;
  auto next = waiting_.begin();
  for (; next != waiting_.end() && next->batch == &batch && !batch.failure; ++next) {
    if (doorbell.chunks == kMaxChunksAtOnce || bytes >= kBytesAtOnce) break;
    const Operation& operation = next->operation();
    const KeyGrant* grant = KeyFor(*next, controls);
    if (grant == nullptr) break;
    if (const Refusal refusal = RefusalOf(*grant, operation); refusal != Refusal::kNone) {
      batch.Fail(Explain(refusal, operation));
    }
    requests.at(doorbell.chunks++) = {
        .opcode = operation.opcode,
        .local = next->local().Part(next->offset, next->length),
        .remote = {grant->address + operation.offset + next->offset, grant->key},
        .signaled = false};
    bytes += next->length;
    writes = writes || operation.opcode == Opcode::kWrite;
  }
  if (batch.failure) {
    FailFirst(*batch.failure);
    return true;
  }
  if (doorbell.chunks == 0) return false;

  // On iWARP only the answer to a READ shows that what came before it has been placed.
  doorbell.requests = doorbell.chunks;
  if (iwarp_ && requests.at(doorbell.requests - 1).opcode == Opcode::kWrite) {
    requests.at(doorbell.requests++).opcode = Opcode::kRead;
  }
  WorkRequest& last = requests.at(doorbell.requests - 1);
  last.signaled = true;
  last.tag = TagOf(Purpose::kChunks, doorbell.number);
  if (const Result<void> posted = connection.Post(std::span(requests).first(doorbell.requests));
      !posted) {
    if (IsRailFault(connection, posted.error())) return posted.error();
    if (posted.error().code == ErrorCode::kUnavailable) return false;
    if (IsShortOfLockedMemory(posted.error()) && waiting_.front().local().has_bytes()) {
      context_.OnShortOfLockedMemory();
      copies_.Add(waiting_.front());
      waiting_.pop_front();
    } else {
      FailFirst(posted.error());
    }
    return true;
  }
  batch.may_have_changed_peer = batch.may_have_changed_peer || writes;
  if (!is_busy()) busy_since_ = context_.clock().Now();
  in_flight_.splice(in_flight_.end(), waiting_, waiting_.begin(), next);
  doorbells_.Push(doorbell);
  requests_ += doorbell.requests;
  ++next_number_;
  return true;
}

ChunkQueue::Moved ChunkQueue::OnPlaced(std::uint64_t number) {
  Moved moved;
  // Otherwise an earlier one has failed, and the rail is about to.
  if (doorbells_.empty() || doorbells_.front().number != number) return moved;
  const Doorbell doorbell = doorbells_.Pop();
  requests_ -= doorbell.requests;
  for (std::size_t i = 0; i < doorbell.chunks; ++i, in_flight_.pop_front()) {
    const Chunk& chunk = in_flight_.front();
    (chunk.operation().opcode == Opcode::kRead ? moved.read : moved.written) += chunk.length;
    chunk.Finish();
  }
  OnMoved(moved.read + moved.written);
  return moved;
}

Result<std::uint64_t> ChunkQueue::OnCopyDone(Refusal refusal) {
  Chunk chunk = PORTCAP_TRY(copies_.OnDone(refusal));
  // A dma-buf cannot be copied, but may well be read.
  if (refusal == Refusal::kCannotRegister && std::exchange(chunk.copied_by_choice, false)) {
    waiting_.push_back(chunk);
    return 0;
  }
  if (refusal != Refusal::kNone) chunk.batch->Fail(Explain(refusal, chunk.operation()));
  chunk.Finish();
  OnMoved(chunk.length);
  return chunk.length;
}

void ChunkQueue::OnMoved(std::uint64_t bytes) {
  backlog_ -= bytes;
  const TimePoint now = context_.clock().Now();
  pace_.Add(bytes, now - std::exchange(busy_since_, now));
}

ChunkQueue::Remains ChunkQueue::remains() const {
  Remains remains;
  const auto add = [&](const Chunk& chunk, bool in_flight) {
    const bool may_land = in_flight && chunk.operation().opcode == Opcode::kWrite;
    (may_land ? remains.writes_in_flight : remains.others).push_back(chunk);
    if (in_flight) remains.bytes_in_flight += chunk.length;
  };
  for (const Chunk& chunk : in_flight_) add(chunk, true);
  for (const Chunk& chunk : copies_.chunks())
    add(chunk, copies_.started() && &chunk == &copies_.chunks().front());
  for (const Chunk& chunk : waiting_) add(chunk, false);
  return remains;
}

}  // namespace portcap::messaging
