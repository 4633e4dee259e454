#pragma once

#include <functional>
#include <optional>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/tools/lab/machine.h"
#include "portcap/tools/lab/server_watch.h"
#include "portcap/tools/lab/traffic_meter.h"

namespace portcap::lab {

inline constexpr const char* kAgentPortName = "portcap.agent";

// Carries out requests on the machine that it runs on.
class Agent final : public Machine {
 public:
  // `make_probe` is called before each server starts.
  explicit Agent(std::function<RdmaProbe()> make_probe = KernelProbe, TrafficMeter meter = {});

  Result<Response> Call(const Request& request) override;

 private:
  Response StartServer(const Request& request);
  Response EndServer(const Request& request);
  Response StopDaemon(const Request& request);
  Response ReadKernelLog() const;

  std::function<RdmaProbe()> make_probe_;
  TrafficMeter meter_;
  Fd kernel_log_;  // Closed if we may not read it.
  std::optional<Process> server_;
  std::optional<ServerWatch> watch_;  // Of that server.
};

// In a guest: answers the host's requests until it hangs up.
Result<void> ServeHost(Machine& machine);

}  // namespace portcap::lab
