#include "portcap/tools/lab/interrupt.h"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>

namespace portcap::lab {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<int> wake_fd = -1;

void OnSignal(int number) {
  caught_signal = number;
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

bool Interrupted() { return caught_signal != 0; }

int InterruptFd() { return wake_fd; }

Error InterruptedError() { return {.code = ErrorCode::kCancelled, .cause = "interrupted"}; }

void ResumeInterrupt() {
  if (!Interrupted()) return;
  std::signal(caught_signal, SIG_DFL);
  std::raise(caught_signal);
}

}  // namespace portcap::lab
