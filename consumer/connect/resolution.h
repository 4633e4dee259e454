#pragma once

#include <optional>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/events/host_watch.h"
#include "portcap/consumer/events/resource_cache.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {

// Takes an id through address and route resolution, without blocking. All that it is given must
// outlive it. The kernel has the last word on the path, which is corrected to match.
class Resolution {
 public:
  Resolution(const Environment& environment, IdEventQueue& cm_events, SharedPath& path,
             const Endpoint& peer, const std::optional<Address>& source, const Deadline& deadline)
      : environment_(environment),
        cm_events_(cm_events),
        path_(path),
        peer_(peer),
        source_(source),
        deadline_(deadline) {}

  // True once the route is resolved. Fails when the deadline has passed.
  Result<bool, ConnectError> Advance(const HostWatch& watch);
  void AddTo(WaitSet& wait_set) const;

  // How to bring a QP to INIT, if that was learnt on the way.
  const std::optional<ib_uverbs_qp_attr>& initial() const { return initial_; }

 private:
  enum class Step { kStart, kAddress, kQueued, kRoute, kDone };

  // Each gives whether it got anywhere.
  Result<bool, ConnectError> TakeStep(const HostWatch& watch);
  Result<bool, ConnectError> AskForAddress();
  Result<bool, ConnectError> TakeAddress(const HostWatch& watch);
  Result<bool, ConnectError> AskForRoute();

  const Environment& environment_;
  IdEventQueue& cm_events_;
  SharedPath& path_;
  const Endpoint& peer_;
  std::optional<Address> source_;
  const Deadline& deadline_;
  Step step_ = Step::kStart;
  ResourceCache::PathQuery query_;
  std::optional<ib_uverbs_qp_attr> initial_;
};

// One request to the CM, and the events that may answer it.
struct ExpectedEvent {
  CmEventType success;
  CmEventType silence;  // By which the CM would say that no answer came.
};

// The event that answers it, if that has been fetched. Any other is a failure, and so is the
// deadline.
Result<std::optional<CmEvent>, ConnectError> TakeExpectedEvent(IdEventQueue& cm_events,
                                                               ExpectedEvent expected,
                                                               const Port& port,
                                                               const Endpoint& peer,
                                                               const Deadline& deadline);

ConnectError TimedOutWaitingFor(ExpectedEvent expected, const Port& port, const Endpoint& peer,
                                const Deadline& deadline);

// A time from zero to `most`, so that many who wait do not wake together.
Duration Jitter(Duration most);

}  // namespace portcap
