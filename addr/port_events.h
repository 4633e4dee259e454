#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <stop_token>
#include <thread>

#include "portcap/addr/host_source.h"
#include "portcap/base/fd.h"
#include "portcap/base/wait.h"
#include "portcap/capabilities/events.h"

namespace portcap {

// The events of a host's ports from Open on, in order. A reader that falls far behind gets the
// difference between what it last knew and what is. Not thread-safe, and to be used from one
// network namespace.
class PortEvents {
 public:
  // For the live host, pass DefaultEnvironment().host.
  static Result<PortEvents> Open(std::shared_ptr<HostSource> source, PortFilter filter = {});

  // Blocks until the next event that the filter allows. Fails with kTimedOut or kCancelled.
  Result<PortEvent> Next(const Wait& wait);

  // For an event loop. When it is readable, call Next(0s) until that fails with kTimedOut.
  int fd() const { return epoll_.get(); }

  // The host at Open, and later one that shows all events so far. It never waits. Look here first
  // for a state that is awaited, as the port may be up already.
  const std::shared_ptr<const Host>& host() const { return host_; }

 private:
  PortEvents(std::shared_ptr<HostSource> source, PortFilter filter, Fd epoll)
      : source_(std::move(source)), filter_(std::move(filter)), epoll_(std::move(epoll)) {}

  Result<void> Refresh();

  std::shared_ptr<HostSource> source_;
  PortFilter filter_;
  Fd epoll_;
  std::shared_ptr<const Latch> change_;   // In epoll_. Null for a host that never changes.
  std::shared_ptr<const Latch> waiting_;  // Always set, and in epoll_ while events wait.
  std::shared_ptr<const Host> host_;
  std::deque<PortEvent> events_;
};

// Blocks until an event that the filter allows comes after this call.
Result<PortEvent> AwaitPortEvent(std::shared_ptr<HostSource> source, PortFilter filter,
                                 const Wait& wait);

// Calls a function with each event, one at a time, on a thread that takes no signals.
class PortCallback {
 public:
  // It must not throw. After an error, it is called no more.
  using Function = std::function<void(const Result<PortEvent>& event, const Host& host)>;

  static Result<PortCallback> Start(PortEvents events, Function function);

  PortCallback(PortCallback&&) = default;
  PortCallback& operator=(PortCallback&&) = delete;

  // Waits for a call that is under way, unless that is the caller. No other follows.
  ~PortCallback();

 private:
  PortCallback(std::stop_source stop, std::thread thread)
      : stop_(std::move(stop)), thread_(std::move(thread)) {}

  std::stop_source stop_;
  std::thread thread_;
};

}  // namespace portcap
