#pragma once

#include <array>
#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/consumer/remote_memory.h"

// The server's answer to an empty message. Each connection gets a key of its own.
struct [[gnu::packed]] Offer {
  std::uint64_t checksum;  // Big endian.
  std::array<std::byte, portcap::RemoteRegion::kEncodedSize> file;
};

// FNV-1a, which can be fed in parts.
class Checksum {
 public:
  void Add(portcap::ByteView bytes) {
    for (const std::byte byte : bytes) {
      value_ = (value_ ^ static_cast<std::uint64_t>(byte)) * 0x100000001b3;
    }
  }
  std::uint64_t value() const { return value_; }

 private:
  std::uint64_t value_ = 0xcbf29ce484222325;
};
