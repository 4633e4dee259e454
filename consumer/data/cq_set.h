#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <list>
#include <memory>
#include <span>

#include "portcap/provider/domain.h"

namespace portcap {

// Completion queues of one open device, and the completion channel that they share. Several drivers
// cannot resize a CQ, so a larger one is added when those that exist are spoken for.
class CqSet {
 public:
  class Cq {
   public:
    Cq(Owned<ibv_cq> queue, int entries) : queue_(std::move(queue)), free_entries_(entries) {}

    ibv_cq* get() const { return queue_.get(); }

    // As ibv_poll_cq.
    int Poll(std::span<ibv_wc> into) {
      const int count = ibv_poll_cq(get(), static_cast<int>(into.size()), into.data());
      if (count > 0) expects_event_ = armed_;
      return count;
    }

   private:
    friend class CqSet;

    Owned<ibv_cq> queue_;
    std::atomic<int> free_entries_;
    bool armed_ = false;
    bool expects_event_ = false;
  };

  // One QP's entries in a CQ. It must not outlive the set, but may be destroyed on any thread.
  struct ReturnEntries {
    int entries;
    void operator()(Cq* cq) const { cq->free_entries_ += entries; }
  };
  using Share = std::unique_ptr<Cq, ReturnEntries>;

  // The first CQ has at least `first_size` entries.
  static Result<std::shared_ptr<CqSet>> Create(std::shared_ptr<const Domain> domain,
                                               bool with_channel, int first_size = 0);

  const ibv_context* context() const { return domain_->pd()->context; }
  std::list<Cq>& cqs() { return cqs_; }

  Result<Share> Reserve(int entries);

  bool has_channel() const { return channel_ != nullptr; }
  int event_fd() const { return channel_ ? channel_->fd : -1; }

  // Asks for an event at each CQ's next completion. To save a system call, it takes the events that
  // have come only if a poll has given cause to expect one, or ExpectEvents has been called.
  Result<void> Arm();
  void ExpectEvents();

 private:
  CqSet(std::shared_ptr<const Domain> domain, int first_size)
      : domain_(std::move(domain)), next_size_(first_size) {}

  Result<void> TakeEvents();

  std::shared_ptr<const Domain> domain_;
  int next_size_;
  Owned<ibv_comp_channel> channel_{nullptr, nullptr};
  std::list<Cq> cqs_;
};

}  // namespace portcap
