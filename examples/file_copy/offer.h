#pragma once

#include <cstdint>

#include "portcap/base/bytes.h"

// The server's answer to an empty message. Big endian. After a failover the key is another.
struct Offer {
  std::uint64_t size;
  std::uint64_t checksum;
  std::uint64_t address;
  std::uint64_t key;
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
