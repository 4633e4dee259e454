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

template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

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

inline Bytes ToBytes(std::string_view text) {
  const ByteView bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

// Up to the first zero byte, as in a C string or zero-padded private data.
inline std::string_view TextOf(ByteView bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return text.substr(0, text.find('\0'));
}

}  // namespace portcap
