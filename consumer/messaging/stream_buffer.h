#pragma once

#include <cstdint>

#include "portcap/base/bytes.h"

namespace portcap::messaging {

// A stretch of a stream, by offset. It grows at the end, and is dropped from the start.
class StreamBuffer {
 public:
  std::uint64_t begin() const { return begin_; }
  std::uint64_t end() const { return base_ + bytes_.size(); }

  // All from there on. It lasts until the next Append.
  ByteView From(std::uint64_t offset) const { return ByteView(bytes_).subspan(offset - base_); }

  void Append(ByteView more) {
    const std::uint64_t dropped = begin_ - base_;
    if (dropped > 0 && dropped >= end() - begin_) {
      bytes_.erase(bytes_.begin(), bytes_.begin() + static_cast<std::ptrdiff_t>(dropped));
      base_ = begin_;
    }
    bytes_.insert(bytes_.end(), more.begin(), more.end());
  }

  void DropTo(std::uint64_t offset) { begin_ = offset; }

  // Whether it is empty, and has more room than an idle session should keep.
  bool can_shrink() const { return bytes_.capacity() > kIdleCapacity && begin_ == end(); }
  void Shrink() {
    if (!can_shrink()) return;
    bytes_ = Bytes();
    base_ = begin_;
  }

 private:
  static constexpr std::size_t kIdleCapacity = 1024;

  Bytes bytes_;
  std::uint64_t base_ = 0;  // The offset of bytes_.
  std::uint64_t begin_ = 0;
};

}  // namespace portcap::messaging
