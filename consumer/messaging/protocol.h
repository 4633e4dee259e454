#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/bytes.h"
#include "portcap/base/result.h"

// What the two ends of a session send each other. docs/session-protocol.md describes it.
namespace portcap::messaging {

inline constexpr std::uint16_t kVersion = 1;

inline constexpr std::size_t kFrameSize = 2048;
inline constexpr int kCredits = 16;  // Frames that may be on their way over one rail.

// What a sender may be ahead of the receiving program: in the stream, and in large messages.
inline constexpr std::uint64_t kStreamWindow = 256 << 10;
inline constexpr std::uint64_t kBulkWindow = 16 << 20;
inline constexpr std::size_t kMaxStreamMessage = 64 << 10;

inline constexpr std::size_t kMaxRails = 64;
inline constexpr std::size_t kMaxAddresses = 64;
inline constexpr std::size_t kMaxRegions = 65536;

// `what` completes "the peer ...".
Error Violation(std::string_view what);

// Whoever knows it may add a rail to the session.
struct SessionKey {
  static SessionKey Random();

  // In constant time.
  bool HasSecretOf(const SessionKey& other) const;

  std::uint64_t id = 0;
  std::array<std::uint64_t, 2> secret{};
};

// The private data of a rail's request, and of its answer.
struct Hello {
  enum class Kind : std::uint8_t {
    kOpen = 1,
    kJoin,
    kAccepted,
    kOtherVersion,
    kUnknownSession,
    kTooManySessions,
    kTooManyRails,
    kNotAccepting,
  };

  Bytes Encode() const;
  static std::optional<Hello> Decode(ByteView bytes);  // Nothing unless it is a messenger's.

  // With another version, nothing else is to be trusted.
  std::uint16_t version = kVersion;
  Kind kind = Kind::kOpen;
  std::uint32_t rail = 0;  // Which the side that accepts chooses.
  std::uint64_t max_message_size = 0;
  SessionKey key;
};

// How far the stream has got at its receiver, by offset.
struct Ack {
  std::uint64_t arrived = 0;   // Every message before this is there, whole.
  std::uint64_t consumed = 0;  // The program has received every message before this.

  bool operator==(const Ack&) const = default;
};

// Each SEND is one frame.
struct FrameHeader {
  enum class Kind : std::uint8_t { kStream, kControl, kAddresses, kEnd, kWriteData, kReadData };
  static constexpr std::size_t kSize = 24;

  void EncodeTo(std::span<std::byte, kSize> out) const;
  static Result<FrameHeader> Decode(ByteView frame);

  Kind kind = Kind::kControl;
  std::uint16_t credits = 0;  // Receives that have been posted again.
  std::uint64_t offset = 0;   // Of the payload, in the stream.
  Ack ack;
};

inline constexpr std::size_t kMaxPayload = kFrameSize - FrameHeader::kSize;

// The stream is a sequence of records, which frames cut anywhere.
struct RecordHeader {
  enum class Kind : std::uint8_t {
    kMessage,
    kOffer,  // An encoded Region, from which the receiver reads the message.
    kClose,
  };
  static constexpr std::size_t kSize = 4;

  std::array<std::byte, kSize> Encode() const;
  static RecordHeader Decode(ByteView bytes);  // Any kind or length may come.

  std::size_t record_size() const { return kSize + length; }

  Kind kind = Kind::kMessage;
  std::uint32_t length = 0;
};

// What an offer takes of the bulk window. A message of any size fits while that is empty.
constexpr std::uint64_t BulkCostOf(std::uint64_t size) {
  return std::clamp<std::uint64_t>(size, kMaxStreamMessage, kBulkWindow);
}

enum class Refusal : std::uint8_t {
  kNone,
  kUnknownRegion,
  kNoAccess,
  kOutOfBounds,
  kCannotRegister,
  kCopyInstead,  // There is too little locked memory.
};

// Controls concern the rail that they come on, or are repeated until they are answered.
struct KeyRequest {
  std::uint64_t region = 0;
};

struct KeyGrant {
  std::uint64_t region = 0;
  Refusal refusal = Refusal::kNone;
  bool may_read = false;
  bool may_write = false;
  std::uint32_t key = 0;
  std::uint64_t address = 0;
  std::uint64_t size = 0;
};

struct KeyRevoked {
  std::uint64_t region = 0;
};

// The sender has destroyed its end of that rail.
struct Fence {
  std::uint32_t rail = 0;
  bool is_answer = false;
};

struct AtomicRequest {
  std::uint64_t sequence = 0;
  bool swaps = false;
  std::uint64_t region = 0;
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
};

struct AtomicAnswer {
  std::uint64_t sequence = 0;
  Refusal refusal = Refusal::kNone;
  std::uint64_t before = 0;
};

// A read or a write whose data goes in frames. A rail has one at a time in each direction.
struct CopyRequest {
  bool writes = false;
  std::uint64_t region = 0;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

struct CopyDone {
  Refusal refusal = Refusal::kNone;
};

// The sender has had the close, but its program waits for room, and so will never receive it.
struct Blocked {
  std::uint64_t consumed = 0;  // As far as it knows.
};

// Both closes have arrived. Its frame's header says so to the peer, which then ends the session.
struct Goodbye {};

// The first byte on the wire is the index in this.
using Control = std::variant<KeyRequest, KeyGrant, KeyRevoked, Fence, AtomicRequest, AtomicAnswer,
                             CopyRequest, CopyDone, Blocked, Goodbye>;
inline constexpr std::size_t kControlSize = 48;

void EncodeControl(const Control& control, std::span<std::byte, kControlSize> out);
Result<std::vector<Control>> DecodeControls(ByteView payload);

// One at which the side that accepted takes further rails.
struct ListenAddress {
  enum class Transport : std::uint8_t { kInfiniBand, kRoce, kIwarp };

  IpAddress address;
  std::uint16_t port_number = 0;
  std::uint32_t port_id = 0;  // The same for all addresses of one RDMA port.
  Transport transport = Transport::kInfiniBand;
  bool active = false;

  bool operator==(const ListenAddress&) const = default;
};

Bytes EncodeAddresses(std::span<const ListenAddress> addresses);
Result<std::vector<ListenAddress>> DecodeAddresses(ByteView payload);

}  // namespace portcap::messaging
