#pragma once

#include <optional>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {

// The work behind a PendingConnection. It never blocks.
class ConnectOperation {
 public:
  using Progress = Result<std::optional<Connection>, ConnectError>;

  virtual ~ConnectOperation() = default;

  // Not to be called again after a connection or an error.
  virtual Progress Advance() = 0;

  // Adds what it is waiting for.
  virtual void AddTo(WaitSet& wait_set) const = 0;
};

}  // namespace portcap
