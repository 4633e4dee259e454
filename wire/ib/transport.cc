#include "portcap/wire/ib/transport.h"

#include <algorithm>
#include <array>

#include "portcap/wire/fields.h"
#include "portcap/wire/octets.h"

namespace portcap::ib {
namespace {

using enum Operation;
using octets::PaddedToWords;

constexpr std::size_t kBthSize = 12;

enum class Extra { kNone, kImmediate, kInvalidate };

// What the low five bits of an opcode mean.
struct Opcode {
  Operation operation = kUnknownRequest;
  bool first = true;
  bool last = true;
  Extra extra = Extra::kNone;

  bool operator==(const Opcode&) const = default;
};

constexpr std::array<Opcode, 32> kOpcodes{{
    {kSend, true, false},
    {kSend, false, false},
    {kSend, false, true},
    {kSend, false, true, Extra::kImmediate},
    {kSend},
    {kSend, true, true, Extra::kImmediate},
    {kWrite, true, false},
    {kWrite, false, false},
    {kWrite, false, true},
    {kWrite, false, true, Extra::kImmediate},
    {kWrite},
    {kWrite, true, true, Extra::kImmediate},
    {kRead},
    {kReadResponse, true, false},
    {kReadResponse, false, false},
    {kReadResponse, false, true},
    {kReadResponse},
    {kAcknowledge},
    {kAtomicAcknowledge},
    {kCompareSwap},
    {kFetchAdd},
    {kUnknownRequest},
    {kSend, false, true, Extra::kInvalidate},
    {kSend, true, true, Extra::kInvalidate},
    {kUnknownRequest},
    {kUnknownRequest},
    {kUnknownRequest},
    {kUnknownRequest},
    {kUnknownRequest},
    {kAtomicWrite},
}};

bool Offers(Service service, const Opcode& opcode) {
  if (service == Service::kRc || service == Service::kXrc) return true;
  if (opcode.extra == Extra::kInvalidate) return false;
  if (service == Service::kUc) return opcode.operation <= kWrite;
  return service == Service::kUd && opcode.operation == kSend && opcode.first && opcode.last;
}

bool HasPayload(Operation operation) {
  return operation <= kWrite || operation == kAtomicWrite || operation == kReadResponse ||
         operation == kUnknownRequest;
}

// The fields of the BTH that Headers does not hold as they are.
struct Framing {
  std::size_t opcode = 0;
  std::size_t pad = 0;
  unsigned version = 0;
};

void Bth(auto& io, auto& framing, auto& h) {
  io.Field(3, h.service);
  io.Field(5, framing.opcode);
  io.Field(1, h.solicited);
  io.Field(1, h.migrated);
  io.Field(2, framing.pad);
  io.Field(4, framing.version);
  io.Field(16, h.pkey);
  io.Field(8, h.congestion);
  io.Field(24, h.destination_qp);
  io.Field(1, h.ack_request);
  io.Skip(7);
  io.Field(24, h.psn);
}

void Extensions(auto& io, auto& h) {
  if (h.service == Service::kUd) {
    io.Field(32, h.qkey);
    io.Skip(8);
    io.Field(24, h.source_qp);
  }
  if (h.service == Service::kXrc && IsRequest(h.operation)) {
    io.Skip(8);
    io.Field(24, h.xrc_srq);
  }
  if ((h.operation == kWrite && h.first) || h.operation == kRead || h.operation == kAtomicWrite) {
    io.Field(64, h.address);
    io.Field(32, h.rkey);
    io.Field(32, h.length);
  }
  if (IsAtomic(h.operation)) {
    io.Field(64, h.address);
    io.Field(32, h.rkey);
    io.Field(64, h.swap_or_add);
    io.Field(64, h.compare);
  }
  if (!IsRequest(h.operation) && (h.first || h.last)) {
    io.Field(8, h.syndrome);
    io.Field(24, h.msn);
  }
  if (h.operation == kAtomicAcknowledge) io.Field(64, h.original);
  if (h.immediate) io.Field(32, *h.immediate);
  if (h.invalidate) io.Field(32, *h.invalidate);
}

std::size_t HeadersSize(const Headers& headers) {
  wire::FieldCounter counter;
  Extensions(counter, headers);
  return kBthSize + counter.bytes();
}

std::size_t OpcodeOf(const Headers& h) {
  Opcode opcode{h.operation, h.first, h.last};
  if (h.immediate) opcode.extra = Extra::kImmediate;
  if (h.invalidate) opcode.extra = Extra::kInvalidate;
  return static_cast<std::size_t>(std::ranges::find(kOpcodes, opcode) - kOpcodes.begin());
}

}  // namespace

std::size_t SizeOf(const Headers& headers, std::size_t payload_size) {
  return HeadersSize(headers) + PaddedToWords(payload_size);
}

std::size_t EncodeHeaders(const Headers& headers, std::size_t payload_size,
                          std::span<std::byte> out) {
  const std::span<std::byte> bytes = out.first(HeadersSize(headers));
  std::ranges::fill(bytes, std::byte{0});
  wire::FieldWriter writer(bytes);
  const Framing framing{OpcodeOf(headers), PaddedToWords(payload_size) - payload_size};
  Bth(writer, framing, headers);
  Extensions(writer, headers);
  return bytes.size();
}

std::span<std::byte> Encode(const Headers& headers, std::size_t payload_size,
                            std::span<std::byte> out) {
  const std::span<std::byte> padded = out.subspan(EncodeHeaders(headers, payload_size, out));
  std::ranges::fill(padded.subspan(payload_size), std::byte{0});
  return padded.first(payload_size);
}

std::optional<Burst> Burst::Decode(ByteView bytes, std::uint32_t segment_size) {
  if (bytes.size() < kBthSize || bytes.size() % 4 != 0) return std::nullopt;
  // One copy, since another process may be able to change the bytes.
  const auto copy = Load<std::array<std::byte, kMaxHeadersSize>>(bytes);
  wire::FieldReader reader(copy);
  Framing framing;
  Burst burst{.segment_size = segment_size};
  Headers& h = burst.headers;
  Bth(reader, framing, h);
  const Opcode& opcode = kOpcodes.at(framing.opcode);
  if (framing.version != 0 || !Offers(h.service, opcode)) return std::nullopt;
  h.operation = opcode.operation;
  h.first = opcode.first;
  h.last = opcode.last;
  if (opcode.extra == Extra::kImmediate) h.immediate = 0;
  if (opcode.extra == Extra::kInvalidate) h.invalidate = 0;
  Extensions(reader, h);

  const std::size_t start = HeadersSize(h);
  if (bytes.size() < start + framing.pad) return std::nullopt;
  burst.payload = bytes.subspan(start, bytes.size() - start - framing.pad);
  if (!HasPayload(h.operation) && !burst.payload.empty()) return std::nullopt;
  const bool divisible =
      h.service != Service::kUd && h.operation != kUnknownRequest && h.operation != kAtomicWrite;
  if (burst.count() > 1 && !divisible) return std::nullopt;
  return burst;
}

Bytes Burst::Encode() const {
  Bytes bytes(SizeOf(headers, payload.size()));
  std::copy_n(payload.data(), payload.size(), ib::Encode(headers, payload.size(), bytes).data());
  return bytes;
}

Burst Burst::PacketAt(std::uint32_t index) const {
  if (count() == 1) return {headers, payload};
  Burst packet{headers, payload.subspan(std::size_t{index} * segment_size)};
  Headers& h = packet.headers;
  h.psn = (h.psn + index) & kPsnMask;
  if (index > 0) h.first = false;
  if (index + 1 < count()) {
    packet.payload = packet.payload.first(segment_size);
    h.last = h.solicited = h.ack_request = false;
    h.immediate = h.invalidate = std::nullopt;
  }
  return packet;
}

}  // namespace portcap::ib
