#include "portcap/base/thread/timer_thread.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include "portcap/base/thread/fork.h"
#include "portcap/base/thread/quiet_thread.h"

namespace portcap {

class TimerThread::Queue {
 public:
  // Under the mutex.
  void Put(const void* key, Duration delay, Task task) {
    const TimePoint now = RealClock().Now();
    const TimePoint due = now + std::min(delay, TimePoint::max() - now);
    const auto [place, is_new] = places_.try_emplace(key);
    if (!is_new) tasks_.erase(place->second);
    place->second = tasks_.emplace(due, std::pair(key, std::move(task)));
    if (due < next_wake_) changed.notify_one();
  }

  void Run() {
    std::unique_lock lock(mutex);
    while (!tasks_.empty()) {
      next_wake_ = tasks_.begin()->first;
      if (!closing && RealClock().Now() < next_wake_) {
        changed.wait_until(lock, next_wake_);
        continue;
      }
      auto [key, task] = std::move(tasks_.extract(tasks_.begin()).mapped());
      places_.erase(key);
      const bool runs = !closing;
      // A task, or dropping it, may close a device. That takes a while, and others need not wait.
      lock.unlock();
      std::optional<Duration> again;
      {
        const NoFork no_fork;
        if (runs) again = task();
        if (!again) task = nullptr;
      }
      lock.lock();
      if (again) Put(key, *again, std::move(task));
    }
    running = false;
  }

  std::mutex mutex;  // Guards all below.
  std::condition_variable changed;
  bool running = false;
  bool closing = false;

 private:
  using Tasks = std::multimap<TimePoint, std::pair<const void*, Task>>;

  Tasks tasks_;
  std::map<const void*, Tasks::iterator> places_;
  TimePoint next_wake_;
};

TimerThread::TimerThread() : queue_(std::make_shared<Queue>()) {}

TimerThread::~TimerThread() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(queue_->mutex);
    queue_->closing = true;
  }
  queue_->changed.notify_one();
  // The task that it has just dropped may have been our own last owner.
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

Result<void> TimerThread::Schedule(const void* key, Duration delay, Task task) {
  const std::scoped_lock lock(queue_->mutex);
  if (!queue_->running) {
    if (thread_.joinable()) thread_.join();
    thread_ = PORTCAP_TRY(StartQuietThread([queue = queue_] { queue->Run(); }));
    queue_->running = true;
  }
  queue_->Put(key, delay, std::move(task));
  return {};
}

}  // namespace portcap
