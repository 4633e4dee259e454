#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"

namespace portcap {

// A place in the peer's memory.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint32_t key = 0;

  // To send: the address and then the key, both big endian.
  static constexpr std::size_t kEncodedSize = 12;
  std::array<std::byte, kEncodedSize> Encode() const;
  static Result<RemoteAddress> Decode(ByteView bytes);  // From their start. More may follow.
};

// A range of the peer's memory. A request that would overrun it is refused before it is sent, where
// the peer's device would end the connection.
class RemoteRegion {
 public:
  RemoteRegion(RemoteAddress start, std::uint64_t size) : start_(start), size_(size) {}

  RemoteAddress start() const { return start_; }
  std::uint64_t size() const { return size_; }

  // Fails if that part is not within the region.
  Result<RemoteRegion> slice(std::uint64_t offset, std::uint64_t length) const;

  // To send: the start as RemoteAddress encodes it, and then the size, big endian.
  static constexpr std::size_t kEncodedSize = RemoteAddress::kEncodedSize + 8;
  std::array<std::byte, kEncodedSize> Encode() const;
  static Result<RemoteRegion> Decode(ByteView bytes);  // From their start. More may follow.

 private:
  RemoteAddress start_;
  std::uint64_t size_;
};

}  // namespace portcap
