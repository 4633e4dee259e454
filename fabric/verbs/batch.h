#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "portcap/fabric/verbs/memory.h"

namespace portcap::fabric::verbs {

// The requests that a thread builds with ibv_wr_*, between its start and its complete or abort.
// Those calls return nothing, so the first mistake is kept for the end. Needs no other lock.
class Batch {
 public:
  // `ops` are the ibv_qp_create_send_ops_flags that the QP was created with.
  explicit Batch(std::uint64_t ops) : ops_(ops) {}

  void Start() { mutex_.lock(); }
  void End();

  // Each of these gives the request to fill in.
  ibv_send_wr& Add(std::uint64_t op_flag, const ibv_send_wr& request);
  ibv_send_wr& Last();

  void SetSges(std::span<const ibv_sge> sges);
  void SetInline(std::span<const ibv_data_buf> buffers);

  // They point into this, until it ends.
  Result<std::vector<ibv_send_wr>> Requests();

 private:
  struct Entry {
    ibv_send_wr request{};
    Sges sges;
    Bytes inline_data;
  };

  Entry& LastEntry();
  void Spoil(int os_error);

  const std::uint64_t ops_;
  std::mutex mutex_;  // Held from start to end.
  std::vector<Entry> entries_;
  int error_ = 0;
};

// With every ibv_wr_* slot filled, for a QpHandle.
const ibv_qp_ex& BuilderOps();

}  // namespace portcap::fabric::verbs
