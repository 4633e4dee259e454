#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "portcap/base/bytes.h"

// Packets of the InfiniBand transport, which RoCE shares: the BTH, the extension headers that its
// opcode calls for, and the padded payload. The invariant CRC belongs to the link.
namespace portcap::ib {

inline constexpr std::uint32_t kPsnMask = 0xffffff;
inline constexpr std::uint32_t kManagementQp = 1;
inline constexpr std::uint32_t kManagementQkey = 0x80010000;
inline constexpr std::uint32_t kMulticastQp = 0xffffff;
inline constexpr std::uint32_t kAtomicSize = 8;
inline constexpr std::size_t kMaxHeadersSize = 44;  // Those of an XRC atomic.

// How far `to` is ahead of `from`.
constexpr std::uint32_t PsnDistance(std::uint32_t from, std::uint32_t to) {
  return (to - from) & kPsnMask;
}

// How many packets, and so PSNs, a message takes.
constexpr std::uint32_t PacketsIn(std::size_t length, std::uint32_t mtu) {
  return length <= mtu ? 1 : static_cast<std::uint32_t>((length + mtu - 1) / mtu);
}

// The top three bits of an opcode.
enum class Service : std::uint8_t { kRc = 0, kUc = 1, kUd = 3, kXrc = 5 };

enum class Operation : std::uint8_t {
  kSend,
  kWrite,
  kRead,
  kCompareSwap,
  kFetchAdd,
  kAtomicWrite,     // An empty READ response answers it.
  kUnknownRequest,  // Such as FLUSH. All that follows its BTH counts as payload.
  kReadResponse,
  kAcknowledge,
  kAtomicAcknowledge,
};

constexpr bool IsRequest(Operation operation) { return operation < Operation::kReadResponse; }
constexpr bool IsAtomic(Operation operation) {
  return operation == Operation::kCompareSwap || operation == Operation::kFetchAdd;
}

// What an AETH says. An ACK's low bits are a credit count, and an RNR NAK's are a timer code.
namespace syndrome {
inline constexpr std::uint8_t kKindMask = 0x60;
inline constexpr std::uint8_t kAck = 0x00;
inline constexpr std::uint8_t kNoCreditCount = 0x1f;
inline constexpr std::uint8_t kRnrNak = 0x20;
inline constexpr std::uint8_t kNakSequence = 0x60;
inline constexpr std::uint8_t kNakInvalidRequest = 0x61;
inline constexpr std::uint8_t kNakRemoteAccess = 0x62;
inline constexpr std::uint8_t kNakRemoteOperation = 0x63;
}  // namespace syndrome

// A field travels only if the opcode has its header, and is otherwise read as zero.
struct Headers {
  // The BTH. These four, and whether there is immediate data or a key to invalidate, are its
  // opcode.
  Service service = Service::kRc;
  Operation operation = Operation::kSend;
  bool first = true;  // Of its message.
  bool last = true;
  bool solicited = false;
  bool migrated = false;
  bool ack_request = false;
  std::uint8_t congestion = 0;  // The byte of FECN and BECN, which switches may change.
  std::uint16_t pkey = 0;
  std::uint32_t destination_qp = 0;
  std::uint32_t psn = 0;

  std::uint32_t qkey = 0;  // The DETH.
  std::uint32_t source_qp = 0;

  std::uint32_t xrc_srq = 0;  // The XRCETH.

  std::uint64_t address = 0;  // The RETH and the AtomicETH.
  std::uint32_t rkey = 0;
  std::uint32_t length = 0;
  std::uint64_t swap_or_add = 0;
  std::uint64_t compare = 0;

  std::uint8_t syndrome = 0;  // The AETH.
  std::uint32_t msn = 0;
  std::uint64_t original = 0;  // What an atomic found.

  std::optional<std::uint32_t> immediate;
  std::optional<std::uint32_t> invalidate;

  bool operator==(const Headers&) const = default;
};

// The size of a whole packet. The headers name an opcode that exists.
std::size_t SizeOf(const Headers& headers, std::size_t payload_size);

// Writes the headers at the start of `out`, and returns their size.
std::size_t EncodeHeaders(const Headers& headers, std::size_t payload_size,
                          std::span<std::byte> out);

// Fills `out`, which has the packet's size, and returns the part that is left for the payload.
std::span<std::byte> Encode(const Headers& headers, std::size_t payload_size,
                            std::span<std::byte> out);

// One packet, or several in a row of one message. Several are laid out as if they were one large
// packet, with the first one's PSN, so that only a link that needs single packets has to cut them.
struct Burst {
  Headers headers;
  ByteView payload;
  std::uint32_t segment_size = 0;  // The payload of each packet but the last. 0 for one packet.

  // Takes any bytes, and points into them. Empty if they are no packet of the four services.
  static std::optional<Burst> Decode(ByteView bytes, std::uint32_t segment_size = 0);
  Bytes Encode() const;

  std::uint32_t count() const {
    return segment_size == 0 ? 1 : PacketsIn(payload.size(), segment_size);
  }
  std::size_t largest_payload() const { return count() > 1 ? segment_size : payload.size(); }
  Burst PacketAt(std::uint32_t index) const;
};

}  // namespace portcap::ib
