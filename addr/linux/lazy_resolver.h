#pragma once

#include <functional>
#include <set>
#include <string>

#include "portcap/addr/resolve.h"
#include "portcap/capabilities/linux/read_table.h"

namespace portcap {

// Gives Resolve's answers about the live host, as it was at about the time of Open. It opens only
// the devices that an answer can depend on, and has an outline of the rest. Not thread-safe.
class LazyResolver {
 public:
  static Result<LazyResolver> Open(VerbsProber verbs, Duration device_timeout);

  std::span<const Link> links() const { return host_.links; }

  // The outer error is a failure to read the host.
  Result<Result<Path, NoPath>> Resolve(const Address& destination,
                                       const std::optional<Address>& source);

 private:
  LazyResolver(Host host, VerbsProber verbs, Duration timeout)
      : host_(std::move(host)), verbs_(std::move(verbs)), timeout_(timeout) {}

  // Replaces the outline of each device that has such a port.
  Result<void> ReadWhole(const std::function<bool(const Port&)>& matters);

  Host host_;
  VerbsProber verbs_;
  Duration timeout_;
  std::set<std::string> whole_;
};

}  // namespace portcap
