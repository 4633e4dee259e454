#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace portcap {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;

// Not a span or a string_view, whose own bytes are only a pointer and a length.
template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::ranges::borrowed_range<T>;

template <Plain T>
ByteView BytesOf(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

template <Plain T>
std::span<std::byte> WritableBytesOf(T& value) {
  return std::as_writable_bytes(std::span(&value, 1));
}

// The T that starts `bytes`, whatever their alignment. What they do not cover is zero.
template <Plain T>
T Load(ByteView bytes) {
  T value{};
  // libstdc++ 12's ranges::copy would go byte by byte.
  std::copy_n(bytes.data(), std::min(bytes.size(), sizeof value), WritableBytesOf(value).data());
  return value;
}

inline Bytes ToBytes(ByteView bytes) { return {bytes.begin(), bytes.end()}; }
inline Bytes ToBytes(std::string_view text) { return ToBytes(std::as_bytes(std::span(text))); }

// Up to the first zero byte, as in a C string or zero-padded private data.
inline std::string_view TextOf(ByteView bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.substr(0, text.find('\0'));
}

}  // namespace portcap
