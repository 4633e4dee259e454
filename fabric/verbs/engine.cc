#include "portcap/fabric/verbs/engine.h"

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

Result<void> Engine::Start() {
  thread_ = PORTCAP_TRY(StartQuietThread([this] { RunTimers(); }));
  return {};
}

void Engine::RunTimers() {
  Lock lock = Enter();
  while (!stopping_) {
    const TimePoint now = RealClock().Now();
    if (!next_look_) {
      changed_.wait(lock);
    } else if (const TimePoint look = *next_look_; now < look) {
      changed_.wait_until(lock, look);
    } else if (schedule_.empty()) {
      next_look_.reset();
    } else if (const auto [due, timer] = *schedule_.begin(); now < due) {
      next_look_ = due;
    } else {
      timer->Stop();
      timer->action_();
    }
  }
}

void Timer::Start(Duration delay) {
  Stop();
  const TimePoint due = RealClock().Now() + delay;
  place_ = engine_.schedule_.emplace(due, this);
  if (engine_.next_look_ && *engine_.next_look_ <= due) return;
  engine_.next_look_ = due;
  engine_.changed_.notify_one();
}

void Timer::Stop() {
  if (place_) engine_.schedule_.erase(*place_);
  place_.reset();
}

}  // namespace portcap::fabric::verbs
