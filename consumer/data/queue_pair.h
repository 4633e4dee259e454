#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <optional>

#include "portcap/consumer/data/cq_set.h"
#include "portcap/consumer/environment.h"
#include "portcap/consumer/options.h"
#include "portcap/provider/domain.h"
#include "portcap/ucma/cm_event.h"

namespace portcap {

class GroupState;
struct WaitSet;

// A QP with all that it needs: made here, or owned by the caller.
class QueuePair {
 public:
  // Requests of the library's own that may be in flight, beyond `depth`.
  static constexpr int kSpare = 4;

  struct Shape {
    ibv_qp_type type = IBV_QPT_RC;
    int depth = 0;
    bool completion_channel = true;
    bool shares_pd = false;  // With the others on the device that do.
    RequestLimits limits;
    GroupState* group = nullptr;  // Whose CQs it is to use.
  };

  static Result<QueuePair> Create(const Environment& environment, const Port& port, Shape shape,
                                  const OwnVerbs& own = {});

  ibv_qp* qp() const { return qp_.get(); }
  const std::shared_ptr<const Domain>& domain() const { return domain_; }
  const RequestLimits& limits() const { return limits_; }
  const std::shared_ptr<CqSet>& cqs() const { return cqs_; }

  Result<void> Modify(ibv_qp_attr attributes, int mask);
  Result<ibv_qp_attr> Query(int mask) const;

  // Moves the QP to the error state, unless that has been done. A caller-owned one is free again.
  Result<void> Stop();

  // The QP's options for enhanced connection establishment. Zero if it has none. They are final
  // only after the Modify that follows SetPeerEce.
  Ece QueryEce() const;
  Result<void> SetPeerEce(const Ece& peer);

  // Unless it is, Poll gives nothing.
  bool cq_is_ours() const { return cq_ != nullptr; }
  Result<std::optional<ibv_wc>> Poll();

  // The same as ibv_poll_cq gives it, for where each nanosecond counts.
  int Poll(std::span<ibv_wc> into) { return cq_ ? cq_->Poll(into) : 0; }

  // Makes event_fd() unreadable until the next completion.
  Result<void> Arm();
  int event_fd() const { return cqs_ ? cqs_->event_fd() : -1; }
  void AddTo(WaitSet& wait_set) const;

 private:
  QueuePair() = default;

  static Result<QueuePair> Borrow(const Environment& environment, const Port& port, Shape shape,
                                  const OwnVerbs& own);
  static Result<QueuePair> OnDevice(std::shared_ptr<const Domain> shared, Shape shape);
  static Result<QueuePair> In(std::shared_ptr<const Domain> domain, Shape shape,
                              const OwnVerbs& own);

  Result<void> CreateQp(const Shape& shape, ibv_cq* cq, ibv_srq* srq);
  Result<void> Reset();

  std::shared_ptr<const Domain> domain_;
  std::shared_ptr<CqSet> cqs_;
  CqSet::Share cq_{nullptr, {}};
  Owned<ibv_qp> qp_{nullptr, nullptr};
  std::shared_ptr<const void> claim_;  // On a caller-owned QP, until it is stopped.
  RequestLimits limits_;
  bool stopped_ = false;
};

}  // namespace portcap
