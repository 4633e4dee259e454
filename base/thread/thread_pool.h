#pragma once

#include <functional>
#include <memory>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"

namespace portcap {

// Threads for jobs that block. No job waits for another, and they may outlive this. Thread-safe.
class ThreadPool {
 public:
  ThreadPool();
  ~ThreadPool();

  // The thread then waits for `linger`, in case there is another: that costs less than a new one.
  Result<void> Start(std::function<void()> job, Duration linger);

 private:
  struct State;

  static void Work(State& state, Duration linger);

  const std::shared_ptr<State> state_;
};

}  // namespace portcap
