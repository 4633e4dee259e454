#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "portcap/fabric/core.h"

namespace portcap::fabric {

// A core that threads take turns at, and the thread that keeps it up with the real clock.
class Runtime {
 public:
  // The right to use the core. In real time, all that is due runs as a turn starts and as it ends,
  // so an exchange that takes no time never waits for another thread.
  class Turn {
   public:
    explicit Turn(Runtime& runtime);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    Core* operator->() const { return &runtime_.core_; }
    Core& operator*() const { return runtime_.core_; }

   private:
    Runtime& runtime_;
    std::scoped_lock<std::mutex> lock_;
  };

  // Time stands still until KeepRealTime.
  Runtime(Description description, std::shared_ptr<Tap> tap)
      : core_(std::move(description), std::move(tap)) {}
  ~Runtime();

  // At most once, before the runtime is shared.
  Result<void> KeepRealTime();
  bool real_time() const { return real_time_; }

  Turn TakeTurn() { return Turn(*this); }

 private:
  void Run();
  void CatchUp();
  TimePoint NextDue();

  bool real_time_ = false;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable wake_;
  Core core_;  // Guarded by mutex_, like all below.
  TimePoint caught_up_;
  TimePoint sleeps_until_;
  bool stopping_ = false;
};

}  // namespace portcap::fabric
