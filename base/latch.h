#pragma once

#include <atomic>
#include <memory>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// Says that something has happened, once and for good, to any number of threads and event loops.
// Thread-safe.
class Latch {
 public:
  static Result<std::shared_ptr<Latch>> Create();

  void Set();
  bool IsSet() const { return set_.load(std::memory_order_acquire); }

  // Readable once it is set. Only for polling.
  int fd() const { return fd_.get(); }

 private:
  explicit Latch(Fd fd) : fd_(std::move(fd)) {}

  const Fd fd_;
  std::atomic<bool> set_ = false;
};

}  // namespace portcap
