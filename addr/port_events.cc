#include "portcap/addr/port_events.h"

#include <fmt/core.h>
#include <sys/epoll.h>

#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/base/thread/quiet_thread.h"
#include "portcap/base/waiter.h"
#include "portcap/capabilities/diff.h"

namespace portcap {
namespace {

Result<void> Control(const Fd& epoll, int operation, const Latch& latch, std::uint32_t events) {
  epoll_event interest{.events = events};
  if (epoll_ctl(epoll.get(), operation, latch.fd(), &interest) == 0) return {};
  return SystemError("watch for port events", errno);
}

}  // namespace

Result<PortEvents> PortEvents::Open(std::shared_ptr<HostSource> source, PortFilter filter) {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return SystemError("make a descriptor for port events", errno);
  PortEvents events(std::move(source), std::move(filter), std::move(epoll));
  const std::shared_ptr<Latch> waiting = PORTCAP_TRY(Latch::Create());
  waiting->Set();
  events.waiting_ = waiting;
  PORTCAP_TRY(Control(events.epoll_, EPOLL_CTL_ADD, *waiting, 0));
  PORTCAP_TRY(events.Refresh());
  return events;
}

Result<PortEvent> PortEvents::Next(const Wait& wait) {
  Waiter waiter(wait);
  while (events_.empty()) {
    // A poll takes in what the source has yet to announce, so that it sees a change just made.
    if (change_ && (change_->IsSet() || waiter.deadline().Passed())) PORTCAP_TRY(Refresh());
    if (events_.empty() && !PORTCAP_TRY(waiter.Sleep(std::array{fd()}))) {
      return Error{.code = ErrorCode::kTimedOut,
                   .cause = fmt::format("no port event came in {}", FormatDuration(wait.timeout)),
                   .remedy = "wait longer, or see the ports with: portcap ports",
                   .os_error = ETIMEDOUT};
    }
  }
  if (events_.size() == 1) PORTCAP_TRY(Control(epoll_, EPOLL_CTL_MOD, *waiting_, 0));
  PortEvent event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Result<void> PortEvents::Refresh() {
  const std::shared_ptr<const Latch> change = PORTCAP_TRY(source_->NextChange());
  std::shared_ptr<const Host> now = PORTCAP_TRY(source_->Current());
  if (change != change_) {
    if (change) PORTCAP_TRY(Control(epoll_, EPOLL_CTL_ADD, *change, EPOLLIN));
    if (change_) std::ignore = Control(epoll_, EPOLL_CTL_DEL, *change_, 0);
    change_ = change;
  }
  const std::shared_ptr<const Host> before = std::exchange(host_, std::move(now));
  if (!before || before == host_) return {};
  std::optional<std::vector<PortEvent>> events = source_->EventsBetween(before, host_);
  if (!events) events = DiffPorts({before->table, before->links}, {host_->table, host_->links});
  for (PortEvent& event : *events) {
    if (filter_.Allows(event)) events_.push_back(std::move(event));
  }
  if (events_.empty()) return {};
  return Control(epoll_, EPOLL_CTL_MOD, *waiting_, EPOLLIN);
}

Result<PortEvent> AwaitPortEvent(std::shared_ptr<HostSource> source, PortFilter filter,
                                 const Wait& wait) {
  return PORTCAP_TRY(PortEvents::Open(std::move(source), std::move(filter))).Next(wait);
}

Result<PortCallback> PortCallback::Start(PortEvents events, Function function) {
  std::stop_source stop;
  const auto run = [events = std::make_shared<PortEvents>(std::move(events)),
                    function = std::move(function), stopped = stop.get_token()] {
    while (true) {
      const Result<PortEvent> event = events->Next({kForever, stopped});
      if (stopped.stop_requested()) return;
      function(event, *events->host());
      if (!event) return;
    }
  };
  std::thread thread = PORTCAP_TRY(StartQuietThread(run));
  return PortCallback(std::move(stop), std::move(thread));
}

PortCallback::~PortCallback() {
  if (!thread_.joinable()) return;
  stop_.request_stop();
  thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
}

}  // namespace portcap
