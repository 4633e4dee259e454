#pragma once

#include <chrono>
#include <stop_token>

#include "portcap/base/clock.h"

namespace portcap {

inline constexpr Duration kDefaultTimeout = std::chrono::seconds(10);

// How long a call may block, and what may end it sooner: `5s`, `kForever` or `{5s, stop}`. The call
// then fails with kTimedOut or kCancelled. A time of zero takes only what is ready.
struct Wait {
  Wait() = default;
  template <typename Rep, typename Period>
  // NOLINTNEXTLINE(google-explicit-constructor): a bare time is the usual argument.
  Wait(std::chrono::duration<Rep, Period> limit, std::stop_token token = {})
      : timeout(limit), stop(std::move(token)) {}

  Duration timeout = kDefaultTimeout;
  std::stop_token stop;
};

}  // namespace portcap
