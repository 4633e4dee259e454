#include "portcap/base/thread/thread_pool.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "portcap/base/thread/quiet_thread.h"

namespace portcap {

struct ThreadPool::State {
  std::mutex mutex;  // Guards all below.
  std::condition_variable changed;
  std::vector<std::function<void()>> jobs;  // Never more than there are threads to take them.
  std::size_t idle = 0;
  bool stopping = false;
};

ThreadPool::ThreadPool() : state_(std::make_shared<State>()) {}

ThreadPool::~ThreadPool() {
  const std::scoped_lock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
}

Result<void> ThreadPool::Start(std::function<void()> job, Duration linger) {
  {
    const std::scoped_lock lock(state_->mutex);
    if (state_->jobs.size() == state_->idle) {
      PORTCAP_TRY(StartQuietThread([state = state_, linger] { Work(*state, linger); })).detach();
      ++state_->idle;
    }
    state_->jobs.push_back(std::move(job));
  }
  state_->changed.notify_one();
  return {};
}

void ThreadPool::Work(State& state, Duration linger) {
  const Duration idle_timeout = std::min<Duration>(linger, std::chrono::hours(1));
  std::unique_lock lock(state.mutex);
  while (true) {
    state.changed.wait_for(lock, idle_timeout,
                           [&] { return !state.jobs.empty() || state.stopping; });
    --state.idle;
    if (state.jobs.empty()) return;
    std::function<void()> job = std::move(state.jobs.back());
    state.jobs.pop_back();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    ++state.idle;
  }
}

}  // namespace portcap
