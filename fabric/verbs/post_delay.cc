#include "portcap/fabric/verbs/post_delay.h"

#include <fmt/core.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "portcap/base/file.h"
#include "portcap/fabric/verbs/engine.h"

namespace portcap::fabric::verbs {
namespace {

using namespace std::chrono_literals;

// A program that keeps running into the limit has only some of its requests held: the first few,
// and then as many as cost it a fiftieth of its time.
constexpr int kDebtForDelay = 50;
constexpr Duration kMaxDebt = 32 * kDebtForDelay * PostDelay::kLimit;

constexpr Duration kLongestWaitForCpu = 250ms;

bool IsRunnable(pid_t thread) {
  const std::string status = ReadFile(fmt::format("/proc/self/task/{}/stat", thread)).value_or("");
  const std::size_t end_of_name = status.rfind(')');
  return end_of_name != std::string::npos && status.substr(end_of_name).starts_with(") R");
}

}  // namespace

bool PostDelay::Hold(QpName qp, bool checked) {
  const Duration jitter = Jitter();
  if (jitter == 0ns && !checked) return false;
  const Duration now = engine_.Now();
  if (jitter == 0ns && repaid_at_ - now > kMaxDebt) return false;

  // A forked child has another engine.
  thread_local std::pair<const Engine*, Poster> own;
  if (std::exchange(own.first, &engine_) != &engine_) {
    own.second.id = gettid();
    pthread_getcpuclockid(pthread_self(), &own.second.cpu_clock);
  }
  if (held_.empty() || poster_.id != own.second.id) poster_ = own.second;
  if (held_.empty()) {
    held_since_ = now;
    StartTimer(kLimit);
  }
  held_.push_back({qp, now + jitter});
  holds_any_ = true;
  return true;
}

// None for half of all posts. The others spread evenly over the powers of two.
Duration PostDelay::Jitter() {
  Rng* rng = engine_.jitter();
  return rng == nullptr || rng->OneIn(2) ? 0ns : rng->UpTo(kLimit / (1 << rng->Below(10)));
}

void PostDelay::OnWait() { Release(engine_.jitter() != nullptr ? engine_.Now() : kForever); }

void PostDelay::Release(Duration now) {
  releasing_.clear();
  releasing_.swap(held_);
  for (const Held& held : releasing_) {
    held.not_before <= now ? release_(held.qp) : held_.push_back(held);
  }
  if (!held_.empty()) return;
  holds_any_ = false;
  timer_ = {};
}

void PostDelay::StartTimer(Duration delay) {
  timer_ = engine_.After(delay, [this, delay] { OnTimer(delay); });
}

void PostDelay::OnTimer(Duration delay) {
  const Duration now = engine_.Now();
  if (now - held_since_ < kLongestWaitForCpu && PosterAwaitsCpu()) {
    return StartTimer(std::min(2 * delay, 32 * kLimit));
  }
  const std::uint64_t findings = engine_.checker().findings();
  ReleaseAll();
  if (engine_.checker().findings() == findings) {
    repaid_at_ =
        std::max(repaid_at_, now) + kDebtForDelay * std::min(now - held_since_, kLongestWaitForCpu);
  }
}

// On a busy machine, it may not have come to its next line yet.
bool PostDelay::PosterAwaitsCpu() {
  timespec used{};
  if (!IsRunnable(poster_.id) || clock_gettime(poster_.cpu_clock, &used) != 0) return false;
  const Duration now = std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
  if (!poster_.cpu_time) poster_.cpu_time = now;
  return now - *poster_.cpu_time < kLimit / 2;
}

}  // namespace portcap::fabric::verbs
