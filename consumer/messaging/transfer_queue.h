#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <vector>

#include "portcap/consumer/messaging/batch.h"
#include "portcap/consumer/messaging/rail.h"

namespace portcap::messaging {

// A session's transfers. It cuts them into chunks, shares those out among the rails by their pace,
// and shares out again what was on a rail that failed. Batches complete in the order of their
// start.
class TransferQueue {
 public:
  using OnDone = std::function<void(const Result<void>&)>;

  // Refuses a batch that is wrong on the face of it. Otherwise `on_done` is called exactly once.
  Result<void> Add(std::span<const Operation> operations, OnDone on_done,
                   bool reads_message = false);
  bool empty() const { return batches_.empty(); }

  // Gives the rails work, has them post it, and completes the batches that are done.
  void Advance(const Rails& rails);

  // The rail has been destroyed. Its writes wait until the peer has destroyed its end too.
  void OnRailLost(std::uint32_t rail, ChunkQueue::Remains remains);
  void OnFenced(std::uint32_t rail);

  // Any rail may have lost a control, so each is given those that await an answer.
  void RepeatControls(const Rails& rails);

  Result<void> OnAtomicAnswer(const AtomicAnswer& answer);

  // No rail has a chunk any more. Each batch that is not done fails. Gives how many are in doubt.
  std::size_t FailAll(const Error& cause);

 private:
  void Requeue(const std::vector<Chunk>& chunks);
  void ShareOut(const Rails& rails);
  void SendAtomic(const Rails& rails);
  void CompleteFirst();

  std::list<Batch> batches_;
  std::list<Chunk> waiting_;
  std::uint64_t waiting_bytes_ = 0;
  std::map<std::uint32_t, std::vector<Chunk>> unfenced_;  // By rail.

  // One is out at a time, so the peer need keep only one answer to repeat.
  std::list<Chunk> atomics_;
  std::uint64_t atomics_answered_ = 0;
  bool atomic_is_out_ = false;
  bool atomic_is_due_ = false;
};

}  // namespace portcap::messaging
