#include "portcap/fabric/verbs/engine.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "portcap/base/thread/quiet_thread.h"

namespace portcap::fabric::verbs {
namespace {

using namespace std::chrono_literals;

// While the program polls, senders do not wake the thread. It looks this often whether that is
// over.
constexpr Duration kTick = 1ms;

// An event loop polls a few times too before it sleeps.
constexpr int kEmptyPollsOfSpinner = 4;

}  // namespace

Engine::Engine(std::shared_ptr<Uplink> uplink, Qps& qps, const UnmapLog* unmap_log)
    : uplink_(std::move(uplink)),
      qps_(qps),
      unmap_log_(unmap_log),
      jitter_(options_.jitter_seed),
      post_delay_(*this, [&qps](QpName qp) { qps.ReleasePosts(qp); }) {}

Result<void> Engine::KeepRealTime() {
  membership_ = uplink_->OpenRings();
  if (membership_) rings_.emplace(membership_, qps_);
  thread_ = PORTCAP_TRY(StartQuietThread([this] { Run(); }));
  return {};
}

void Engine::Follow(TimerQueue& timer_queue, std::uint64_t seed) {
  timer_queue_ = &timer_queue;
  seeded_.emplace(seed);
}

void Engine::Stop() {
  if (!thread_.joinable()) return;
  Lock lock = Enter();
  stopping_ = true;
  doorbell().Wake();
  lock.unlock();
  thread_.join();
}

Lock Engine::Enter() { return {mutex_, contenders_}; }

void Engine::BeforePoll() {
  if (!post_delay_.holds_any() && !doorbell().IsMarked()) return;
  const Lock lock = Enter();
  if (post_delay_.holds_any()) post_delay_.OnWait();
  if (!doorbell().IsMarked()) return;
  rings_->Receive();
  may_spin_.store(rings_->LeavesCoresForPeers(), std::memory_order_relaxed);
}

// The program may now spin on its memory, or exit on what it has learnt. So what came unannounced
// is taken, and the packets that go with the completion must have left.
void Engine::AfterPoll() {
  const Lock lock = Enter();
  if (ServesRings()) {
    polled_.store(true, std::memory_order_relaxed);
    Attention polling = Attention::kPolling;
    if (doorbell().attention == polling &&
        doorbell().attention.compare_exchange_strong(polling, Attention::kBetweenPolls)) {
      rings_->Receive();
    }
  }
  uplink_->Flush();
}

void Engine::AfterEmptyPoll(bool armed) {
  if (armed || !ServesRings()) return;
  if (empty_polls_ < kEmptyPollsOfSpinner && ++empty_polls_ < kEmptyPollsOfSpinner) return;
  if (!polled_) polled_ = true;
  std::atomic<Attention>& attention = doorbell().attention;
  if (attention != Attention::kPolling &&
      attention.exchange(Attention::kPolling) == Attention::kNone) {
    doorbell().Wake();  // To start its ticks.
  }
}

// The packet may need the core that the poller spins on.
void Engine::Yield(std::optional<TimePoint>& spinning_since) const {
  constexpr Duration kLongestSpin = 250us;
  if (may_spin_.load(std::memory_order_relaxed)) {
    const TimePoint now = RealClock().Now();
    if (!spinning_since) spinning_since = now;
    if (now - *spinning_since < kLongestSpin) return;
  }
  sched_yield();
}

void Engine::BeforeSleep() {
  empty_polls_ = 0;
  if (ServesRings()) doorbell().attention = Attention::kNone;
  BeforePoll();
}

void Engine::SendAllPosts() {
  if (!post_delay_.holds_any()) return;
  const Lock lock = Enter();
  post_delay_.ReleaseAll();
}

// The lock may be this thread's own, if a signal handler exits.
void Engine::BeforeExit() {
  const NoCancel no_cancel;
  std::unique_lock lock(mutex_, std::defer_lock);
  ++contenders_;
  for (const Deadline deadline(2s); !lock.try_lock() && !deadline.Passed();) {
    std::this_thread::sleep_for(50us);
  }
  --contenders_;
  if (!lock) return;
  post_delay_.ReleaseAll();
  uplink_->Flush();
}

void Engine::Run() {
  Lock lock = Enter();
  while (!stopping_) {
    const bool busy = doorbell().IsMarked();
    if (busy) rings_->Receive();
    timer_queue_->Advance(Now() - timer_queue_->now());
    if (busy && SpinForPackets(lock)) continue;
    link::Doorbell& bell = doorbell();  // It changes if the hub drops the process.
    const std::uint32_t ticket = bell.StartSleep();
    next_look_ = NextLook();
    const Duration wait = next_look_ == kForever ? kForever : next_look_ - Now();
    const bool has_work = stopping_ || &bell != &doorbell() || bell.IsMarked();
    Unlock(lock);
    bell.Sleep(ticket, has_work ? 0ns : wait);
    lock.lock();
  }
}

// A mutex is not fair, and a stream of packets would keep the program out of its own calls.
void Engine::Unlock(Lock& lock) {
  lock.unlock();
  if (contenders_ > 0) sched_yield();
}

// Waking the thread costs a sender more than a burst does. But the sender or the program may need
// this core, so after a spin in vain there is none for a while.
bool Engine::SpinForPackets(Lock& lock) {
  constexpr Duration kSpin = 25us;
  constexpr int kSleepsAfterMiss = 32;
  if (doorbell().attention != Attention::kNone) return false;
  if (sleeps_before_spin_ > 0) {
    --sleeps_before_spin_;
    return false;
  }
  Unlock(lock);
  const Deadline deadline(kSpin);
  while (!doorbell().IsMarked() && !deadline.Passed()) {
  }
  if (deadline.Passed()) sleeps_before_spin_ = kSleepsAfterMiss;
  lock.lock();
  return sleeps_before_spin_ == 0;
}

Duration Engine::NextLook() {
  const Duration now = timer_queue_->now();
  const std::optional<Duration> wait = timer_queue_->UntilNext();
  const Duration next_timer = wait ? now + *wait : kForever;
  if (!ServesRings()) return next_timer;
  if (now >= next_tick_) {
    next_tick_ = now + kTick;
    if (!polled_.exchange(false)) doorbell().attention = Attention::kNone;
  }
  return doorbell().attention == Attention::kNone ? next_timer : std::min(next_timer, next_tick_);
}

Duration Engine::Now() const {
  return seeded_ ? timer_queue_->now() : Duration(RealClock().Now() - start_);
}

// Counted from the real time, so that a process that was stopped does not use up all its retries.
Timer Engine::After(Duration delay, TimerQueue::Work work) {
  if (seeded_) return timer_queue_->After(delay, std::move(work));
  const Duration due = Now() + delay;
  if (due < next_look_) {
    next_look_ = due;
    doorbell().Wake();
  }
  return timer_queue_->After(due - timer_queue_->now(), std::move(work));
}

std::uint32_t Engine::Random() {
  return seeded_ ? static_cast<std::uint32_t>(seeded_->Next()) : arc4random();
}

}  // namespace portcap::fabric::verbs
