#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "portcap/fabric/transport/fifo.h"
#include "portcap/fabric/verbs/address.h"
#include "portcap/fabric/verbs/memory.h"

namespace portcap::fabric::verbs {

class Qp;

// Its IBV_QP_EX_WITH flag. All but one are numbered as their opcodes.
constexpr std::uint64_t SendOpFlagOf(ibv_wr_opcode opcode) {
  static_assert(IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD == 1 << IBV_WR_ATOMIC_FETCH_AND_ADD);
  return opcode == IBV_WR_ATOMIC_WRITE ? std::uint64_t{IBV_QP_EX_WITH_ATOMIC_WRITE}
                                       : std::uint64_t{1} << opcode;
}

// The ibv_qp_create_send_ops_flags that such a QP can do.
std::uint64_t SendOpsOf(ibv_qp_type type, bool iwarp);

// As in "request 0x7 (SEND of 64 bytes at 0x1000)".
std::string Describe(const SendWqe& work);

// Work from its posting to its completion, which is in order.
class SendQueue {
 public:
  explicit SendQueue(Qp& qp) : qp_(qp) { Reset(); }

  // Refuses what a device refuses at the time of posting. A bind must be of that type of window.
  Result<SendWqe> Prepare(const ibv_send_wr& request, ibv_mw_type window_type) const;

  std::uint32_t room() const { return *free_slots_; }

  // The transport sees the work once it is released.
  void Push(SendWqe work);
  const Fifo<SendWqe>& held() const { return held_; }
  void Release();

  void CompleteFirst(ibv_wc_status status);
  void Flush();

  // Forgets all work, without completions.
  void Reset();

  Fifo<SendWqe>& works() { return works_; }

 private:
  int CheckRequest(const ibv_send_wr& request, ibv_mw_type window_type) const;

  Qp& qp_;
  Fifo<SendWqe> held_;
  Fifo<SendWqe> works_;
  std::shared_ptr<std::atomic<std::uint32_t>> free_slots_;  // Pollers add to it.
  std::uint32_t unreported_ = 0;                            // Done since the last completion.
};

}  // namespace portcap::fabric::verbs
