#include "portcap/consumer/data/send_chain.h"

#include <algorithm>
#include <cerrno>

namespace portcap {

void SendChain::Grow(std::size_t requests, std::size_t entries) {
  requests_.resize(std::max(requests, requests_.size()));
  entries_.resize(std::max(entries, entries_.size()));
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
