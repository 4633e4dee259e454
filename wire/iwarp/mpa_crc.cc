#include "portcap/wire/iwarp/mpa_crc.h"

#include <endian.h>

#include <algorithm>

#include "portcap/wire/crc.h"

namespace portcap::iwarp {

void FillCrcs(std::span<std::byte> fpdus) {
  while (fpdus.size() >= kLengthSize) {
    const std::size_t size = FpduSizeAt(fpdus);
    if (size > fpdus.size()) return;
    const std::uint32_t crc = htole32(wire::Crc32c(fpdus.first(size - kCrcSize)));
    std::ranges::copy(BytesOf(crc), &fpdus[size - kCrcSize]);
    fpdus = fpdus.subspan(size);
  }
}

std::size_t CrcChecker::Check(ByteView bytes) {
  std::size_t done = 0;
  while (done < bytes.size()) {
    const std::size_t covered = FpduSizeAt(length_) - kCrcSize;
    if (seen_ < kLengthSize) {
      length_.at(seen_++) = bytes[done++];
      if (seen_ == kLengthSize) crc_ = wire::Crc32c(length_);
    } else if (seen_ < covered) {
      const ByteView part = bytes.subspan(done, std::min(covered - seen_, bytes.size() - done));
      crc_ = wire::Crc32c(part, crc_);
      seen_ += part.size();
      done += part.size();
    } else {
      given_.at(seen_++ - covered) = bytes[done++];
      if (seen_ < covered + kCrcSize) continue;
      if (le32toh(Load<std::uint32_t>(given_)) != crc_) return done - 1;
      seen_ = 0;
    }
  }
  return done;
}

}  // namespace portcap::iwarp
