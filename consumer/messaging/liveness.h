#pragma once

#include <utility>

#include "portcap/base/clock.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap::messaging {

// Decides when a rail is probed, and when it is taken for dead. A probe is answered by the peer's
// device, so a program that is busy or stopped does not look like a dead rail.
class Liveness {
 public:
  enum class Action { kNone, kProbe, kGiveUp };

  // A rail goes quiet within one interval, is probed after the next, and is given up after a third.
  Liveness(const Clock& clock, Duration timeout, Duration keepalive)
      : clock_(&clock), interval_(timeout / 3), keepalive_(keepalive) {
    Rest();
  }

  TimePoint next_check() const { return next_check_; }

  void OnPosted() {
    posted_ = true;
    if (std::exchange(idle_, false)) next_check_ = TimeAfter(clock_->Now(), interval_);
  }

  // Something that was posted has reached the peer.
  void OnProgress() { progress_ = !idle_; }

  void OnProbeAnswered() {
    probing_ = false;
    progress_ = true;
    if (!posted_) Rest();
  }

  Action Check(TimePoint now) {
    if (now < next_check_) return Action::kNone;
    next_check_ = TimeAfter(now, interval_);
    idle_ = false;
    if (std::exchange(progress_, false)) return Action::kNone;
    if (std::exchange(probing_, true)) return Action::kGiveUp;
    posted_ = false;
    return Action::kProbe;
  }

 private:
  void Rest() {
    idle_ = true;
    progress_ = false;
    next_check_ = TimeAfter(clock_->Now(), keepalive_);
  }

  const Clock* clock_;
  Duration interval_;
  Duration keepalive_;
  TimePoint next_check_;
  bool idle_ = true;
  bool posted_ = false;  // Since the last probe, which covers all that came before it.
  bool progress_ = false;
  bool probing_ = false;
};

}  // namespace portcap::messaging
