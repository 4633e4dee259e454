#include "portcap/fabric/network_runner.h"

#include "portcap/base/thread/quiet_thread.h"

namespace portcap::fabric {

NetworkRunner::Turn::Turn(NetworkRunner& runner) : runner_(runner), lock_(runner.mutex_) {
  if (runner_.real_time_) runner_.CatchUp();
}

NetworkRunner::Turn::~Turn() {
  if (!runner_.real_time_) return;
  runner_.network_.timer_queue().Advance({});
  if (runner_.NextDue() < runner_.sleeps_until_) runner_.wake_.notify_one();
}

NetworkRunner::~NetworkRunner() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Result<void> NetworkRunner::KeepRealTime() {
  real_time_ = true;
  caught_up_ = RealClock().Now();
  thread_ = PORTCAP_TRY(StartQuietThread([this] { Run(); }));
  return {};
}

void NetworkRunner::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    CatchUp();
    sleeps_until_ = NextDue();
    wake_.wait_until(lock, sleeps_until_);
  }
}

void NetworkRunner::CatchUp() {
  const TimePoint now = RealClock().Now();
  network_.timer_queue().Advance(now - std::exchange(caught_up_, now));
}

TimePoint NetworkRunner::NextDue() {
  const Duration wait = network_.timer_queue().UntilNext().value_or(kForever);
  return caught_up_ + std::min(wait, TimePoint::max() - caught_up_);
}

}  // namespace portcap::fabric
