#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/identifiers.h"
#include "portcap/wire/ib/status.h"

// The InfiniBand CM's messages, in host byte order and in the sender's words: "local" is the
// sender. Private data may be short when sent, and has its full size when received.
namespace portcap::ib {

using Mad = std::array<std::byte, 256>;

// The most that a REJ, an APR or a SIDR_REP can add to its status. info.h gives it meaning.
inline constexpr std::size_t kAdditionalInfoSize = 72;

// The low two bits are the REQ's transport service type, and the rest its extended type.
enum class Transport : std::uint8_t { kRc, kUc, kRd, kXrc = 0b1'11 };

// Which message an MRA or a REJ answers.
enum class Answered : std::uint8_t { kReq, kRep, kOther };

// Enhanced connection establishment: options that two devices of one vendor agree on.
struct Ece {
  std::uint32_t vendor_id = 0;
  std::uint32_t options = 0;

  bool operator==(const Ece&) const = default;
};

// A path as a REQ or a LAP carries it.
struct WirePath {
  std::uint16_t local_lid = 0;
  std::uint16_t remote_lid = 0;
  Gid local_gid;
  Gid remote_gid;
  std::uint32_t flow_label = 0;
  std::uint8_t rate = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t service_level = 0;
  bool subnet_local = false;
  std::uint8_t ack_timeout = 0;

  bool operator==(const WirePath&) const = default;
};

struct Req {
  static constexpr std::size_t kPrivateDataSize = 92;

  std::uint64_t service_id = 0;
  Transport transport = Transport::kRc;
  std::uint32_t qp_number = 0;
  std::uint32_t starting_psn = 0;
  std::uint32_t qkey = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t remote_response_timeout = 0;
  std::uint8_t local_response_timeout = 0;
  std::uint8_t max_cm_retries = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;
  Ece ece;
  Bytes private_data;

  // The agent fills these in.
  Guid ca_guid;
  Pkey pkey;
  std::uint8_t mtu = 0;
  WirePath primary;
  std::optional<WirePath> alternate;

  bool operator==(const Req&) const = default;
};

struct Mra {
  static constexpr std::size_t kPrivateDataSize = 222;

  std::uint8_t service_timeout = 0;
  Bytes private_data;
  Answered answered = Answered::kOther;  // The agent fills this in.

  bool operator==(const Mra&) const = default;
};

struct Rej {
  static constexpr std::size_t kPrivateDataSize = 148;

  RejectReason reason = RejectReason::kConsumerDefined;
  Bytes additional_info;
  Bytes private_data;
  Answered answered = Answered::kOther;  // The agent fills this in.

  bool operator==(const Rej&) const = default;
};

struct Rep {
  static constexpr std::size_t kPrivateDataSize = 196;

  std::uint32_t qp_number = 0;
  std::uint32_t starting_psn = 0;
  std::uint32_t qkey = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t rnr_retry_count = 0;
  std::uint8_t failover = 0;
  bool flow_control = false;
  bool srq = false;
  Ece ece;
  Bytes private_data;

  // The agent fills these in.
  Guid ca_guid;
  std::uint8_t target_ack_delay = 0;
  std::uint32_t ee_context = 0;  // On the wire, an XRC target's QP number is here.

  bool operator==(const Rep&) const = default;
};

struct Rtu {
  static constexpr std::size_t kPrivateDataSize = 224;

  Bytes private_data;

  bool operator==(const Rtu&) const = default;
};

struct Dreq {
  static constexpr std::size_t kPrivateDataSize = 220;

  Bytes private_data;
  std::uint32_t remote_qp_number = 0;  // The agent fills this in.

  bool operator==(const Dreq&) const = default;
};

struct Drep {
  static constexpr std::size_t kPrivateDataSize = 224;

  Bytes private_data;

  bool operator==(const Drep&) const = default;
};

struct Lap {
  static constexpr std::size_t kPrivateDataSize = 168;

  Bytes private_data;

  // The agent fills these in.
  std::uint32_t remote_qp_number = 0;
  std::uint8_t remote_response_timeout = 0;
  WirePath alternate;

  bool operator==(const Lap&) const = default;
};

struct Apr {
  static constexpr std::size_t kPrivateDataSize = 148;

  AprStatus status = AprStatus::kSuccess;
  Bytes additional_info;
  Bytes private_data;

  bool operator==(const Apr&) const = default;
};

struct SidrReq {
  static constexpr std::size_t kPrivateDataSize = 216;

  std::uint64_t service_id = 0;
  Bytes private_data;
  Pkey pkey;  // The agent fills this in.

  bool operator==(const SidrReq&) const = default;
};

struct SidrRep {
  static constexpr std::size_t kPrivateDataSize = 136;

  SidrStatus status = SidrStatus::kSuccess;
  std::uint32_t qp_number = 0;
  std::uint32_t qkey = 0;
  Ece ece;
  Bytes additional_info;
  Bytes private_data;
  std::uint64_t service_id = 0;  // The agent fills this in.

  bool operator==(const SidrRep&) const = default;
};

using Body = std::variant<Req, Mra, Rej, Rep, Rtu, Dreq, Drep, Lap, Apr, SidrReq, SidrRep>;

struct Message {
  std::uint64_t transaction = 0;
  std::uint32_t local_id = 0;   // In both SIDR messages, the request's id.
  std::uint32_t remote_id = 0;  // Not in a REQ or the SIDR messages.
  Body body;

  bool operator==(const Message&) const = default;
};

// Fails with EINVAL if private data or additional information is too long. A number that is too
// wide for its field loses its high bits, as on Linux.
Result<Mad> Encode(const Message& message);

// Takes any bytes.
Result<Message> Decode(ByteView mad);

}  // namespace portcap::ib
