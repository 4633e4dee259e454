#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "portcap/base/clock.h"
#include "portcap/fabric/uplink.h"
#include "portcap/fabric/verbs/lock.h"

namespace portcap::fabric::verbs {

class Timer;

// What a driver's devices run on: the uplink, a thread for timers, and one lock. Work is done by
// whoever brings it: the thread that posts, the uplink's thread, or the timers'.
//
// The lock guards every verbs object that does not say otherwise. Completion and event queues have
// their own, which are taken after this one, so that polling and waiting never hold up traffic.
class Engine : NonCopyable {
 public:
  explicit Engine(std::shared_ptr<Uplink> uplink) : uplink_(std::move(uplink)) {}
  ~Engine();

  Result<void> Start();

  Uplink& uplink() const { return *uplink_; }
  Lock Enter() { return Lock(mutex_); }

 private:
  friend class Timer;
  using Schedule = std::multimap<TimePoint, Timer*>;

  void RunTimers();

  const std::shared_ptr<Uplink> uplink_;
  std::thread thread_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Schedule schedule_;
  // Not put off when a timer stops, so busy QPs wake the thread once a time-out, not once a packet.
  std::optional<TimePoint> next_look_;
  bool stopping_ = false;
};

// Is used, and runs its action, under the engine's lock.
class Timer : NonCopyable {
 public:
  Timer(Engine& engine, std::function<void()> action)
      : engine_(engine), action_(std::move(action)) {}
  ~Timer() { Stop(); }

  void Start(Duration delay);
  void Stop();
  bool running() const { return place_.has_value(); }

 private:
  friend class Engine;

  Engine& engine_;
  std::function<void()> action_;
  std::optional<Engine::Schedule::iterator> place_;
};

}  // namespace portcap::fabric::verbs
