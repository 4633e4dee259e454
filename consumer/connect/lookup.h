#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/thread/async_call.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {

// LookUpEndpoint for some texts, without blocking: a name is looked up on another thread.
class Lookup {
 public:
  using Found = Result<std::vector<Endpoint>>;

  static Result<Lookup> Start(const std::vector<std::string>& texts, const Host& host);

  // Empty while it is under way. Fails once the deadline has passed, or if no text gave an address.
  Result<std::optional<std::vector<Endpoint>>> Poll(const Deadline& deadline) const;
  void AddTo(WaitSet& wait_set) const;

 private:
  Lookup() = default;

  std::string subject_;
  std::optional<Found> found_;
  std::optional<AsyncCall<Found>> call_;
};

}  // namespace portcap
