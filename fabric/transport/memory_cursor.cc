#include "portcap/fabric/transport/memory_cursor.h"

#include <algorithm>
#include <atomic>
#include <cstring>

namespace portcap::fabric::transport {

Memory MemoryCursor::Take(std::size_t most) {
  while (pieces_.at(next_).empty()) ++next_;
  Memory& piece = pieces_[next_];
  const Memory taken = piece.first(std::min(most, piece.size()));
  piece = piece.subspan(taken.size());
  return taken;
}

void MemoryCursor::Read(Memory out) {
  while (!out.empty()) {
    const Memory from = Take(out.size());
    std::memcpy(out.data(), from.data(), from.size());
    out = out.subspan(from.size());
  }
}

void MemoryCursor::Write(ByteView bytes) {
  while (!bytes.empty()) {
    const Memory to = Take(bytes.size());
    std::memcpy(to.data(), bytes.data(), to.size() - 1);
    std::atomic_ref(to.back()).store(bytes[to.size() - 1], std::memory_order_release);
    bytes = bytes.subspan(to.size());
  }
}

}  // namespace portcap::fabric::transport
