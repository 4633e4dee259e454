#pragma once

#include <mutex>

#include "portcap/fabric/no_cancel.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

// Its holder cannot be cancelled.
class Lock : NoCancel, public std::unique_lock<std::mutex> {
 public:
  explicit Lock(std::mutex& mutex) : unique_lock(mutex) {}
};

}  // namespace portcap::fabric::verbs
