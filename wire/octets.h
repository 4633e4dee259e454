#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "portcap/base/bytes.h"

// What it takes to lay out a packet.
namespace portcap::octets {

inline void Append(Bytes& out, ByteView bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

// The low `Size` bytes of a value, in network order.
template <std::size_t Size>
void AppendBig(Bytes& out, std::integral auto value) {
  for (std::size_t left = Size; left-- > 0;) {
    out.push_back(static_cast<std::byte>(static_cast<std::uint64_t>(value) >> (8 * left)));
  }
}

template <std::size_t Size>
void AppendLittle(Bytes& out, std::integral auto value) {
  for (std::size_t done = 0; done < Size; ++done) {
    out.push_back(static_cast<std::byte>(static_cast<std::uint64_t>(value) >> (8 * done)));
  }
}

// The number that at most four bytes hold in network order.
constexpr std::uint32_t ReadBig(ByteView bytes) {
  std::uint32_t value = 0;
  for (const std::byte byte : bytes) value = value << 8 | std::to_integer<std::uint32_t>(byte);
  return value;
}

inline void DropFront(Bytes& bytes, std::size_t count) {
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<std::ptrdiff_t>(count));
}

constexpr std::size_t PaddedToWords(std::size_t size) { return (size + 3) / 4 * 4; }

}  // namespace portcap::octets
