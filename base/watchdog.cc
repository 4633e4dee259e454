#include "portcap/base/watchdog.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace portcap {
namespace {

// How long the next job waits behind a slow one before it gets a thread of its own.
constexpr std::chrono::milliseconds kSlowJob(50);

struct JobQueue {
  std::mutex mutex;
  std::condition_variable all_finished;
  std::vector<std::function<void()>> jobs;  // Guarded by mutex, like all below.
  std::vector<bool> finished;
  std::size_t unstarted = 0;  // The first job that no worker has taken.
  std::size_t unfinished = 0;
  TimePoint last_start;
};

void Work(const std::shared_ptr<JobQueue>& queue) {
  std::unique_lock lock(queue->mutex);
  while (queue->unstarted < queue->jobs.size()) {
    const std::size_t index = queue->unstarted++;
    queue->last_start = RealClock().Now();
    std::function<void()> job = std::exchange(queue->jobs[index], nullptr);
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    queue->finished[index] = true;
    if (--queue->unfinished == 0) queue->all_finished.notify_one();
  }
}

void AddWorker(const std::shared_ptr<JobQueue>& queue) {
  try {
    std::thread(Work, queue).detach();
  } catch (const std::system_error&) {
    Work(queue);  // Out of threads: an answer without the time limit beats none.
  }
}

}  // namespace

std::vector<bool> RunWithWatchdog(std::vector<std::function<void()>> jobs, Duration timeout) {
  const auto queue = std::make_shared<JobQueue>();
  queue->finished.resize(jobs.size());
  queue->unfinished = jobs.size();
  queue->jobs = std::move(jobs);

  std::unique_lock lock(queue->mutex);
  while (queue->unfinished > 0) {
    const Duration stalled = RealClock().Now() - queue->last_start;
    if (queue->unstarted == queue->jobs.size()) {
      if (stalled >= timeout) break;
    } else if (queue->unstarted == 0 || stalled >= kSlowJob) {
      lock.unlock();
      AddWorker(queue);
      lock.lock();
    }
    queue->all_finished.wait_for(lock, kSlowJob, [&] { return queue->unfinished == 0; });
  }
  return queue->finished;
}

}  // namespace portcap
