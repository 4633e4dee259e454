#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "portcap/consumer/buffer.h"
#include "portcap/consumer/remote_memory.h"

namespace portcap {

enum class Opcode {
  kSend,
  kWrite,
  kRead,

  // These change an aligned 64-bit number of the peer's, and fill the 8 local bytes with what it
  // was before. The peer's buffer needs Access::kAtomic.
  kFetchAdd,
  kCompareSwap,
};

// One request for Connection::Post. What it points to is needed only during that call, apart from
// the memory of its slices.
struct WorkRequest {
  Opcode opcode = Opcode::kSend;

  // The local memory is one of these three.
  Slice local{};
  std::span<const Slice> slices{};  // Gathered or scattered in order. Up to `max_slices`.
  ByteView inline_data{};           // Copied at once, from any memory. Up to `max_inline_data`.

  RemoteAddress remote{};

  // For a send or a write. It takes one of the peer's receives, whose completion has it in
  // `imm_data`, in network byte order.
  std::optional<std::uint32_t> immediate{};

  std::uint64_t operand = 0;   // What an atomic adds, or swaps in.
  std::uint64_t expected = 0;  // What kCompareSwap has to find.

  std::uint64_t tag = 0;

  // If not, its success gives no completion. It is done once a later request has completed, which
  // for a read or an atomic has to be a read, an atomic or a Flush.
  bool signaled = true;
};

// What one connection's requests may hold: the options, lowered to what the device allows.
struct RequestLimits {
  int max_slices = 1;
  int max_inline_data = 0;
};

}  // namespace portcap
