#pragma once

#include <rdma/rdma_user_cm.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "portcap/ucma/port_query.h"

// Where the ABI keeps the pointers that a Channel does without, for those who convert between them.
namespace portcap {

// Larger than any command, or any option that the kernel takes.
inline constexpr std::size_t kMaxRequestSize = 8192;

// Older programs know an event without its last fields.
inline constexpr std::size_t kOldestEvent = offsetof(rdma_ucm_event_resp, reserved);

// In a request to a Channel, SET_OPTION's value starts here.
inline constexpr std::size_t kOptionValueAt =
    sizeof(rdma_ucm_cmd_hdr) + sizeof(rdma_ucm_set_option);

// From the end of the header. Empty for a command that has no result.
constexpr std::optional<std::size_t> OffsetOfResponse(std::uint32_t command) {
  switch (command) {
    case RDMA_USER_CM_CMD_CREATE_ID:
      return offsetof(rdma_ucm_create_id, response);
    case RDMA_USER_CM_CMD_DESTROY_ID:
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
    case RDMA_USER_CM_CMD_GET_EVENT:
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
    case RDMA_USER_CM_CMD_MIGRATE_ID:
    case RDMA_USER_CM_CMD_QUERY:
    case RDMA_USER_CM_CMD_JOIN_MCAST:
    case kQueryPortCommand:
      return 0;
    default:
      return std::nullopt;
  }
}

}  // namespace portcap
