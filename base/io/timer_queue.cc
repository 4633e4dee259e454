#include "portcap/base/io/timer_queue.h"

#include <algorithm>

namespace portcap {
namespace {

Duration Later(Duration now, Duration span) {
  return now + std::clamp(span, Duration::zero(), kForever - now);
}

}  // namespace

TimerQueue::Slot TimerQueue::Add(Duration delay, Work work) {
  return work_.emplace(Slot{Later(now_, delay), added_++}, std::move(work)).first->first;
}

Timer TimerQueue::After(Duration delay, Work work) { return {*this, Add(delay, std::move(work))}; }

void TimerQueue::Post(Duration delay, Work work) { Add(delay, std::move(work)); }

void TimerQueue::Advance(Duration span) {
  const Duration end = Later(now_, span);
  while (!work_.empty() && work_.begin()->first.first <= end) {
    const auto due = work_.extract(work_.begin());
    now_ = due.key().first;
    due.mapped()();
  }
  now_ = end;
}

std::optional<Duration> TimerQueue::UntilNext() const {
  if (work_.empty()) return std::nullopt;
  return work_.begin()->first.first - now_;
}

Timer::~Timer() {
  // Taken out before it is destroyed, since the work may own other timers.
  if (timer_queue_ != nullptr) const auto work = timer_queue_->work_.extract(slot_);
}

}  // namespace portcap
