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
constexpr std::chrono::milliseconds kPatience(50);

struct Board {
  std::mutex mutex;
  std::condition_variable all_finished;
  std::vector<std::function<void()>> jobs;  // Guarded by mutex, like all below.
  std::vector<bool> finished;
  std::size_t unstarted = 0;  // The first job that no worker has taken.
  std::size_t unfinished = 0;
  TimePoint last_start;
};

void Work(const std::shared_ptr<Board>& board) {
  std::unique_lock lock(board->mutex);
  while (board->unstarted < board->jobs.size()) {
    const std::size_t index = board->unstarted++;
    board->last_start = RealClock().Now();
    std::function<void()> job = std::exchange(board->jobs[index], nullptr);
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    board->finished[index] = true;
    if (--board->unfinished == 0) board->all_finished.notify_one();
  }
}

void AddWorker(const std::shared_ptr<Board>& board) {
  try {
    std::thread(Work, board).detach();
  } catch (const std::system_error&) {
    Work(board);  // Out of threads: an answer without the time limit beats none.
  }
}

}  // namespace

std::vector<bool> RunWithWatchdog(std::vector<std::function<void()>> jobs, Duration timeout) {
  const auto board = std::make_shared<Board>();
  board->finished.resize(jobs.size());
  board->unfinished = jobs.size();
  board->jobs = std::move(jobs);

  std::unique_lock lock(board->mutex);
  while (board->unfinished > 0) {
    const Duration stalled = RealClock().Now() - board->last_start;
    if (board->unstarted == board->jobs.size()) {
      if (stalled >= timeout) break;
    } else if (board->unstarted == 0 || stalled >= kPatience) {
      lock.unlock();
      AddWorker(board);
      lock.lock();
    }
    board->all_finished.wait_for(lock, kPatience, [&] { return board->unfinished == 0; });
  }
  return board->finished;
}

}  // namespace portcap
