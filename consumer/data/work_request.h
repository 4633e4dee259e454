#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <span>

#include "portcap/base/result.h"
#include "portcap/consumer/remote_memory.h"

namespace portcap {

// A signalled request for the send queue.
struct SendRequest {
  // `has_entry` is false for an empty one, unless the device wants an entry all the same.
  SendRequest(ibv_wr_opcode opcode, ibv_sge entry, bool has_entry, RemoteAddress remote)
      : work{.num_sge = has_entry ? 1 : 0,
             .opcode = opcode,
             .send_flags = IBV_SEND_SIGNALED,
             .wr = {.rdma = {.remote_addr = remote.address, .rkey = remote.key}}},
        local(entry) {}

  ibv_send_wr work;
  ibv_sge local;
};

struct PostOutcome {
  std::size_t posted = 0;
  int os_error = 0;  // Of the one after.
};

// With one doorbell. There is at least one.
PostOutcome PostChain(ibv_qp* qp, std::span<SendRequest> requests);

// From what ibv_post_send or ibv_post_recv returned.
Result<void> Posted(int os_error);

}  // namespace portcap
