#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

#include "portcap/consumer/data/registration_ref.h"

namespace portcap {

// A request in flight.
struct Work {
  enum class Role : std::uint8_t {
    kTransfer,
    kVisibleProbe,  // Empty, and reported to the program.
    kOwn,           // The library's alone: an empty request, or the bind of a window.
  };

  bool is_receive() const { return opcode == IBV_WC_RECV; }
  bool reads_memory() const { return opcode == IBV_WC_SEND || opcode == IBV_WC_RDMA_WRITE; }
  bool is_atomic() const { return opcode == IBV_WC_FETCH_ADD || opcode == IBV_WC_COMP_SWAP; }
  bool is_outbound() const {
    return reads_memory() || is_atomic();
  }  // It changes the peer's memory.

  void Start(ibv_wc_opcode kind, Role its_role, std::uint64_t its_tag) {
    tag = its_tag;
    opcode = kind;
    length = 0;
    role = its_role;
    signaled = reports_success = true;
  }

  // Until the work is removed from its table.
  void Hold(const RegistrationRef& more) {
    if (reads_memory()) more.AddSender();
    if (registration) {
      further.push_back(more);
    } else {
      registration = more;
    }
  }

  void LetGo() {
    if (!registration) return;
    if (reads_memory()) registration.RemoveSender();
    registration = {};
    if (!further.empty()) LetGoOfFurther();
  }
  void LetGoOfFurther();

  // Whether each of its local keys is of an MR that the library made, and that still exists.
  bool HasSoundKeys() const;

  std::uint64_t id = 0;  // Its wr_id.
  std::uint64_t tag = 0;
  std::uint64_t sequence = 0;  // Its place in its queue, from 1.
  ibv_wc_opcode opcode = IBV_WC_RECV;
  std::uint32_t length = 0;
  Role role = Role::kTransfer;
  bool signaled = true;         // The device gives a completion for its success.
  bool reports_success = true;  // The program gets that.
  bool in_flight = false;
  std::uint32_t next_free = 0;   // In its table, while it is not.
  RegistrationRef registration;  // Of its first slice.
  std::vector<RegistrationRef> further;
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

  // It has a new id, and is yet to be started. The reference lasts until the next Add, which
  // allocates only when more are in flight than ever before.
  Work& Add() {
    if (first_free_ == size_) Grow();
    Work& work = At(first_free_);
    first_free_ = work.next_free;
    work.id = kMark << kMarkShift | static_cast<std::uint32_t>(work.id + (1U << kIndexBits));
    work.in_flight = true;
    return work;
  }

  // For an id that is known to be in flight.
  Work& At(std::uint64_t id) { return *(slots_.begin() + IndexOf(id)); }

  // Null if it has been removed.
  Work* Find(std::uint64_t id) {
    if (IndexOf(id) >= size_) return nullptr;
    Work& work = At(id);
    return work.id == id && work.in_flight ? &work : nullptr;
  }

  void Remove(Work& work) {
    work.LetGo();
    work.in_flight = false;
    work.next_free = std::exchange(first_free_, IndexOf(work.id));
  }

  // The send queue's first, and each queue's in order.
  std::vector<Work*> All();

 private:
  // An id is this mark, the slot's generation and its index. The mark is no pointer's upper half.
  static constexpr std::uint64_t kMark = 0xc5a7'3e91;
  static constexpr int kMarkShift = 32;
  static constexpr int kIndexBits = 22;

  static std::uint32_t IndexOf(std::uint64_t id) { return id % (1U << kIndexBits); }
  void Grow();

  std::vector<Work> slots_;
  std::uint32_t size_ = 0;
  std::uint32_t first_free_ = 0;  // The size, if there is none.
};

}  // namespace portcap
