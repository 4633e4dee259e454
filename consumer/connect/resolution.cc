#include "portcap/consumer/connect/resolution.h"

#include <fmt/core.h>

#include <cerrno>
#include <random>

#include "portcap/base/text.h"
#include "portcap/consumer/connect/explain.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;

constexpr ExpectedEvent kAddress{CmEventType::kAddrResolved, CmEventType::kAddrError};
constexpr ExpectedEvent kRoute{CmEventType::kRouteResolved, CmEventType::kRouteError};

}  // namespace

Duration Jitter(Duration most) {
  std::random_device source;
  return Duration(std::uniform_int_distribution<Duration::rep>(0, most.count())(source));
}

ConnectError TimedOutWaitingFor(ExpectedEvent expected, const Port& port, const Endpoint& peer,
                                const Deadline& deadline) {
  Error error = ExplainEvent({.type = expected.silence}, port, peer);
  error.code = ErrorCode::kTimedOut;
  error.cause += fmt::format(" (waited {})", FormatDuration(deadline.Elapsed()));
  error.os_error = ETIMEDOUT;
  return {error};
}

Result<std::optional<CmEvent>, ConnectError> TakeExpectedEvent(IdEventQueue& cm_events,
                                                               ExpectedEvent expected,
                                                               const Port& port,
                                                               const Endpoint& peer,
                                                               const Deadline& deadline) {
  const bool late = deadline.Passed();
  if (late) PORTCAP_TRY(cm_events.Fetch());
  std::optional<CmEvent> event;
  do {
    event = cm_events.Take();
  } while (event && event->type == CmEventType::kAddrChange);
  if (event) event = Trimmed(*std::move(event), port);
  if (event ? event->type == expected.success : !late) return event;

  // The CM's time limit and ours end together, so it must not matter which is first.
  const bool timed_out = !event || event->status == -ETIMEDOUT;
  ConnectError error = timed_out ? TimedOutWaitingFor(expected, port, peer, deadline)
                                 : ConnectError{ExplainEvent(*event, port, peer)};
  error.event = event;
  return error;
}

Result<bool, ConnectError> Resolution::Advance(const HostWatch& watch) {
  while (step_ != Step::kDone) {
    if (!PORTCAP_TRY(TakeStep(watch))) return false;
  }
  return true;
}

Result<bool, ConnectError> Resolution::TakeStep(const HostWatch& watch) {
  if (step_ == Step::kStart) return AskForAddress();
  if (step_ == Step::kAddress) return TakeAddress(watch);
  if (step_ == Step::kQueued) return AskForRoute();
  if (!PORTCAP_TRY(TakeExpectedEvent(cm_events_, kRoute, path_->port, peer_, deadline_)))
    return false;
  query_.reset();
  step_ = Step::kDone;
  return true;
}

// The kernel misses a neighbour that answers while the lookup is being queued, and looks again only
// when its time is up. So it is given a second at a time.
Result<bool, ConnectError> Resolution::AskForAddress() {
  std::optional<sockaddr_storage> from;
  if (source_) from = Endpoint{*source_}.ToSockaddr();
  const Deadline slice(
      std::chrono::milliseconds(std::min(deadline_.RemainingMilliseconds(), 1000)));
  const Result<void> asked = cm_events_.id().ResolveAddress(from, peer_.ToSockaddr(), slice);
  if (!asked) return ExplainCommand(asked.error(), path_->port, peer_);
  step_ = Step::kAddress;
  return true;
}

Result<bool, ConnectError> Resolution::TakeAddress(const HostWatch& watch) {
  const auto answer = TakeExpectedEvent(cm_events_, kAddress, path_->port, peer_, deadline_);
  if (!answer) {
    if (answer.error().code != ErrorCode::kTimedOut || deadline_.Passed()) return answer.error();
    return AskForAddress();
  }
  if (!*answer) return false;
  // The route may be multipath, or have changed since we read it.
  const auto [binding, initial] = PORTCAP_TRY(cm_events_.id().QueryBindingAndInit());
  if (!IsOn(*path_, binding)) {
    path_ = PORTCAP_TRY(environment_.resource_cache->PathsOn(watch.shared_host())->Of(binding));
  }
  initial_ = initial;
  step_ = Step::kQueued;
  return true;
}

Result<bool, ConnectError> Resolution::AskForRoute() {
  if (path_->port.Has(Cap::kIbSa)) {
    query_ = environment_.resource_cache->StartPathQuery(environment_.most_path_queries);
    if (!query_ && !deadline_.Passed()) return false;
    if (!query_) {
      return Error{.code = ErrorCode::kTimedOut,
                   .cause = fmt::format("other path queries kept this one waiting for {}",
                                        FormatDuration(deadline_.Elapsed())),
                   .remedy = "check the subnet manager, and poll every pending connection",
                   .os_error = ETIMEDOUT};
    }
  }
  const Result<void> asked = cm_events_.id().ResolveRoute(deadline_);
  if (!asked) return ExplainCommand(asked.error(), path_->port, peer_);
  step_ = Step::kRoute;
  return true;
}

void Resolution::AddTo(WaitSet& wait_set) const {
  wait_set.WakeAt(deadline_);
  if (step_ != Step::kQueued) {
    wait_set.event_queues.push_back(&cm_events_);
    return;
  }
  // Those who have waited long look less often, so that a storm costs little.
  wait_set.WakeAfter(1ms + Jitter(std::min<Duration>(deadline_.Elapsed() / 4, 100ms)));
}

}  // namespace portcap
