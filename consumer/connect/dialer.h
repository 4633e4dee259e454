#pragma once

#include <memory>
#include <string>
#include <vector>

#include "portcap/consumer/connect/connect_operation.h"
#include "portcap/consumer/environment.h"
#include "portcap/consumer/events/host_watch.h"

namespace portcap {

// All that it takes to make a connection again.
struct Dial {
  std::vector<std::string> names;  // Looked up each time.
  std::vector<Endpoint> endpoints;
  ConnectionOptions options;
  Environment environment;
};

// `peer` is as for Connect.
std::shared_ptr<const Dial> DialOf(std::string_view peer, const ConnectionOptions& options,
                                   const Environment& environment);

// Tries each way to the peer, one soon after the other, and keeps the first that connects. Without
// a watch, it reads the host itself.
std::unique_ptr<ConnectOperation> DialOnce(std::shared_ptr<const Dial> dial,
                                           std::optional<HostWatch> watch = {});

// The same again and again from `delay` on, until the time is up or the peer's program refuses.
// Ways over `lost_port` come last.
std::unique_ptr<ConnectOperation> Redial(std::shared_ptr<const Dial> dial, std::string lost_port,
                                         Duration delay, Duration timeout);

}  // namespace portcap
