#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>

#include "portcap/base/bytes.h"

namespace portcap::fabric {

// A packet's bytes, wherever they lie. Copies share them, so only their sole holder may write.
class PacketBuffer {
 public:
  PacketBuffer() = default;
  PacketBuffer(std::shared_ptr<std::byte[]> bytes, std::size_t size)
      : bytes_(std::move(bytes)), size_(size) {}

  // On the heap. The first leaves them unset.
  explicit PacketBuffer(std::size_t size)
      : bytes_(size > 0 ? std::make_shared_for_overwrite<std::byte[]>(size) : nullptr),
        size_(size) {}
  explicit PacketBuffer(ByteView bytes) : PacketBuffer(bytes.size()) {
    if (!empty()) std::memcpy(data(), bytes.data(), size_);
  }

  // The caller keeps the bytes for as long as any copy is used.
  static PacketBuffer Unowned(std::span<std::byte> bytes) {
    return {{std::shared_ptr<void>(), bytes.data()}, bytes.size()};
  }

  std::byte* data() const { return bytes_.get(); }
  std::size_t size() const { return bytes_ ? size_ : 0; }
  bool empty() const { return size() == 0; }
  std::byte* begin() const { return data(); }
  std::byte* end() const { return data() + size(); }

  // Shares the bytes.
  PacketBuffer Slice(std::size_t offset, std::size_t size) const {
    return {{bytes_, data() + offset}, size};
  }

 private:
  std::shared_ptr<std::byte[]> bytes_;
  std::size_t size_ = 0;
};

}  // namespace portcap::fabric
