#pragma once

#include <memory>

#include "portcap/consumer/data/registration_cache.h"

namespace portcap {

// A slice that is used some time after the call that gave it. If its Buffer goes meanwhile, each
// use fails, where a Slice would dangle.
class HeldSlice {
 public:
  // Fails unless the slice is within a buffer that allows those ibv_access_flags.
  static Result<HeldSlice> Of(Slice slice, int flags) {
    PORTCAP_TRY(RegistrationCache::RangeOf(slice, flags));
    return HeldSlice(slice);
  }

  std::size_t size() const { return slice_.length_; }
  Slice whole() const { return slice_; }
  Slice Part(std::size_t offset, std::size_t length) const {
    return {slice_.buffer_, slice_.offset_ + offset, length};
  }

  // Whether the CPU can reach it, which it cannot a dma-buf.
  bool has_bytes() const { return !buffer_->memory().bytes.empty(); }

  // Only if it has. False, without a call, if the Buffer has gone.
  template <typename Use>
  bool WithBytes(const Use& use) const {
    return buffer_->WhileAlive(
        [&] { use(buffer_->memory().bytes.subspan(slice_.offset_, slice_.length_)); });
  }

  // The same for a part of it.
  bool CopyIn(std::size_t offset, ByteView from) const {
    return WithBytes([&](std::span<std::byte> all) {
      std::copy_n(from.data(), from.size(), all.subspan(offset, from.size()).data());
    });
  }
  bool CopyOut(std::size_t offset, std::span<std::byte> to) const {
    return WithBytes([&](ByteView all) {
      std::copy_n(all.subspan(offset, to.size()).data(), to.size(), to.data());
    });
  }

  // While this is held, a Buffer that owns its memory does not go, even if it is destroyed.
  BufferState::Retention Retain() const { return buffer_->Retain(); }

  bool is_alive() const {
    return buffer_->WhileAlive([] {});
  }

 private:
  explicit HeldSlice(Slice slice) : buffer_(slice.buffer_->shared_from_this()), slice_(slice) {}

  std::shared_ptr<BufferState> buffer_;
  Slice slice_;
};

}  // namespace portcap
