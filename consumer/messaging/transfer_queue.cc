#include "portcap/consumer/messaging/transfer_queue.h"

#include <fmt/core.h>

#include <algorithm>

namespace portcap::messaging {
namespace {

using namespace std::chrono_literals;

// A rail is given this much time's work: enough to stay busy while the program is elsewhere, and
// little to send again or for a probe to wait behind.
constexpr Duration kBacklogTime = 10ms;
constexpr std::uint64_t kMinBacklog = 128 << 10;
constexpr std::size_t kMaxChunksOnRail = 256;

constexpr std::uint64_t kMinChunk = 2 * Pace::kMinSample;
constexpr std::uint64_t kMaxChunk = 1 << 20;
constexpr std::uint64_t kChunkAlignment = 4096;

Error BadOperation(std::size_t index, const Error& error) {
  return {ErrorCode::kInvalidArgument,
          fmt::format("operation {} of the batch: {}", index, error.cause), error.remedy};
}

Result<HeldSlice> CheckOperation(const Operation& operation) {
  const auto refuse = [](std::string cause, std::string remedy) {
    return Error{ErrorCode::kInvalidArgument, std::move(cause), std::move(remedy)};
  };
  if (operation.opcode == Opcode::kSend) return refuse("it is a send", "use Session::Send");
  PORTCAP_TRY(
      RemoteRegion({}, operation.region.size).slice(operation.offset, operation.local.size()));
  HeldSlice local = PORTCAP_TRY(HeldSlice::Of(
      operation.local, operation.opcode == Opcode::kWrite ? 0 : IBV_ACCESS_LOCAL_WRITE));
  if (operation.opcode > Opcode::kRead &&
      (local.size() != sizeof(std::uint64_t) || !local.has_bytes())) {
    return refuse(fmt::format("an atomic has {} bytes for its result", local.size()),
                  "give 8 bytes of ordinary memory");
  }
  return local;
}

std::uint64_t BacklogOf(const Rails& rails) {
  std::uint64_t bytes = 0;
  for (const auto& rail : rails) bytes += rail->chunks().backlog();
  return bytes;
}

// How long it would take over what it has, and one chunk more.
double BusyFor(const std::unique_ptr<Rail>& rail) {
  const ChunkQueue& chunks = rail->chunks();
  return static_cast<double>(chunks.backlog() + kMinChunk) / chunks.pace().bytes_per_second();
}

}  // namespace

Result<void> TransferQueue::Add(std::span<const Operation> operations, OnDone on_done,
                                bool reads_message) {
  Batch made{.reads_message = reads_message, .on_done = std::move(on_done)};
  made.steps.reserve(operations.size());
  for (std::size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    const bool moves = operation.opcode == Opcode::kWrite || operation.opcode == Opcode::kRead;
    if (moves && operation.local.size() == 0) continue;
    Result<HeldSlice> local = CheckOperation(operation);
    if (!local) return BadOperation(i, local.error());
    made.steps.push_back({operation, *std::move(local)});
  }
  Batch& batch = batches_.emplace_back(std::move(made));
  batch.chunks_left = batch.steps.size();
  for (std::size_t step = 0; step < batch.steps.size(); ++step) {
    const Chunk whole{&batch, step, 0, batch.steps[step].local.size()};
    const bool atomic = whole.operation().opcode > Opcode::kRead;
    (atomic ? atomics_ : waiting_).push_back(whole);
    if (!atomic) waiting_bytes_ += whole.length;
  }
  return {};
}

void TransferQueue::Advance(const Rails& rails) {
  while (!rails.empty()) {
    ShareOut(rails);
    const std::uint64_t shared_out = BacklogOf(rails);
    for (const auto& rail : rails) rail->PostChunks();
    // Chunks that fail there make room for more.
    if (waiting_.empty() || BacklogOf(rails) == shared_out) break;
  }
  SendAtomic(rails);
  while (!batches_.empty() && batches_.front().chunks_left == 0) CompleteFirst();
}

void TransferQueue::CompleteFirst() {
  const Batch batch = std::move(batches_.front());
  batches_.pop_front();
  batch.on_done(batch.failure ? Result<void>(*batch.failure) : Result<void>());
}

// Each rail gets as much as lets them all finish together.
void TransferQueue::ShareOut(const Rails& rails) {
  if (waiting_.empty()) return;
  double pace = 0;
  for (const auto& rail : rails) pace += rail->chunks().pace().bytes_per_second();
  const double seconds_for_all = static_cast<double>(waiting_bytes_ + BacklogOf(rails)) / pace;

  while (!waiting_.empty()) {
    Rail& rail = **std::ranges::min_element(rails, {}, BusyFor);
    const ChunkQueue& chunks = rail.chunks();
    const std::uint64_t budget = std::max(chunks.pace().BytesIn(kBacklogTime), kMinBacklog);
    if (chunks.backlog() >= budget || chunks.size() >= kMaxChunksOnRail) return;

    const double share =
        seconds_for_all * chunks.pace().bytes_per_second() - static_cast<double>(chunks.backlog());
    const auto most = static_cast<double>(std::min(budget / 4, kMaxChunk));
    const std::uint64_t size =
        static_cast<std::uint64_t>(std::clamp<double>(share, kMinChunk, most)) / kChunkAlignment *
        kChunkAlignment;
    Chunk& rest = waiting_.front();
    Chunk chunk = rest;
    if (!rest.batch->failure && rest.length >= size + kMinChunk / 2) {
      chunk.length = size;
      rest.offset += size;
      rest.length -= size;
      ++rest.batch->chunks_left;
    } else {
      waiting_.pop_front();
    }
    waiting_bytes_ -= chunk.length;
    if (chunk.batch->failure) {
      chunk.Finish();
    } else {
      rail.Add(chunk);
    }
  }
}

void TransferQueue::SendAtomic(const Rails& rails) {
  while (!atomic_is_out_ && !atomics_.empty() && atomics_.front().batch->failure) {
    atomics_.front().Finish();
    atomics_.pop_front();
  }
  if (atomics_.empty() || rails.empty() || (atomic_is_out_ && !atomic_is_due_)) return;
  const Operation& operation = atomics_.front().operation();
  (*std::ranges::min_element(rails, {}, BusyFor))
      ->Add(AtomicRequest{.sequence = atomics_answered_ + 1,
                          .swaps = operation.opcode == Opcode::kCompareSwap,
                          .region = operation.region.id,
                          .offset = operation.offset,
                          .operand = operation.operand,
                          .expected = operation.expected});
  atomics_.front().batch->may_have_changed_peer = true;
  atomic_is_out_ = true;
  atomic_is_due_ = false;
}

Result<void> TransferQueue::OnAtomicAnswer(const AtomicAnswer& answer) {
  if (answer.sequence <= atomics_answered_) return {};
  if (!atomic_is_out_ || answer.sequence != atomics_answered_ + 1) {
    return Violation("answered an atomic that it was never sent");
  }
  const Chunk chunk = atomics_.front();
  atomics_.pop_front();
  ++atomics_answered_;
  atomic_is_out_ = false;
  if (answer.refusal != Refusal::kNone) {
    chunk.Fail(Explain(answer.refusal, chunk.operation()));
    return {};
  }
  if (!chunk.local().CopyIn(0, BytesOf(answer.before))) chunk.batch->Fail(BufferHasGone());
  chunk.Finish();
  return {};
}

void TransferQueue::Requeue(const std::vector<Chunk>& chunks) {
  waiting_.insert(waiting_.begin(), chunks.begin(), chunks.end());
  for (const Chunk& chunk : chunks) waiting_bytes_ += chunk.length;
}

void TransferQueue::OnRailLost(std::uint32_t rail, ChunkQueue::Remains remains) {
  Requeue(remains.others);
  if (remains.writes_in_flight.empty()) return;
  std::vector<Chunk>& unfenced = unfenced_[rail];
  unfenced.insert(unfenced.end(), remains.writes_in_flight.begin(), remains.writes_in_flight.end());
}

void TransferQueue::OnFenced(std::uint32_t rail) {
  if (const auto fenced = unfenced_.extract(rail)) Requeue(fenced.mapped());
}

void TransferQueue::RepeatControls(const Rails& rails) {
  atomic_is_due_ = true;
  for (const auto& rail : rails) {
    for (const auto& [lost, writes] : unfenced_) rail->Add(Fence{lost});
  }
}

std::size_t TransferQueue::FailAll(const Error& cause) {
  waiting_.clear();
  unfenced_.clear();
  atomics_.clear();
  std::size_t in_doubt = 0;
  while (!batches_.empty()) {
    Batch& batch = batches_.front();
    if (batch.chunks_left > 0 && batch.may_have_changed_peer) {
      batch.failure = {ErrorCode::kUnconfirmed,
                       "the transfer may or may not have been carried out: " + cause.cause,
                       cause.remedy};
      ++in_doubt;
    } else if (batch.chunks_left > 0) {
      batch.Fail(cause);
    }
    CompleteFirst();
  }
  return in_doubt;
}

}  // namespace portcap::messaging
