#pragma once

#include <cstdint>
#include <list>

#include "portcap/consumer/data/fifo.h"
#include "portcap/consumer/messaging/batch.h"

namespace portcap::messaging {

// One rail's reads and writes whose memory cannot be locked at one end or the other. Their data
// goes in frames, one chunk at a time.
class CopyClient {
 public:
  const std::list<Chunk>& chunks() const { return chunks_; }
  void Add(const Chunk& chunk) { chunks_.push_back(chunk); }

  // Asks for the first chunk. False if it has done so already, or there is none.
  bool Start(Fifo<Control>& controls);
  bool started() const { return started_; }

  // What a write has yet to send, as far as there is room. It fails if the buffer has gone.
  bool has_data() const { return started_ && writes() && done_ < chunks_.front().length; }
  Result<ByteView> NextData(std::span<std::byte> room) const;
  void MarkSent(std::size_t size) { done_ += size; }

  Result<void> OnData(ByteView data);

  // Gives the chunk, for the caller to end.
  Result<Chunk> OnDone(Refusal refusal);

 private:
  bool writes() const { return chunks_.front().operation().opcode == Opcode::kWrite; }

  std::list<Chunk> chunks_;
  bool started_ = false;
  std::uint64_t done_ = 0;
};

}  // namespace portcap::messaging
