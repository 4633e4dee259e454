#pragma once

#include <cstdint>

#include "portcap/base/clock.h"

namespace portcap {

// Decides when a silent peer is probed, and when it is taken for dead. It reads the clock only
// between requests: it compares a count of signs of life twice in each interval.
class Keepalive {
 public:
  enum class Action { kNone, kProbe, kGiveUp };

  struct Observed {
    std::uint64_t signs_of_life = 0;
    bool awaits_answer = false;

    // How much longer than usual an answer may take. kForever where the device itself gives up.
    Duration allowance = kForever;
  };

  Keepalive(Duration interval, const Clock& clock)
      : interval_(interval),
        clock_(&clock),
        next_check_(interval / 2, clock),
        asked_(next_check_) {}

  const Deadline& next_check() const { return next_check_; }
  Duration unanswered_for() const { return asked_.Elapsed(); }

  // Once next_check() has passed.
  Action Check(const Observed& now);

 private:
  Duration interval_;
  const Clock* clock_;
  Deadline next_check_;
  Deadline asked_;  // Since when a request has been seen to wait, with no sign of life.
  bool was_waiting_ = false;
  std::uint64_t signs_of_life_ = 0;
};

}  // namespace portcap
