#pragma once

#include <rdma/ib_user_verbs.h>

#include <cstdint>
#include <functional>

#include "portcap/base/bytes.h"
#include "portcap/cma/event_type.h"
#include "portcap/wire/ib/messages.h"

namespace portcap::cma {

// What one side tells the other. In an event, the two depths are from the reader's side.
struct Parameters {
  std::uint32_t qp_number = 0;
  std::uint32_t qkey = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry_count = 0;
  bool flow_control = false;
  bool srq = false;
  ib::Ece ece;
  Bytes private_data;
};

struct Event {
  CmEventType type = CmEventType::kAddrResolved;
  int status = 0;  // A negative errno, or the InfiniBand CM's reason or SIDR status.
  Parameters peer;
  ib_uverbs_ah_attr address{};  // For sending datagrams to a service or a group.
};

// Must not call or destroy any id.
using Handler = std::function<void(const Event&)>;

}  // namespace portcap::cma
