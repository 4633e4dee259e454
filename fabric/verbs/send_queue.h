#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "portcap/fabric/verbs/address.h"
#include "portcap/fabric/verbs/fifo.h"
#include "portcap/fabric/verbs/frame.h"
#include "portcap/fabric/verbs/memory.h"

namespace portcap::fabric::verbs {

class Qp;

// A send request that has been accepted. It keeps no pointer to the program's structs.
struct SendWqe {
  std::uint64_t id = 0;
  ibv_wc_opcode opcode = IBV_WC_SEND;
  bool signaled = false;
  bool fenced = false;
  Header header;  // That of its first chunk, but for the PSN.
  Sges sges;
  std::optional<Bytes> inline_data;

  // For a datagram.
  PathRecord path;
  std::uint32_t remote_qp = 0;

  // A fault found on this side. It is reported when all earlier work has completed.
  ibv_wc_status status = IBV_WC_SUCCESS;

  // Its place among all the chunks, and all the bytes, that the queue has been given.
  std::uint64_t first_chunk = 0;
  std::uint64_t first_byte = 0;

  std::uint64_t end_chunk() const;
  std::uint32_t OffsetOf(std::uint64_t chunk) const;

  // Fills in a chunk's payload. False if the memory cannot be read.
  bool Fill(const Pd& pd, PacketBuilder& builder) const;
};

// The ibv_qp_create_send_ops_flags that such a QP can do.
std::uint64_t SendOpsOf(ibv_qp_type type, bool iwarp);

// Work from its posting to its completion, which is in order.
class SendQueue {
 public:
  explicit SendQueue(Qp& qp) : qp_(qp) { Reset(); }

  // Refuses what a device refuses at the time of posting.
  Result<SendWqe> Prepare(const ibv_send_wr& request) const;

  std::uint32_t room() const { return *free_slots_; }
  void Push(SendWqe work);

  void CompleteFirst(ibv_wc_status status);
  void Flush();

  // Forgets all work, without completions.
  void Reset();

  Fifo<SendWqe>& works() { return works_; }
  std::uint64_t end_chunk() const { return end_chunk_; }

  // The chunk is one of the queue's.
  SendWqe& WorkOf(std::uint64_t chunk);

 private:
  int Check(const ibv_send_wr& request) const;

  Qp& qp_;
  Fifo<SendWqe> works_;
  std::uint64_t end_chunk_ = 0;
  std::uint64_t end_byte_ = 0;
  std::shared_ptr<std::atomic<std::uint32_t>> free_slots_;  // Pollers add to it.
  std::uint32_t unreported_ = 0;                            // Done since the last completion.
};

}  // namespace portcap::fabric::verbs
