#pragma once

#include <optional>

#include "portcap/consumer/commons.h"
#include "portcap/consumer/connection.h"
#include "portcap/consumer/readiness.h"
#include "portcap/ucma/cm_id.h"

namespace portcap {

// Takes an id through address and route resolution, without blocking. All that it is given must
// outlive it. The kernel has the last word on the path, which is corrected to match.
class Resolution {
 public:
  Resolution(const Environment& environment, CmId& id, Path& path, const Endpoint& peer,
             const std::optional<Address>& source, const Deadline& deadline)
      : environment_(environment),
        id_(id),
        path_(path),
        peer_(peer),
        source_(source),
        deadline_(deadline) {}

  // True once the route is resolved. Fails when the deadline has passed.
  Result<bool, ConnectError> Advance(const Host& host);
  void AddTo(Interest& interest) const;

 private:
  enum class Step { kStart, kAddress, kQueued, kRoute, kDone };

  // Each gives whether it got anywhere.
  Result<bool, ConnectError> TakeStep(const Host& host);
  Result<bool, ConnectError> AskForAddress();
  Result<bool, ConnectError> TakeAddress(const Host& host);
  Result<bool, ConnectError> AskForRoute();

  const Environment& environment_;
  CmId& id_;
  Path& path_;
  const Endpoint& peer_;
  std::optional<Address> source_;
  const Deadline& deadline_;
  Step step_ = Step::kStart;
  Commons::PathQuery query_;
};

// One question to the CM, and the events that may answer it.
struct Question {
  CmEventType success;
  CmEventType silence;  // By which the CM would say that no answer came.
};

// The event that answers it, if that has come. Any other is a failure, and so is the deadline.
Result<std::optional<CmEvent>, ConnectError> TakeAnswer(CmId& id, Question question,
                                                        const Port& port, const Endpoint& peer,
                                                        const Deadline& deadline);

ConnectError Unanswered(Question question, const Port& port, const Endpoint& peer,
                        const Deadline& deadline);

// A time from zero to `most`, so that many who wait do not wake together.
Duration Jitter(Duration most);

}  // namespace portcap
