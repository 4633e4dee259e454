#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <span>
#include <vector>

#include "portcap/base/result.h"

namespace portcap {

// Room in which requests for the send queue are made up. It is kept, so that posting allocates and
// clears nothing.
class SendChain {
 public:
  // Starts afresh, with room for that many of each.
  void Reset(std::size_t requests, std::size_t entries) {
    if (requests_.size() < requests || entries_.size() < entries) Grow(requests, entries);
    end_ = requests_.data();
    next_entry_ = entries_.data();
  }

  // It has no entries. Its other fields are as an earlier request left them.
  ibv_send_wr& AddRequest() {
    end_->sg_list = next_entry_;
    end_->num_sge = 0;
    return *end_++;
  }

  // To the latest request.
  void AddEntry(const ibv_sge& entry) {
    *next_entry_++ = entry;
    ++end_[-1].num_sge;
  }

  std::span<ibv_send_wr> requests() { return {requests_.data(), end_}; }

 private:
  void Grow(std::size_t requests, std::size_t entries);

  std::vector<ibv_send_wr> requests_;
  std::vector<ibv_sge> entries_;
  ibv_send_wr* end_ = nullptr;
  ibv_sge* next_entry_ = nullptr;
};

struct PostOutcome {
  std::size_t posted = 0;
  int os_error = 0;  // Of the one after.
};

// With one doorbell. There is at least one.
inline PostOutcome PostChain(ibv_qp* qp, std::span<ibv_send_wr> requests) {
  for (ibv_send_wr& request : requests) request.next = &request + 1;
  requests.back().next = nullptr;
  ibv_send_wr* refused = nullptr;
  const int os_error = ibv_post_send(qp, requests.data(), &refused);
  if (os_error == 0) return {requests.size()};
  // siw may leave it unset.
  return {refused != nullptr ? static_cast<std::size_t>(refused - requests.data()) : 0, os_error};
}

// From what ibv_post_send or ibv_post_recv returned.
Result<void> Posted(int os_error);

}  // namespace portcap
