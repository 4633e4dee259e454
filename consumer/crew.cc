#include "portcap/consumer/crew.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "portcap/base/thread/quiet_thread.h"

namespace portcap {

struct Crew::Bench {
  std::mutex mutex;  // Guards all below.
  std::condition_variable changed;
  std::vector<std::function<void()>> jobs;  // Never more than there are threads to take them.
  std::size_t idle = 0;
  bool dismissed = false;
};

Crew::Crew() : bench_(std::make_shared<Bench>()) {}

Crew::~Crew() {
  const std::scoped_lock lock(bench_->mutex);
  bench_->dismissed = true;
  bench_->changed.notify_all();
}

Result<void> Crew::Start(std::function<void()> job, Duration linger) {
  {
    const std::scoped_lock lock(bench_->mutex);
    if (bench_->jobs.size() == bench_->idle) {
      PORTCAP_TRY(StartQuietThread([bench = bench_, linger] { Work(*bench, linger); })).detach();
      ++bench_->idle;
    }
    bench_->jobs.push_back(std::move(job));
  }
  bench_->changed.notify_one();
  return {};
}

void Crew::Work(Bench& bench, Duration linger) {
  const Duration rest = std::min<Duration>(linger, std::chrono::hours(1));
  std::unique_lock lock(bench.mutex);
  while (true) {
    bench.changed.wait_for(lock, rest, [&] { return !bench.jobs.empty() || bench.dismissed; });
    --bench.idle;
    if (bench.jobs.empty()) return;
    std::function<void()> job = std::move(bench.jobs.back());
    bench.jobs.pop_back();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    ++bench.idle;
  }
}

}  // namespace portcap
