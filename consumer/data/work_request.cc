#include "portcap/consumer/data/work_request.h"

#include <cerrno>

namespace portcap {

PostOutcome PostChain(ibv_qp* qp, std::span<SendRequest> requests) {
  for (std::size_t i = 0; i < requests.size(); ++i) {
    requests[i].work.sg_list = &requests[i].local;
    requests[i].work.next = i + 1 < requests.size() ? &requests[i + 1].work : nullptr;
  }
  ibv_send_wr* refused = nullptr;
  const int os_error = ibv_post_send(qp, &requests.front().work, &refused);
  if (os_error == 0) return {requests.size()};
  // siw may leave it unset.
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (refused == &requests[i].work) return {i, os_error};
  }
  return {0, os_error};
}

Result<void> Posted(int os_error) {
  if (os_error == 0) return {};
  Error error = SystemError("post a request", std::abs(os_error));
  if (error.os_error == ENOMEM) {
    error.code = ErrorCode::kUnavailable;
    error.cause = "cannot post a request: the queue is full";
    error.remedy = "take some completions, or raise queue_depth";
  }
  return error;
}

}  // namespace portcap
