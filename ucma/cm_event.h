#pragma once

#include <rdma/ib_user_verbs.h>

#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/cma/event_type.h"

namespace portcap {

inline constexpr std::uint8_t kMostRetries = 7;

// Enhanced connection establishment: options that only two devices of one vendor understand.
struct Ece {
  std::uint32_t vendor = 0;
  std::uint32_t options = 0;
};

// What one side tells the other in a handshake.
struct CmParameters {
  std::uint32_t qp_number = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t retries = kMostRetries;
  std::uint8_t not_ready_retries = kMostRetries;
  bool uses_srq = false;
  Ece ece;
  Bytes private_data;
};

// With the QP number, how to send to a datagram socket or a group.
struct CmDatagramPath {
  std::uint32_t qkey = 0;
  ib_uverbs_ah_attr address{};
};

struct CmEvent {
  CmEventType type = CmEventType::kAddrResolved;
  std::uint32_t id = 0;  // For a request, the new id.
  int status = 0;        // A negative errno, or the InfiniBand CM's reason for a reject.
  CmParameters parameters;
  // Meaningful only in the UDP port space, and private data only outside it.
  CmDatagramPath datagram;
};

}  // namespace portcap
