#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap::messaging {

// Polls for a program that has not done so for a few milliseconds. While the program polls or
// sleeps in the library, the thread makes it pay for no system call.
class ProgressThread {
 public:
  ProgressThread() = default;
  ~ProgressThread() { Stop(); }

  // `poll` runs under the lock. It gives false if it cannot go on, and leaves `fd` readable while
  // there is more to do.
  Result<void> Start(int fd, std::function<bool()> poll);
  void Stop();  // Not under the lock.

  // For each of the program's calls.
  std::unique_lock<std::mutex> Lock();

  // The program has polled, under the lock.
  void OnPoll();

 private:
  void Run(int fd, const std::function<bool()>& poll);
  void Sleep(int fd, int timeout_ms) const;

  std::mutex mutex_;
  std::atomic<std::uint64_t> polls_ = 0;
  std::atomic<bool> stopping_ = false;
  bool watching_ = false;  // It sleeps until `fd` is readable. Guarded by mutex_.
  Fd wake_;
  std::thread thread_;
};

}  // namespace portcap::messaging
