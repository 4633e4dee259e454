#include "portcap/wire/iwarp/fpdu.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "portcap/wire/crc.h"
#include "portcap/wire/octets.h"

namespace portcap::iwarp {
namespace {

using octets::Append;
using octets::AppendBig;
using octets::PaddedToWords;
using octets::ReadBig;

constexpr std::size_t kLengthSize = 2;
constexpr std::size_t kControlSize = 2;
constexpr std::size_t kCrcSize = 4;

// The control word: the last segment of its message, in version 1 of DDP and of RDMAP.
constexpr unsigned kUntagged = 0x4140;
constexpr unsigned kTagged = 0x8000 | kUntagged;

constexpr std::uint32_t kAnyStag = 1;  // Not checked in an empty message, but some cards refuse 0.
constexpr unsigned kMpaError = 0x20;   // The layer and the type of error, in a Terminate.

struct Layout {
  FpduKind kind;
  unsigned control;
  std::size_t size;
  std::optional<std::uint32_t> queue;  // Of an untagged message.
};

// In the order of FpduKind.
constexpr auto kLayouts = std::to_array<Layout>({
    {FpduKind::kEmptySend, kUntagged | 3, 18, 0},
    {FpduKind::kEmptyWrite, kTagged | 0, 14},
    {FpduKind::kEmptyRead, kUntagged | 1, 46, 1},
    {FpduKind::kEmptyReadResponse, kTagged | 2, 14},
    {FpduKind::kTerminate, kUntagged | 7, 22, 2},
});
constexpr std::size_t kReadSizeAt = 30;

void AppendBuffer(Bytes& out) {
  AppendBig<4>(out, kAnyStag);
  AppendBig<8>(out, 0);  // The offset.
}

Bytes Header(FpduKind kind) {
  const Layout& layout = kLayouts.at(static_cast<std::size_t>(kind));
  Bytes out;
  AppendBig<kLengthSize>(out, layout.size);
  AppendBig<kControlSize>(out, layout.control);
  if (layout.queue) {
    AppendBig<4>(out, 0);  // Reserved.
    AppendBig<4>(out, *layout.queue);
    AppendBig<4>(out, 1);  // The sequence number.
    AppendBig<4>(out, 0);  // The offset.
  } else {
    AppendBuffer(out);
  }
  return out;
}

// The field is there even when the CRC is not in use.
Bytes CrcField(ByteView covered, bool crc) {
  Bytes field;
  octets::AppendLittle<kCrcSize>(field, crc ? wire::Crc32c(covered) : 0);
  return field;
}

FpduKind KindOf(ByteView message) {
  if (message.size() < kControlSize) return FpduKind::kOther;
  const auto* layout =
      std::ranges::find(kLayouts, ReadBig(message.first(kControlSize)), &Layout::control);
  if (layout == kLayouts.end()) return FpduKind::kOther;
  if (layout->kind == FpduKind::kTerminate) return layout->kind;  // It may quote what was wrong.

  const bool empty =
      message.size() == layout->size &&
      (layout->kind != FpduKind::kEmptyRead || ReadBig(message.subspan(kReadSizeAt, 4)) == 0);
  return empty ? layout->kind : FpduKind::kOther;
}

}  // namespace

Bytes EncodeEmpty(FpduKind kind, bool crc) {
  Bytes out = Header(kind);
  if (kind == FpduKind::kEmptyRead) {
    AppendBuffer(out);     // The sink.
    AppendBig<4>(out, 0);  // The size.
    AppendBuffer(out);     // The source.
  }
  Append(out, CrcField(out, crc));
  return out;
}

Bytes EncodeTerminate(TerminateCode code, bool crc) {
  Bytes out = Header(FpduKind::kTerminate);
  AppendBig<1>(out, kMpaError);
  AppendBig<1>(out, static_cast<unsigned>(code));
  AppendBig<2>(out, 0);  // No headers are quoted.
  Append(out, CrcField(out, crc));
  return out;
}

Result<std::optional<FpduKind>> TakeFpdu(Bytes& unread, bool crc) {
  const ByteView bytes = unread;
  if (bytes.size() < kLengthSize) return std::nullopt;
  const std::size_t size = ReadBig(bytes.first(kLengthSize));
  const std::size_t covered = PaddedToWords(kLengthSize + size);
  if (bytes.size() < covered + kCrcSize) return std::nullopt;

  if (crc &&
      !std::ranges::equal(bytes.subspan(covered, kCrcSize), CrcField(bytes.first(covered), crc))) {
    return Error{ErrorCode::kTransferFailed, "an MPA message has a wrong CRC",
                 "check the link, and connect again", EBADMSG};
  }
  const FpduKind kind = KindOf(bytes.subspan(kLengthSize, size));
  octets::DropFront(unread, covered + kCrcSize);
  return kind;
}

}  // namespace portcap::iwarp
