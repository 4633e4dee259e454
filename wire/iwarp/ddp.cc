#include "portcap/wire/iwarp/ddp.h"

#include <algorithm>
#include <array>

#include "portcap/wire/fields.h"
#include "portcap/wire/octets.h"

namespace portcap::iwarp {
namespace {

using wire::Is;

constexpr std::size_t kTaggedSize = 14;
constexpr std::size_t kUntaggedSize = 18;

void Fields(auto& io, Is<SegmentHeader> auto& h) {
  io.Field(1, h.tagged);
  io.Field(1, h.last);
  io.Skip(4);
  io.Field(2, h.ddp_version);
  io.Field(2, h.rdmap_version);
  io.Skip(2);
  io.Field(4, h.opcode);
  io.Field(32, h.stag);
  if (h.tagged) return io.Field(64, h.offset);
  io.Field(32, h.queue);
  io.Field(32, h.msn);
  io.Field(32, h.offset);
}

void Fields(auto& io, Is<ReadRequest> auto& r) {
  io.Field(32, r.sink_stag);
  io.Field(64, r.sink_offset);
  io.Field(32, r.length);
  io.Field(32, r.source_stag);
  io.Field(64, r.source_offset);
}

// A Terminate's first word, which says what is quoted.
struct TerminateControl {
  TerminateCode code{};
  bool has_length = false;
  bool has_header = false;
  bool has_read_request = false;
};

void Fields(auto& io, Is<TerminateControl> auto& c) {
  io.Field(16, c.code);
  io.Field(1, c.has_length);
  io.Field(1, c.has_header);
  io.Field(1, c.has_read_request);
  io.Skip(13);
}

std::size_t FieldsSize(const auto& value) {
  wire::FieldCounter counter;
  Fields(counter, value);
  return counter.bytes();
}

// Takes a T off the front of the bytes, if they hold one.
template <typename T>
std::optional<T> TakeFields(ByteView& bytes) {
  const auto copy = Load<std::array<std::byte, ReadRequest::kSize>>(bytes);
  wire::FieldReader reader(copy);
  T value;
  Fields(reader, value);
  if (FieldsSize(value) > bytes.size()) return std::nullopt;
  bytes = bytes.subspan(FieldsSize(value));
  return value;
}

void AppendFields(Bytes& out, const auto& value) {
  out.resize(out.size() + FieldsSize(value));
  wire::FieldWriter writer{std::span(out).last(FieldsSize(value))};
  Fields(writer, value);
}

std::size_t FramedSize(std::size_t segment_size) {
  return octets::PaddedToWords(kLengthSize + segment_size) + kCrcSize;
}

}  // namespace

std::size_t FpduSizeAt(ByteView bytes) {
  return FramedSize(octets::ReadBig(bytes.first(kLengthSize)));
}

SegmentHeader SegmentHeader::For(Opcode opcode) {
  SegmentHeader header{.tagged = opcode == Opcode::kWrite || opcode == Opcode::kReadResponse,
                       .opcode = opcode};
  if (opcode == Opcode::kReadRequest) header.queue = Queue::kReadRequest;
  if (opcode == Opcode::kTerminate) header.queue = Queue::kTerminate;
  if (!header.tagged) header.msn = 1;
  return header;
}

std::size_t SegmentHeader::size() const { return tagged ? kTaggedSize : kUntaggedSize; }

std::size_t FpduSize(const SegmentHeader& header, std::size_t payload_size) {
  return FramedSize(header.size() + payload_size);
}

std::span<std::byte> Encode(const SegmentHeader& header, std::size_t payload_size,
                            std::span<std::byte> out) {
  const std::size_t start = kLengthSize + header.size();
  std::ranges::fill(out.first(start), std::byte{0});
  std::ranges::fill(out.subspan(start + payload_size), std::byte{0});
  wire::FieldWriter writer(out);
  writer.Field(8 * kLengthSize, header.size() + payload_size);
  Fields(writer, header);
  return out.subspan(start, payload_size);
}

std::optional<Segment> Segment::Decode(ByteView fpdu) {
  if (fpdu.size() < kLengthSize) return std::nullopt;
  const std::size_t size = octets::ReadBig(fpdu.first(kLengthSize));
  if (FramedSize(size) != fpdu.size()) return std::nullopt;
  ByteView rest = fpdu.subspan(kLengthSize, size);
  const std::optional<SegmentHeader> header = TakeFields<SegmentHeader>(rest);
  if (!header) return std::nullopt;
  return Segment{*header, rest};
}

Bytes Segment::Encode() const {
  Bytes bytes(FpduSize(header, payload.size()));
  std::copy_n(payload.data(), payload.size(), iwarp::Encode(header, payload.size(), bytes).data());
  return bytes;
}

std::optional<ReadRequest> ReadRequest::Decode(ByteView payload) {
  return payload.size() == kSize ? TakeFields<ReadRequest>(payload) : std::nullopt;
}

Bytes ReadRequest::Encode() const {
  Bytes out;
  AppendFields(out, *this);
  return out;
}

Terminate Terminate::About(TerminateCode code, const Segment& segment) {
  const bool read = segment.header.opcode == Opcode::kReadRequest;
  return {code, static_cast<std::uint16_t>(segment.header.size() + segment.payload.size()),
          segment.header, read ? ReadRequest::Decode(segment.payload) : std::nullopt};
}

// The length's field is there whenever a header is quoted, even if it is not valid.
std::optional<Terminate> Terminate::Decode(ByteView payload) {
  const std::optional<TerminateControl> control = TakeFields<TerminateControl>(payload);
  if (!control) return std::nullopt;
  Terminate terminate{control->code};
  if (control->has_header && payload.size() >= kLengthSize) {
    const auto length = static_cast<std::uint16_t>(octets::ReadBig(payload.first(kLengthSize)));
    if (control->has_length) terminate.segment_length = length;
    payload = payload.subspan(kLengthSize);
    terminate.header = TakeFields<SegmentHeader>(payload);
  }
  if (control->has_read_request) terminate.read_request = TakeFields<ReadRequest>(payload);
  return terminate;
}

Bytes Terminate::Encode() const {
  Bytes out;
  AppendFields(out, TerminateControl{code, header && segment_length, header.has_value(),
                                     read_request.has_value()});
  if (header) {
    octets::AppendBig<kLengthSize>(out, segment_length.value_or(0));
    AppendFields(out, *header);
  }
  if (read_request) AppendFields(out, *read_request);
  return out;
}

Bytes Terminate::EncodeFpdu() const {
  return Segment{SegmentHeader::For(Opcode::kTerminate), Encode()}.Encode();
}

}  // namespace portcap::iwarp
