#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "portcap/fabric/network.h"

namespace portcap::fabric {

// A network that threads take turns at, and the thread that keeps it up with the real clock.
class NetworkRunner {
 public:
  // The right to use the network. In real time, all that is due runs as a turn starts and as it
  // ends, so an exchange that takes no time never waits for another thread.
  class Turn {
   public:
    explicit Turn(NetworkRunner& runner);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    Network* operator->() const { return &runner_.network_; }
    Network& operator*() const { return runner_.network_; }

   private:
    NetworkRunner& runner_;
    std::scoped_lock<std::mutex> lock_;
  };

  // Time stands still until KeepRealTime.
  NetworkRunner(Description description, std::shared_ptr<Tap> tap)
      : network_(std::move(description), std::move(tap)) {}
  ~NetworkRunner();

  // At most once, before the runner is shared.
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
  Network network_;  // Guarded by mutex_, like all below.
  TimePoint caught_up_;
  TimePoint sleeps_until_;
  bool stopping_ = false;
};

}  // namespace portcap::fabric
