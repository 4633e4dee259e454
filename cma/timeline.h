#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "portcap/base/clock.h"

namespace portcap::cma {

class Timer;

// Virtual time, and the work that waits for it. Time moves only when the owner moves it, and work
// that is due together runs in the order in which it was asked for. Not thread-safe.
class Timeline {
 public:
  using Work = std::function<void()>;

  Timeline() = default;
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;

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
// timeline.
class [[nodiscard]] Timer {
 public:
  Timer() = default;
  Timer(Timer&& other) noexcept
      : timeline_(std::exchange(other.timeline_, nullptr)), slot_(std::move(other.slot_)) {}
  Timer& operator=(Timer other) noexcept {
    std::swap(timeline_, other.timeline_);
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~Timer();

 private:
  friend class Timeline;
  Timer(Timeline& timeline, Timeline::Slot slot) : timeline_(&timeline), slot_(std::move(slot)) {}

  Timeline* timeline_ = nullptr;
  Timeline::Slot slot_{};
};

}  // namespace portcap::cma
