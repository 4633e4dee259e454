#include "portcap/fabric/runtime.h"

#include "portcap/base/thread/quiet_thread.h"

namespace portcap::fabric {

Runtime::Turn::Turn(Runtime& runtime) : runtime_(runtime), lock_(runtime.mutex_) {
  if (runtime_.real_time_) runtime_.CatchUp();
}

Runtime::Turn::~Turn() {
  if (!runtime_.real_time_) return;
  runtime_.core_.timeline().Advance({});
  if (runtime_.NextDue() < runtime_.sleeps_until_) runtime_.wake_.notify_one();
}

Runtime::~Runtime() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

Result<void> Runtime::KeepRealTime() {
  real_time_ = true;
  caught_up_ = RealClock().Now();
  thread_ = PORTCAP_TRY(StartQuietThread([this] { Run(); }));
  return {};
}

void Runtime::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    CatchUp();
    sleeps_until_ = NextDue();
    wake_.wait_until(lock, sleeps_until_);
  }
}

void Runtime::CatchUp() {
  const TimePoint now = RealClock().Now();
  core_.timeline().Advance(now - std::exchange(caught_up_, now));
}

TimePoint Runtime::NextDue() {
  const Duration wait = core_.timeline().UntilNext().value_or(kForever);
  return caught_up_ + std::min(wait, TimePoint::max() - caught_up_);
}

}  // namespace portcap::fabric
