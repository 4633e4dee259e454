#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "portcap/base/io/timer_queue.h"
#include "portcap/base/rng.h"
#include "portcap/fabric/link/rings.h"
#include "portcap/fabric/uplink.h"
#include "portcap/fabric/verbs/checker.h"
#include "portcap/fabric/verbs/lock.h"
#include "portcap/fabric/verbs/post_delay.h"
#include "portcap/fabric/verbs/unmap_log.h"

namespace portcap::fabric::verbs {

// What a driver's devices run on: the uplink and the rings, time, chance and one lock. Work is done
// by whoever brings it: a thread that posts or polls, the uplink's thread, or the engine's own,
// which serves the timers, and the rings while nobody polls.
//
// The lock guards every verbs object that does not say otherwise. Completion and event queues have
// their own, which are taken after this one, so that waiting never holds up traffic.
class Engine : NonCopyable {
 public:
  // The QPs, by name. Called under the lock.
  class Qps : public link::Rings::Receiver {
   public:
    virtual void ReleasePosts(QpName qp) = 0;
  };

  // The log may be null.
  Engine(std::shared_ptr<Uplink> uplink, Qps& qps, const UnmapLog* unmap_log);

  // One of these comes first. The second is for a single thread, which moves the timer queue.
  Result<void> KeepRealTime();
  void Follow(TimerQueue& timer_queue, std::uint64_t seed);
  void Stop();  // Before the QPs go.

  Uplink& uplink() const { return *uplink_; }
  const VerbsOptions& options() const { return options_; }
  const UnmapLog* unmap_log() const { return unmap_log_; }
  Lock Enter();

  // The program's calls, which need no lock. A poll is BeforePoll and one of the next two.
  void BeforePoll();
  void AfterPoll();
  void AfterEmptyPoll(bool armed);
  void Yield(std::optional<TimePoint>& spinning_since) const;  // If it is time to.
  void BeforeSleep();
  void SendAllPosts();
  void BeforeExit();

  // All below needs the lock.
  link::Rings* rings() { return rings_ && membership_->IsHeld() ? &*rings_ : nullptr; }
  void OnUplinkPacket() { may_spin_.store(false, std::memory_order_relaxed); }
  Qps& qps() { return qps_; }
  Checker& checker() { return checker_; }
  PostDelay& post_delay() { return post_delay_; }
  Rng* jitter() { return jitter_ ? &*jitter_ : nullptr; }

  Duration Now() const;
  Timer After(Duration delay, TimerQueue::Work work);

  // In real time a peer cannot predict it.
  std::uint32_t Random();

  std::uint64_t locked_memory = 0;  // Bytes, under all regions.

 private:
  using Attention = link::Doorbell::Attention;

  link::Doorbell& doorbell() { return ServesRings() ? membership_->doorbell() : own_doorbell_; }
  bool ServesRings() const { return membership_ && membership_->IsHeld(); }
  void Run();
  void Unlock(Lock& lock);
  bool SpinForPackets(Lock& lock);
  Duration NextLook();

  const std::shared_ptr<Uplink> uplink_;
  Qps& qps_;
  const UnmapLog* const unmap_log_;
  const VerbsOptions options_ = uplink_->verbs_options();
  std::shared_ptr<const link::Membership> membership_;  // May be null.
  std::optional<link::Rings> rings_;
  link::Doorbell own_doorbell_;

  std::optional<Rng> seeded_;
  std::optional<Rng> jitter_;
  TimerQueue own_timer_queue_;
  TimerQueue* timer_queue_ = &own_timer_queue_;
  Checker checker_{*uplink_, options_.checks};
  PostDelay post_delay_;

  std::thread thread_;
  std::mutex mutex_;
  std::atomic<int> contenders_ = 0;
  const TimePoint start_ = RealClock().Now();
  // Not put off when a timer stops, so busy QPs wake the thread once a time-out, not once a packet.
  Duration next_look_ = kForever;
  Duration next_tick_{};
  std::atomic<bool> polled_ = false;  // Since the last tick.
  std::atomic<int> empty_polls_ = 0;  // Since the program last armed a CQ, up to a few.
  int sleeps_before_spin_ = 0;
  std::atomic<bool> may_spin_ = false;
  bool stopping_ = false;
};

}  // namespace portcap::fabric::verbs
