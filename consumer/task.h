#pragma once

#include <optional>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/interest.h"

namespace portcap {

// The work behind a PendingConnection. It never blocks.
class Task {
 public:
  using Progress = Result<std::optional<Connection>, ConnectError>;

  virtual ~Task() = default;

  // Not to be called again after a connection or an error.
  virtual Progress Advance() = 0;

  // Adds what it is waiting for.
  virtual void AddTo(Interest& interest) const = 0;
};

}  // namespace portcap
