#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/capabilities/identifiers.h"

namespace portcap::ping {

inline constexpr int kMaxGidIndex = 255;  // An address handle holds it in a byte.
inline constexpr int kMaxServiceLevel = 15;

constexpr bool IsPathMtu(int bytes) {
  return bytes == 256 || bytes == 512 || bytes == 1024 || bytes == 2048 || bytes == 4096;
}

// What the user fixed for one end of a queue pair that is wired by hand. What is left open follows
// the other end, or else the tables.
struct Choices {
  std::vector<std::string> devices;  // As people name ports. Empty for all.
  std::optional<int> gid_index;
  std::optional<Pkey> pkey;
  std::optional<int> pkey_index;
  std::optional<std::uint8_t> tos;
  std::optional<std::uint8_t> service_level;
  std::optional<int> mtu;
  std::optional<std::uint32_t> size;  // Of what this end sends.

  bool operator==(const Choices&) const = default;
};

}  // namespace portcap::ping
