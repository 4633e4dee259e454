#pragma once

#include <algorithm>
#include <cstdint>

#include "portcap/consumer/data/work_table.h"

namespace portcap {

// How far the peer is known to have carried out a send queue's requests, which it does in order.
//
// On InfiniBand and RoCE each completion follows the peer's acknowledgement. On iWARP a SEND or a
// WRITE completes once TCP has taken it, and only the answer to a later READ confirms it.
class Delivery {
 public:
  explicit Delivery(bool only_reads_confirm) : only_reads_confirm_(only_reads_confirm) {}

  std::uint64_t next_sequence() const { return posted_ + 1; }

  void OnPosted(const Work& work) {
    posted_ = work.sequence;
    if (work.signaled && Confirms(work)) covered_ = work.sequence;
    if (work.role != Work::Role::kTransfer) return;
    last_transfer_ = work.sequence;
    if (work.is_outbound()) last_outbound_ = work.sequence;
    if (work.opcode == IBV_WC_SEND) last_send_ = work.sequence;
  }

  void OnSuccess(const Work& work) {
    if (Confirms(work)) confirmed_ = std::max(confirmed_, work.sequence);
    if (work.role == Work::Role::kTransfer && work.is_outbound())
      departed_ = std::max(departed_, work.sequence);
  }

  // A send or write that was posted to the ibv_qp has completed. Only a later probe covers it.
  void OnForeignDeparture() { last_transfer_ = last_outbound_ = departed_ = next_sequence(); }

  // A request that was posted to the ibv_qp has failed. Its completion does not say of what kind.
  void OnForeignFailure() { last_transfer_ = next_sequence(); }

  // Asks for an answer from the peer to that request or a later one. It need not be posted yet.
  void Want(std::uint64_t sequence) { wanted_ = std::max(wanted_, sequence); }
  bool needs_probe() const { return wanted_ > covered_; }

  bool IsConfirmed(std::uint64_t sequence) const { return sequence <= confirmed_; }
  bool awaits_answer() const { return covered_ > confirmed_; }
  std::uint64_t confirmed() const { return confirmed_; }

  // Of the program's requests: the last of any kind, and the last that changes the peer's memory.
  std::uint64_t last_transfer() const { return last_transfer_; }
  std::uint64_t last_outbound() const { return last_outbound_; }

  bool all_outbound_departed() const { return departed_ == last_outbound_; }
  bool has_unconfirmed_outbound() const { return !IsConfirmed(last_outbound_); }
  bool has_unconfirmed_send() const { return !IsConfirmed(last_send_); }
  bool wants_outbound_confirmed() const { return wanted_ >= last_outbound_; }

 private:
  bool Confirms(const Work& work) const {
    return !only_reads_confirm_ || work.opcode == IBV_WC_RDMA_READ;
  }

  bool only_reads_confirm_;
  std::uint64_t posted_ = 0;
  std::uint64_t wanted_ = 0;
  std::uint64_t covered_ = 0;  // The last whose success will confirm.
  std::uint64_t confirmed_ = 0;
  std::uint64_t departed_ = 0;  // The last send or write to complete.
  std::uint64_t last_transfer_ = 0;
  std::uint64_t last_outbound_ = 0;
  std::uint64_t last_send_ = 0;
};

}  // namespace portcap
