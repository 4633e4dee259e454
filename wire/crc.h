#pragma once

#include <cstdint>

#include "portcap/base/bytes.h"

// Each goes on from the CRC of the bytes `before`, and is sent with its low byte first.
namespace portcap::wire {

// Ethernet's, which InfiniBand and RoCE take for their invariant CRC.
std::uint32_t Crc32(ByteView bytes, std::uint32_t before = 0);

// Castagnoli's, for MPA.
std::uint32_t Crc32c(ByteView bytes, std::uint32_t before = 0);

// InfiniBand's variant CRC.
std::uint16_t Crc16(ByteView bytes);

}  // namespace portcap::wire
