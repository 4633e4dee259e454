#include "portcap/consumer/data/keepalive.h"

#include <utility>

namespace portcap {

Keepalive::Action Keepalive::Check(const Observed& now) {
  next_check_ = Deadline(interval_ / 2, *clock_);
  if (std::exchange(signs_of_life_, now.signs_of_life) != now.signs_of_life) {
    was_waiting_ = false;
    return Action::kNone;
  }
  if (!std::exchange(was_waiting_, true) || !now.awaits_answer) asked_ = next_check_;
  if (!now.awaits_answer) return Action::kProbe;
  const bool overdue =
      now.allowance != kForever && (asked_.Elapsed() - now.allowance) / 2 >= interval_;
  return overdue ? Action::kGiveUp : Action::kNone;
}

}  // namespace portcap
