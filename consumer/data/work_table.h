#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "portcap/consumer/data/registration.h"

namespace portcap {

// A request in flight.
struct Work {
  enum class Role {
    kTransfer,
    kVisibleProbe,  // Empty, and reported to the program.
    kOwn,           // Empty, and the library's alone.
  };

  std::uint64_t tag = 0;
  std::uint64_t sequence = 0;  // Its place in its queue, from 1.
  ibv_wc_opcode opcode = IBV_WC_RECV;
  std::uint32_t length = 0;
  Role role = Role::kTransfer;
  std::shared_ptr<Registration> registration;

  bool is_receive() const { return opcode == IBV_WC_RECV; }
  bool is_outbound() const { return opcode == IBV_WC_SEND || opcode == IBV_WC_RDMA_WRITE; }
};

// The requests in flight, by a wr_id of its own. Tags cannot serve: a program may repeat them, a
// failed completion has no opcode, and siw completes a SEND before an earlier READ.
class WorkTable {
 public:
  WorkTable() = default;
  WorkTable(const WorkTable&) = delete;
  WorkTable& operator=(const WorkTable&) = delete;
  ~WorkTable();

  // Whether the id is of the kind that Add gives, and not that of a request posted to the ibv_qp.
  static bool IsOurs(std::uint64_t id) { return id >> kMarkShift == kMark; }

  // Takes the work's registration, and gives its id. It allocates only when more are in flight than
  // ever before.
  std::uint64_t Add(Work& work);

  // It no longer holds its registration. Empty if it has been removed already.
  std::optional<Work> Remove(std::uint64_t id);

  // The send queue's first, and each queue's in order.
  std::vector<Work> RemoveAll();

 private:
  // An id is this mark, the slot's generation and its index. The mark is no pointer's upper half.
  static constexpr std::uint64_t kMark = 0xc5a7'3e91;
  static constexpr int kMarkShift = 32;
  static constexpr int kIndexBits = 22;

  struct Slot {
    std::uint64_t id = 0;  // The latest that it gave.
    std::optional<Work> work;
    std::uint32_t next_free = 0;
  };

  std::vector<Slot> slots_;
  std::uint32_t first_free_ = 0;  // The count of slots, if there is none.
};

}  // namespace portcap
