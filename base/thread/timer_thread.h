#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"

namespace portcap {

// Runs short tasks at set times, whether or not the program is in a call. It has a thread only
// while it has a task. Thread-safe.
class TimerThread {
 public:
  // Gives the delay until its next run, if it wants one.
  using Task = std::function<std::optional<Duration>()>;

  TimerThread();
  ~TimerThread();  // Drops the tasks that have not run.

  // Takes the place of the task that has this key.
  Result<void> Schedule(const void* key, Duration delay, Task task);

 private:
  class Queue;

  const std::shared_ptr<Queue> queue_;
  std::thread thread_;  // Guarded by the queue's mutex.
};

}  // namespace portcap
