#include "portcap/wire/iwarp/fpdu.h"

#include <cerrno>

#include "portcap/wire/iwarp/mpa_crc.h"
#include "portcap/wire/octets.h"

namespace portcap::iwarp {
namespace {

constexpr std::uint32_t kAnyStag = 1;  // Not checked in an empty message, but some cards refuse 0.

Opcode OpcodeOf(FpduKind empty) {
  if (empty == FpduKind::kEmptySend) return Opcode::kSend;
  if (empty == FpduKind::kEmptyWrite) return Opcode::kWrite;
  return empty == FpduKind::kEmptyRead ? Opcode::kReadRequest : Opcode::kReadResponse;
}

FpduKind KindOf(const Segment& segment) {
  using enum FpduKind;
  const SegmentHeader& header = segment.header;
  if (!header.last || header.tagged != SegmentHeader::For(header.opcode).tagged ||
      header.ddp_version != SegmentHeader::kVersion ||
      header.rdmap_version != SegmentHeader::kVersion) {
    return kOther;
  }
  if (header.opcode == Opcode::kTerminate) return kTerminate;
  if (header.opcode == Opcode::kReadRequest) {
    const std::optional<ReadRequest> request = ReadRequest::Decode(segment.payload);
    return request && request->length == 0 ? kEmptyRead : kOther;
  }
  for (const FpduKind kind : {kEmptySend, kEmptyWrite, kEmptyReadResponse}) {
    if (header.opcode == OpcodeOf(kind) && segment.payload.empty()) return kind;
  }
  return kOther;
}

Bytes WithCrc(Bytes fpdu, bool crc) {
  if (crc) FillCrcs(fpdu);
  return fpdu;
}

}  // namespace

Bytes EncodeEmpty(FpduKind kind, bool crc) {
  SegmentHeader header = SegmentHeader::For(OpcodeOf(kind));
  if (header.tagged) header.stag = kAnyStag;
  const ReadRequest read{.sink_stag = kAnyStag, .source_stag = kAnyStag};
  return WithCrc(Segment{header, kind == FpduKind::kEmptyRead ? read.Encode() : Bytes()}.Encode(),
                 crc);
}

Bytes EncodeResponseTo(ByteView empty_read, bool crc) {
  const Segment segment = *Segment::Decode(empty_read.first(FpduSizeAt(empty_read)));
  const ReadRequest request = *ReadRequest::Decode(segment.payload);
  SegmentHeader header = SegmentHeader::For(Opcode::kReadResponse);
  header.stag = request.sink_stag;
  header.offset = request.sink_offset;
  return WithCrc(Segment{header}.Encode(), crc);
}

Bytes EncodeTerminate(TerminateCode code, bool crc) {
  return WithCrc(Terminate{code}.EncodeFpdu(), crc);
}

Result<std::optional<FpduKind>> TakeFpdu(Bytes& unread, bool crc) {
  if (unread.size() < kLengthSize || unread.size() < FpduSizeAt(unread)) return std::nullopt;
  const ByteView fpdu = ByteView(unread).first(FpduSizeAt(unread));
  if (crc && CrcChecker().Check(fpdu) != fpdu.size()) {
    return Error{ErrorCode::kTransferFailed, "an MPA message has a wrong CRC",
                 "check the link, and connect again", EBADMSG};
  }
  const std::optional<Segment> segment = Segment::Decode(fpdu);
  const FpduKind kind = segment ? KindOf(*segment) : FpduKind::kOther;
  octets::DropFront(unread, fpdu.size());
  return kind;
}

}  // namespace portcap::iwarp
