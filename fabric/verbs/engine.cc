#include "portcap/fabric/verbs/engine.h"

#include <cstdlib>

#include "portcap/base/thread/quiet_thread.h"

namespace portcap::fabric::verbs {

Engine::~Engine() {
  if (!thread_.joinable()) return;
  Lock lock = Enter();
  stopping_ = true;
  lock.unlock();
  changed_.notify_one();
  thread_.join();
}

Result<void> Engine::KeepRealTime() {
  thread_ = PORTCAP_TRY(StartQuietThread([this] { RunTimers(); }));
  return {};
}

void Engine::Follow(TimerQueue& timer_queue, std::uint64_t seed) {
  timer_queue_ = &timer_queue;
  seeded_.emplace(seed);
}

// How far the timer queue is behind the real clock.
Duration Engine::Lag() const { return RealClock().Now() - start_ - timer_queue_->now(); }

void Engine::RunTimers() {
  Lock lock = Enter();
  while (!stopping_) {
    timer_queue_->Advance(Lag());
    const std::optional<Duration> wait = timer_queue_->UntilNext();
    next_look_ = wait ? timer_queue_->now() + *wait : kForever;
    if (wait) {
      changed_.wait_until(lock, start_ + next_look_);
    } else {
      changed_.wait(lock);
    }
  }
}

// Counted from the real time, so that a process that was stopped does not use up all its retries.
Timer Engine::After(Duration delay, TimerQueue::Work work) {
  if (seeded_) return timer_queue_->After(delay, std::move(work));
  delay += Lag();
  if (timer_queue_->now() + delay < next_look_) {
    next_look_ = timer_queue_->now() + delay;
    changed_.notify_one();
  }
  return timer_queue_->After(delay, std::move(work));
}

std::uint32_t Engine::Random() {
  return seeded_ ? static_cast<std::uint32_t>(seeded_->Next()) : arc4random();
}

}  // namespace portcap::fabric::verbs
