#pragma once

#include <pthread.h>

#include <utility>

namespace portcap::fabric {

// Programs cancel threads that use RDMA. While this lives, that waits, so that no change is left
// half made although it makes system calls that are cancellation points.
class NoCancel {
 public:
  NoCancel() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  NoCancel(NoCancel&& other) noexcept
      : before_(std::exchange(other.before_, PTHREAD_CANCEL_DISABLE)) {}
  NoCancel& operator=(NoCancel&&) = delete;
  ~NoCancel() {
    if (before_ == PTHREAD_CANCEL_ENABLE) pthread_setcancelstate(before_, nullptr);
  }

 private:
  int before_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace portcap::fabric
