#include "portcap/base/process/interrupt.h"

#include <sys/eventfd.h>
#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace portcap {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<int> wake_fd = -1;

void OnSignal(int number) {
  if (number != SIGALRM || caught_signal == 0) caught_signal = number;
  eventfd_write(wake_fd, 1);
}

}  // namespace

void CatchInterrupts() {
  wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    // One that was ignored, as under nohup, stays so.
    if (std::signal(number, OnSignal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

void InterruptAfter(Duration limit) {
  constexpr std::int64_t kPerSecond = 1'000'000;
  // A timer of zero would never fire.
  const std::int64_t microseconds =
      std::max<std::int64_t>(std::chrono::ceil<std::chrono::microseconds>(limit).count(), 1);
  const itimerval timer{.it_value = {microseconds / kPerSecond, microseconds % kPerSecond}};
  std::signal(SIGALRM, OnSignal);
  setitimer(ITIMER_REAL, &timer, nullptr);
}

bool Interrupted() { return caught_signal != 0; }

bool OutOfTime() { return caught_signal == SIGALRM; }

int InterruptFd() { return wake_fd; }

Error InterruptedError() {
  if (OutOfTime())
    return {ErrorCode::kTimedOut, "the run's time limit passed", "raise --run-timeout"};
  return {.code = ErrorCode::kCancelled, .cause = "interrupted"};
}

void ResumeInterrupt() {
  if (!Interrupted() || OutOfTime()) return;
  std::signal(caught_signal, SIG_DFL);
  std::raise(caught_signal);
}

}  // namespace portcap
