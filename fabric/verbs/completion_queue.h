#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>

#include "portcap/fabric/transport/fifo.h"
#include "portcap/fabric/verbs/context.h"

namespace portcap::fabric::verbs {

struct CompChannel : ibv_comp_channel, NonCopyable {
  CompChannel(ibv_context* owner, std::shared_ptr<EventQueue> queue)
      : ibv_comp_channel{.context = owner, .fd = queue->fd()}, events(std::move(queue)) {}

  static CompChannel* Of(ibv_comp_channel* channel) { return static_cast<CompChannel*>(channel); }

  const std::shared_ptr<EventQueue> events;
  int& users = refcnt;
};

struct Completion {
  ibv_wc wc{};
  bool solicited = false;

  // As on hardware, a send queue gets its slots back only when a completion is polled.
  std::shared_ptr<std::atomic<std::uint32_t>> free_slots;
  std::uint32_t slots = 0;
};

// Only Add needs the engine's lock.
class Cq : public ibv_cq_ex, NonCopyable {
 public:
  Cq(Context& owner, const ibv_cq_init_attr_ex& attributes);

  static Cq* Of(ibv_cq* cq) { return static_cast<Cq*>(reinterpret_cast<ibv_cq_ex*>(cq)); }
  static Cq* Of(ibv_cq_ex* cq) { return static_cast<Cq*>(cq); }
  ibv_cq* plain() { return ibv_cq_ex_to_cq(this); }

  // One too many is lost. It breaks the queue for good, and then the QPs that use it.
  void Add(Completion completion);

  // How many were taken, or -EOVERFLOW once a broken queue is empty.
  int Poll(std::span<ibv_wc> out);

  // Drops the completions of that QP.
  void Purge(std::uint32_t qp_number);

  void Arm(bool solicited_only);
  int Resize(int entries);

  // The extended way to poll. One thread at a time is between a start and its end.
  int StartPoll();
  int NextPoll();
  void EndPoll() { poller_.unlock(); }
  const ibv_wc& current() const { return current_; }

  int users = 0;

 private:
  enum class Armed { kNo, kForSolicited, kForAny };

  bool IsSpunOn();
  int Take(std::span<ibv_wc> out);
  void Reorder(Rng& rng);
  void Overrun(const ibv_wc& lost);
  void FailQps();

  Context& owner_;
  const Use<CompChannel> channel_;
  const bool ignores_overrun_;
  Timer aftermath_;  // The QP that overruns is in mid-step, so it fails a moment later.

  std::mutex mutex_;  // Guards changes to these three, and `cqe`.
  Fifo<Completion> completions_;
  std::atomic<Armed> armed_ = Armed::kNo;
  bool broken_ = false;

  std::atomic<bool> has_completions_ = false;  // Lets an empty poll go without a lock.
  std::atomic<int> empty_polls_ = 0;

  std::mutex poller_;
  ibv_wc current_{};  // Guarded by poller_.
};

// The context's slots.
ibv_cq_ex* CreateCqEx(ibv_context* context, ibv_cq_init_attr_ex* attributes);
int PollCq(ibv_cq* cq, int room, ibv_wc* out);
int ReqNotifyCq(ibv_cq* cq, int solicited_only);

}  // namespace portcap::fabric::verbs
