#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

#include "portcap/fabric/transport/fifo.h"
#include "portcap/fabric/verbs/completion_queue.h"
#include "portcap/fabric/verbs/memory.h"
#include "portcap/fabric/verbs/xrc.h"

namespace portcap::fabric::verbs {

struct Receive {
  std::uint64_t id = 0;
  Sges sges;
  bool had_valid_keys = false;  // When it was posted.
};

// Posted receives, a QP's own or shared.
class ReceiveQueue {
 public:
  ReceiveQueue(std::uint32_t max_wr, std::uint32_t max_sge) : max_wr_(max_wr), max_sge_(max_sge) {}

  // Stops at the first bad request, and points `bad` at it.
  int Post(ibv_recv_wr* list, ibv_recv_wr** bad, const KeyTable& keys, const Pd& pd);
  std::optional<Receive> Take();

  // EINVAL if what is posted would not fit.
  int Resize(std::uint32_t max_wr);
  void Clear() { receives_.Clear(); }

  std::size_t size() const { return receives_.size(); }
  std::uint32_t max_wr() const { return max_wr_; }
  std::uint32_t max_sge() const { return max_sge_; }

 private:
  int Add(const ibv_recv_wr& request, const KeyTable& keys, const Pd& pd);

  std::uint32_t max_wr_;
  std::uint32_t max_sge_;
  Fifo<Receive> receives_;
};

class Srq : public ibv_srq, NonCopyable {
 public:
  // An XRC one has a domain and a CQ. Any other has neither.
  Srq(Context& owner, const ibv_srq_init_attr_ex& attributes, Xrcd* xrcd, Cq* cq);
  ~Srq() { LeaveDomain(); }

  static Srq* Of(ibv_srq* srq) { return static_cast<Srq*>(srq); }

  int Post(ibv_recv_wr* list, ibv_recv_wr** bad);
  std::optional<Receive> Take();

  int Modify(const ibv_srq_attr& attributes, unsigned mask);
  ibv_srq_attr attributes() const { return {queue_.max_wr(), queue_.max_sge(), limit_}; }

  // Senders no longer find it.
  void LeaveDomain();

  std::uint32_t number() const { return number_; }
  bool is_xrc() const { return static_cast<bool>(xrcd_); }
  const Pd& protection() const { return *pd_; }
  Cq* cq() const { return cq_.get(); }

  int users = 0;
  std::optional<std::uint64_t> last_message;  // For QpChecks.

 private:
  const std::uint32_t number_ = handle;
  const Use<Pd> pd_;
  const Use<Xrcd> xrcd_;
  const Use<Cq> cq_;
  ReceiveQueue queue_;
  std::uint32_t limit_ = 0;  // Zero while it is not armed.
};

// The context's slots.
ibv_srq* CreateSrqEx(ibv_context* context, ibv_srq_init_attr_ex* attributes);
int GetSrqNum(ibv_srq* srq, std::uint32_t* number);
int PostSrqRecv(ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad);
ibv_xrcd* OpenXrcd(ibv_context* context, ibv_xrcd_init_attr* attributes);
int CloseXrcd(ibv_xrcd* xrcd);

}  // namespace portcap::fabric::verbs
