#include "portcap/fabric/link/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace portcap::fabric::link {

void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected, Duration timeout) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(timeout);
  const timespec limit{seconds.count(), (timeout - seconds).count()};
  syscall(SYS_futex, &word, FUTEX_WAIT, expected, timeout == kForever ? nullptr : &limit);
}

void FutexWake(std::atomic<std::uint32_t>& word) { syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

bool Doorbell::IsMarked() const {
  return std::ranges::any_of(marks_, [](const auto& word) { return word != 0; });
}

// Only the sleeper says that it is awake. A waker that did so might die before its system call.
void Doorbell::Wake(std::uint32_t& woken) {
  const std::uint32_t sleep = sleeps_;
  if (sleep % 2 == 0 || sleep == woken) return;
  woken = sleep;
  ++wakeups_;
  FutexWake(wakeups_);
}

void Doorbell::Wake() {
  std::uint32_t never = 0;
  Wake(never);
}

std::uint32_t Doorbell::StartSleep() {
  const std::uint32_t ticket = wakeups_;
  sleeps_ = (sleeps_ + 2) | 1;
  return ticket;
}

void Doorbell::Sleep(std::uint32_t ticket, Duration timeout) {
  if (timeout > Duration::zero()) FutexWait(wakeups_, ticket, timeout);
  sleeps_ &= ~1U;
}

void Doorbell::Reset() {
  attention = Attention::kNone;
  wants_room = 0;
  for (auto& word : marks_) word = 0;
}

}  // namespace portcap::fabric::link
