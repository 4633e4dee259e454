#pragma once

#include <endian.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// What `portcap ping` says over a connection. Numbers are big endian. It uses no private data, so
// any rdma_cm program can at least connect.
//
//   client                            server
//   SEND Hello                  ->
//                               <-    SEND Welcome
//   then, for each round:
//   WRITE the round's pattern   ->
//   SEND the round's pattern    ->    checks both, and fills its readable buffer
//                               <-    SEND Verdict
//   READ the round's pattern    ->
namespace portcap::ping {

using Magic = std::array<char, 8>;
inline constexpr Magic kMagic{'p', 'c', 'p', 'i', 'n', 'g', '0', '1'};
inline constexpr std::uint32_t kMaxPayloadSize = 16 << 20;

struct Hello {
  Magic magic = kMagic;
  std::uint32_t payload_size = 0;
  std::uint32_t rounds = 0;  // A disconnect looks the same after the last one as after a crash.
};

struct Welcome {
  Magic magic = kMagic;
  std::uint64_t writable_address = 0;
  std::uint64_t readable_address = 0;
  std::uint32_t writable_key = 0;
  std::uint32_t readable_key = 0;
};

struct Verdict {
  std::uint32_t round = 0;
  std::uint16_t write_intact = 0;
  std::uint16_t send_intact = 0;
};

enum class Operation { kWrite, kSend, kRead };

// Differs with the offset, the round and the operation, so misplaced or stale bytes show.
constexpr std::byte PatternAt(std::size_t offset, std::uint32_t round, Operation operation) {
  const auto position = static_cast<std::uint32_t>(offset) * 0x9e3779b1U >> 24;
  return static_cast<std::byte>(position + round * 3 + static_cast<std::uint32_t>(operation) + 1);
}

inline void Fill(std::span<std::byte> payload, std::uint32_t round, Operation operation) {
  for (std::size_t i = 0; i < payload.size(); ++i) payload[i] = PatternAt(i, round, operation);
}

inline bool IsIntact(std::span<const std::byte> payload, std::uint32_t round, Operation operation) {
  for (std::size_t i = 0; i < payload.size(); ++i) {
    if (payload[i] != PatternAt(i, round, operation)) return false;
  }
  return true;
}

}  // namespace portcap::ping
