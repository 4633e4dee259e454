#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "portcap/base/bytes.h"

namespace portcap::fabric::transport {

using Memory = std::span<std::byte>;

inline constexpr unsigned kMaxSges = 32;

// Pieces of a program's memory whose keys have been checked, to be read or written in order.
class MemoryCursor {
 public:
  MemoryCursor() = default;
  explicit MemoryCursor(Memory piece) { Append(piece); }

  void Append(Memory piece) { pieces_.at(count_++) = piece; }

  std::span<const Memory> pieces() const {
    return std::span(pieces_).subspan(next_, count_ - next_);
  }

  // Neither may go beyond the pieces. Whoever sees the last written byte arrive sees all the
  // others, as programs that poll on it expect.
  void Read(Memory out);
  void Write(ByteView bytes);

 private:
  Memory Take(std::size_t most);

  std::array<Memory, kMaxSges> pieces_;
  std::size_t count_ = 0;
  std::size_t next_ = 0;
};

}  // namespace portcap::fabric::transport
