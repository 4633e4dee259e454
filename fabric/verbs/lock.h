#pragma once

#include <pthread.h>

#include <mutex>

#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

// Programs cancel threads that use verbs. That must wait while a change is half made, although the
// change makes system calls that are cancellation points.
class NoCancel : Pinned {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~NoCancel() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

// Its holder cannot be cancelled.
class Lock : NoCancel, public std::unique_lock<std::mutex> {
 public:
  explicit Lock(std::mutex& mutex) : unique_lock(mutex) {}
};

}  // namespace portcap::fabric::verbs
