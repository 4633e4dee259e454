#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

#include "portcap/base/bytes.h"
#include "portcap/fabric/uplink.h"
#include "portcap/fabric/verbs/limits.h"

// What software QPs put in a Packet: a header, then a payload. Both ends are on one machine, so
// numbers are in its byte order.
//
// A message travels in chunks, each of which stands for many frames of a real wire, has one PSN and
// gets one reply. A long READ is asked for chunk by chunk, so one window paces both directions.
namespace portcap::fabric::verbs {

inline constexpr std::uint32_t kChunkSize = 64 << 10;
inline constexpr std::uint32_t kAtomicSize = 8;
inline constexpr std::uint32_t kPsnMask = 0xffffff;

// How far `to` is ahead of `from`.
constexpr std::uint32_t PsnDistance(std::uint32_t from, std::uint32_t to) {
  return (to - from) & kPsnMask;
}

enum class Op : std::uint8_t {
  kSend,
  kWrite,
  kRead,
  kCompareSwap,
  kFetchAdd,

  // Each reply also says that all requests before its PSN were carried out.
  kAck,
  kData,        // What a READ or an atomic found.
  kNotReady,    // No receive is posted.
  kOutOfOrder,  // Later requests have come, but not this one.
  kInvalid,     // From here on, the responder has failed.
  kDenied,
  kBroken,
};

constexpr bool IsRequest(Op op) { return op < Op::kAck; }
constexpr bool IsAtomic(Op op) { return op == Op::kCompareSwap || op == Op::kFetchAdd; }

// Whether it is answered with data, and so counts against the read depths.
constexpr bool Fetches(Op op) { return op == Op::kRead || IsAtomic(op); }

struct Header {
  Op op = Op::kSend;
  std::uint8_t qp_type = 0;    // The sender's.
  std::uint8_t mtu = 0;        // The sender's, as an ibv_mtu.
  std::uint8_t rnr_timer = 0;  // For kNotReady.
  std::uint16_t fetches = 0;   // How many the requester has in flight, with this one.
  std::uint8_t has_immediate = 0;
  std::uint8_t solicited = 0;
  std::uint32_t psn = 0;
  std::uint32_t length = 0;  // Of the whole message.
  std::uint32_t offset = 0;  // Of this chunk in it.
  std::uint32_t key = 0;     // An rkey, or a datagram's qkey.
  std::uint32_t immediate = 0;
  std::uint32_t srq = 0;  // For XRC.
  std::uint64_t address = 0;
  std::uint64_t operand = 0;  // What an atomic compares with, or adds.
  std::uint64_t swap = 0;

  std::uint32_t chunk_size() const { return std::min(length - offset, kChunkSize); }
  bool is_last() const { return length - offset <= kChunkSize; }

  std::uint32_t payload_size() const {
    return op == Op::kSend || op == Op::kWrite || op == Op::kData ? chunk_size() : 0;
  }
};
static_assert(std::has_unique_object_representations_v<Header>, "padding would leak memory");

// A frame being made. Its payload must be filled in.
class PacketBuilder {
 public:
  PacketBuilder(Uplink& uplink, const Header& fields)
      : header(fields), content_(uplink.Allocate(sizeof header + header.payload_size())) {}

  std::span<std::byte> payload() { return std::span(content_).subspan(sizeof header); }

  PacketBuffer Finish() && {
    std::ranges::copy(BytesOf(header), content_.begin());
    return std::move(content_);
  }

  Header header;

 private:
  PacketBuffer content_;
};

// A frame that has arrived. It points into its packet.
struct Frame {
  Header header;
  ByteView payload;

  // Empty for anything that no QP would send.
  static std::optional<Frame> Parse(ByteView content) {
    if (content.size() < sizeof(Header)) return std::nullopt;
    const Frame frame{Load<Header>(content), content.subspan(sizeof(Header))};
    const Header& h = frame.header;
    const bool valid = h.op <= Op::kBroken && h.mtu >= IBV_MTU_256 && h.mtu <= IBV_MTU_4096 &&
                       h.psn <= kPsnMask && h.length <= kMaxMessage && h.offset <= h.length &&
                       h.offset % kChunkSize == 0 && frame.payload.size() == h.payload_size() &&
                       (!IsAtomic(h.op) || h.length == kAtomicSize);
    return valid ? std::optional(frame) : std::nullopt;
  }
};

}  // namespace portcap::fabric::verbs
