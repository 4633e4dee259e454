#pragma once

#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/cma/event_type.h"

namespace portcap {

// What one side tells the other in a handshake.
struct CmParameters {
  std::uint32_t qp_number = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t responder_resources = 0;
  Bytes private_data;
};

struct CmEvent {
  CmEventType type = CmEventType::kAddrResolved;
  std::uint32_t id = 0;  // For a request, the new id.
  int status = 0;        // A negative errno, or the InfiniBand CM's reason for a reject.
  CmParameters parameters;
};

}  // namespace portcap
