#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace portcap {

struct Gid {
  std::array<std::uint8_t, 16> bytes{};

  static std::optional<Gid> Parse(std::string_view text);
  std::string ToString() const;  // As inet_ntop writes it.

  std::uint64_t subnet_prefix() const;
  std::uint64_t interface_id() const;

  auto operator<=>(const Gid&) const = default;
};

// A partition key. The top bit is the holder's membership, and no part of the partition's number.
struct Pkey {
  std::uint16_t value = 0;

  static std::optional<Pkey> Parse(std::string_view text);  // Hexadecimal; "0x" is optional.
  std::string ToString() const;                             // "0x8001"

  constexpr std::uint16_t partition() const { return value & 0x7fff; }
  constexpr bool full_member() const { return (value & 0x8000) != 0; }

  auto operator<=>(const Pkey&) const = default;
};

inline constexpr Pkey kDefaultPkey{0xffff};

struct Guid {
  std::uint64_t value = 0;  // In host byte order.

  static std::optional<Guid> Parse(std::string_view text);
  std::string ToString() const;  // "0002:c903:00f9:bfa0"

  auto operator<=>(const Guid&) const = default;
};

// A link-layer address: 6 bytes on Ethernet, 20 on IPoIB.
struct HardwareAddress {
  std::vector<std::uint8_t> bytes;

  static std::optional<HardwareAddress> Parse(std::string_view text);
  std::string ToString() const;  // "02:00:00:00:00:01"

  bool operator==(const HardwareAddress&) const = default;
};

}  // namespace portcap
