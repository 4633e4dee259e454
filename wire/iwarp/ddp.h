#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "portcap/base/bytes.h"

// The FPDUs of an iWARP stream (RFC 5044). Each frames one DDP segment (RFC 5041) of an RDMAP
// message (RFC 5040). Markers are never in use, and the CRC's field is left to mpa_crc.h.
namespace portcap::iwarp {

inline constexpr std::size_t kLengthSize = 2;
inline constexpr std::size_t kCrcSize = 4;

// The size of the FPDU that starts these bytes, of which there are at least kLengthSize.
std::size_t FpduSizeAt(ByteView bytes);

enum class Opcode : std::uint8_t {
  kWrite,
  kReadRequest,
  kReadResponse,
  kSend,
  kSendInvalidate,
  kSendSolicited,
  kSendSolicitedInvalidate,
  kTerminate,
};

// The untagged queues. Each numbers its messages from 1.
enum class Queue : std::uint32_t { kSend, kReadRequest, kTerminate };

struct SegmentHeader {
  static constexpr unsigned kVersion = 1;

  // With the model and the queue that the opcode calls for.
  static SegmentHeader For(Opcode opcode);

  bool tagged = false;
  bool last = true;
  unsigned ddp_version = kVersion;
  unsigned rdmap_version = kVersion;
  Opcode opcode = Opcode::kSend;
  std::uint32_t stag = 0;    // If it is untagged, the one to invalidate.
  std::uint64_t offset = 0;  // In the tagged buffer, or in the untagged message.
  Queue queue = Queue::kSend;
  std::uint32_t msn = 0;

  std::size_t size() const;

  bool operator==(const SegmentHeader&) const = default;
};

std::size_t FpduSize(const SegmentHeader& header, std::size_t payload_size);

// Fills `out`, which has the FPDU's size, and returns the part that is left for the payload.
std::span<std::byte> Encode(const SegmentHeader& header, std::size_t payload_size,
                            std::span<std::byte> out);

struct Segment {
  SegmentHeader header;
  ByteView payload;

  // Takes any bytes, and points into them. Empty unless they are one FPDU with a whole header.
  static std::optional<Segment> Decode(ByteView fpdu);
  Bytes Encode() const;
};

// The payload of a Read Request.
struct ReadRequest {
  static constexpr std::size_t kSize = 28;

  std::uint32_t sink_stag = 0;
  std::uint64_t sink_offset = 0;
  std::uint32_t length = 0;
  std::uint32_t source_stag = 0;
  std::uint64_t source_offset = 0;

  static std::optional<ReadRequest> Decode(ByteView payload);
  Bytes Encode() const;
};

// A layer, a type of error and a code, of 4, 4 and 8 bits.
enum class TerminateCode : std::uint16_t {
  // RDMAP.
  kInvalidStag = 0x0100,
  kOutOfBounds = 0x0101,
  kAccessDenied = 0x0102,
  kCannotInvalidate = 0x0109,
  kBadRdmapVersion = 0x0205,
  kUnexpectedOpcode = 0x0206,
  kStreamFailure = 0x0207,
  // DDP.
  kLocalCatastrophe = 0x1000,
  kTaggedInvalidStag = 0x1100,
  kTaggedOutOfBounds = 0x1101,
  kTaggedBadVersion = 0x1104,
  kInvalidQueue = 0x1201,
  kNoBuffer = 0x1202,
  kInvalidMsn = 0x1203,
  kInvalidOffset = 0x1204,
  kTooLong = 0x1205,
  kUntaggedBadVersion = 0x1206,
  // MPA.
  kBadCrc = 0x2002,
  kBadFrame = 0x2004,
  kLocalFailure = 0x2005,
  kInsufficientIrd = 0x2006,
  kNoMatchingRtr = 0x2007,
};

constexpr bool IsRemoteProtectionError(TerminateCode code) {
  return static_cast<unsigned>(code) >> 8 == 0x01;
}

// The payload of a Terminate, which may quote the segment that was at fault.
struct Terminate {
  TerminateCode code = TerminateCode::kStreamFailure;
  std::optional<std::uint16_t> segment_length;
  std::optional<SegmentHeader> header;
  std::optional<ReadRequest> read_request;

  static Terminate About(TerminateCode code, const Segment& segment);
  static std::optional<Terminate> Decode(ByteView payload);
  Bytes Encode() const;
  Bytes EncodeFpdu() const;
};

}  // namespace portcap::iwarp
