#include "portcap/wire/crc.h"

#include <isa-l/crc.h>

namespace portcap::wire {
namespace {

// ISA-L only reads them.
unsigned char* CrcInput(ByteView bytes) {
  return reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
}

}  // namespace

std::uint32_t Crc32(ByteView bytes, std::uint32_t before) {
  return crc32_gzip_refl(before, CrcInput(bytes), bytes.size());
}

std::uint32_t Crc32c(ByteView bytes, std::uint32_t before) {
  return ~crc32_iscsi(CrcInput(bytes), static_cast<int>(bytes.size()), ~before);
}

// No library has this polynomial, and only captures need it.
std::uint16_t Crc16(ByteView bytes) {
  constexpr unsigned kReversedPolynomial = 0xd008;
  unsigned crc = 0xffff;
  for (const std::byte byte : bytes) {
    crc ^= std::to_integer<unsigned>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kReversedPolynomial : 0);
  }
  return static_cast<std::uint16_t>(~crc);
}

}  // namespace portcap::wire
