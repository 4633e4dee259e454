#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "portcap/base/clock.h"

namespace portcap {

class Timer;

// Virtual time, and the work that waits for it. Time moves only when the owner moves it, and work
// that is due together runs in the order in which it was asked for. Not thread-safe.
class TimerQueue {
 public:
  using Work = std::function<void()>;

  TimerQueue() = default;
  TimerQueue(const TimerQueue&) = delete;
  TimerQueue& operator=(const TimerQueue&) = delete;

  // Since the start.
  Duration now() const { return now_; }

  // The work never runs inside these calls, even with no delay.
  Timer After(Duration delay, Work work);
  void Post(Duration delay, Work work);  // Cannot be called off.

  // Runs all that falls due in this span, including what that work adds.
  void Advance(Duration span);

  // How long until something is due. Empty if nothing waits.
  std::optional<Duration> UntilNext() const;

  std::size_t pending() const { return work_.size(); }

 private:
  friend class Timer;
  using Slot = std::pair<Duration, std::uint64_t>;

  Slot Add(Duration delay, Work work);

  Duration now_{};
  std::uint64_t added_ = 0;
  std::map<Slot, Work> work_;
};

// Calls its work off when destroyed or replaced, which the work itself may do. Must not outlive its
// timer queue.
class [[nodiscard]] Timer {
 public:
  Timer() = default;
  Timer(Timer&& other) noexcept
      : timer_queue_(std::exchange(other.timer_queue_, nullptr)), slot_(std::move(other.slot_)) {}
  Timer& operator=(Timer other) noexcept {
    std::swap(timer_queue_, other.timer_queue_);
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~Timer();

 private:
  friend class TimerQueue;
  Timer(TimerQueue& timer_queue, TimerQueue::Slot slot)
      : timer_queue_(&timer_queue), slot_(std::move(slot)) {}

  TimerQueue* timer_queue_ = nullptr;
  TimerQueue::Slot slot_{};
};

}  // namespace portcap
