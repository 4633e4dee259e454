#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "portcap/base/io/timer_queue.h"
#include "portcap/base/rng.h"
#include "portcap/fabric/uplink.h"
#include "portcap/fabric/verbs/lock.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

// What a driver's devices run on: the uplink, time, chance and one lock. Work is done by whoever
// brings it: the thread that posts, the uplink's thread, or the timers'.
//
// The lock guards every verbs object that does not say otherwise. Completion and event queues have
// their own, which are taken after this one, so that polling and waiting never hold up traffic.
class Engine : NonCopyable {
 public:
  explicit Engine(std::shared_ptr<Uplink> uplink) : uplink_(std::move(uplink)) {}
  ~Engine();

  // One of these comes first. The second is for a single thread, which moves the timer queue.
  Result<void> KeepRealTime();
  void Follow(TimerQueue& timer_queue, std::uint64_t seed);

  Uplink& uplink() const { return *uplink_; }
  Lock Enter() { return Lock(mutex_); }

  // The timer is used, and its work runs, under the lock.
  Timer After(Duration delay, TimerQueue::Work work);

  // In real time a peer cannot predict it.
  std::uint32_t Random();

 private:
  void RunTimers();
  Duration Lag() const;

  const std::shared_ptr<Uplink> uplink_;
  std::optional<Rng> seeded_;
  TimerQueue own_timer_queue_;
  TimerQueue* timer_queue_ = &own_timer_queue_;

  std::thread thread_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const TimePoint start_ = RealClock().Now();
  // Not put off when a timer stops, so busy QPs wake the thread once a time-out, not once a packet.
  Duration next_look_ = kForever;
  bool stopping_ = false;
};

}  // namespace portcap::fabric::verbs
