#include "portcap/cma/timeline.h"

#include <algorithm>

namespace portcap::cma {
namespace {

Duration Later(Duration now, Duration span) {
  return now + std::clamp(span, Duration::zero(), kForever - now);
}

}  // namespace

Timeline::Slot Timeline::Add(Duration delay, Work work) {
  return work_.emplace(Slot{Later(now_, delay), added_++}, std::move(work)).first->first;
}

Timer Timeline::After(Duration delay, Work work) { return {*this, Add(delay, std::move(work))}; }

void Timeline::Post(Duration delay, Work work) { Add(delay, std::move(work)); }

void Timeline::Advance(Duration span) {
  const Duration end = Later(now_, span);
  while (!work_.empty() && work_.begin()->first.first <= end) {
    const auto due = work_.extract(work_.begin());
    now_ = due.key().first;
    due.mapped()();
  }
  now_ = end;
}

std::optional<Duration> Timeline::UntilNext() const {
  if (work_.empty()) return std::nullopt;
  return work_.begin()->first.first - now_;
}

Timer::~Timer() {
  // Taken out before it is destroyed, since the work may own other timers.
  if (timeline_ != nullptr) const auto work = timeline_->work_.extract(slot_);
}

}  // namespace portcap::cma
