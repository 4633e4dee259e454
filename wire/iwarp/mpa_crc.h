#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "portcap/base/bytes.h"
#include "portcap/wire/iwarp/ddp.h"

namespace portcap::iwarp {

// Writes the CRC of each whole FPDU in the bytes, which start with one.
void FillCrcs(std::span<std::byte> fpdus);

// Follows the FPDUs of a stream that is cut anywhere.
class CrcChecker {
 public:
  // How many of the stream's next bytes are good: all of them, or those before the last byte of an
  // FPDU whose CRC is wrong. After that it must not be called again.
  std::size_t Check(ByteView bytes);

 private:
  std::size_t seen_ = 0;  // Of the current FPDU.
  std::uint32_t crc_ = 0;
  std::array<std::byte, kLengthSize> length_{};
  std::array<std::byte, kCrcSize> given_{};
};

}  // namespace portcap::iwarp
