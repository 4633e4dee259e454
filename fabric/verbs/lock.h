#pragma once

#include <atomic>
#include <mutex>

#include "portcap/fabric/no_cancel.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

// Its holder cannot be cancelled.
class Lock : NoCancel, public std::unique_lock<std::mutex> {
 public:
  explicit Lock(std::mutex& mutex) : unique_lock(mutex) {}

  // Counts in `contenders` while it waits.
  Lock(std::mutex& mutex, std::atomic<int>& contenders) : unique_lock(mutex, std::try_to_lock) {
    if (owns_lock()) return;
    ++contenders;
    lock();
    --contenders;
  }
};

}  // namespace portcap::fabric::verbs
