#pragma once

#include <cstddef>
#include <optional>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"
#include "portcap/wire/iwarp/parameters.h"

// The request and the reply that open an MPA connection (RFC 5044 and RFC 6581).
namespace portcap::iwarp {

inline constexpr int kLatestRevision = 2;
inline constexpr std::size_t kMaxPayloadSize = 512;
inline constexpr int kNotNegotiated = 0x3fff;  // As a depth.

// What revision 2 puts before the private data.
struct Enhancement {
  ReadDepths depths;  // The sender's.
  bool peer_to_peer = false;
  RtrKinds rtr_kinds;  // A request offers some, and a reply picks one.

  bool operator==(const Enhancement&) const = default;
};

struct Frame {
  enum class Kind { kRequest, kReply };

  Kind kind = Kind::kRequest;
  int revision = kLatestRevision;
  bool markers = false;
  bool crc = false;
  bool reject = false;
  std::optional<Enhancement> enhancement;
  Bytes private_data;

  // What its length field counts.
  std::size_t PayloadSize() const;

  bool operator==(const Frame&) const = default;
};

Bytes Encode(const Frame& frame);

// Takes a frame off the front of what a stream has brought so far, or nothing while it is not
// whole. Takes any bytes, and fails with EPROTO as soon as the header shows that they are no frame.
Result<std::optional<Frame>> TakeFrame(Bytes& unread, std::size_t payload_limit = kMaxPayloadSize);

}  // namespace portcap::iwarp
