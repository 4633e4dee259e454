#include "portcap/consumer/remote_memory.h"

#include <endian.h>
#include <fmt/core.h>

namespace portcap {
namespace {

Result<void> CheckEncoded(std::string_view what, std::size_t size, ByteView bytes) {
  if (bytes.size() >= size) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("a remote {} takes {} bytes, and there are {}", what, size,
                                    bytes.size()),
               .remedy = "have the peer send all that Encode gives"};
}

}  // namespace

std::array<std::byte, RemoteAddress::kEncodedSize> RemoteAddress::Encode() const {
  std::array<std::byte, kEncodedSize> bytes{};
  std::ranges::copy(BytesOf(htobe64(address)), bytes.begin());
  std::ranges::copy(BytesOf(htobe32(key)), bytes.begin() + sizeof address);
  return bytes;
}

Result<RemoteAddress> RemoteAddress::Decode(ByteView bytes) {
  PORTCAP_TRY(CheckEncoded("address", kEncodedSize, bytes));
  return RemoteAddress{be64toh(Load<std::uint64_t>(bytes)),
                       be32toh(Load<std::uint32_t>(bytes.subspan(sizeof address)))};
}

Result<RemoteRegion> RemoteRegion::slice(std::uint64_t offset, std::uint64_t length) const {
  if (offset <= size_ && length <= size_ - offset) {
    return RemoteRegion({start_.address + offset, start_.key}, length);
  }
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("{} bytes at offset {} are not within the peer's region of {}",
                                    length, offset, size_),
               .remedy = "transfer fewer bytes, or have the peer expose more"};
}

std::array<std::byte, RemoteRegion::kEncodedSize> RemoteRegion::Encode() const {
  std::array<std::byte, kEncodedSize> bytes{};
  std::ranges::copy(start_.Encode(), bytes.begin());
  std::ranges::copy(BytesOf(htobe64(size_)), bytes.begin() + RemoteAddress::kEncodedSize);
  return bytes;
}

Result<RemoteRegion> RemoteRegion::Decode(ByteView bytes) {
  PORTCAP_TRY(CheckEncoded("region", kEncodedSize, bytes));
  return RemoteRegion(PORTCAP_TRY(RemoteAddress::Decode(bytes)),
                      be64toh(Load<std::uint64_t>(bytes.subspan(RemoteAddress::kEncodedSize))));
}

}  // namespace portcap
