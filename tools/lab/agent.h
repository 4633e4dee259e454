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

// Carries out orders on the machine that it runs on.
class Agent final : public Machine {
 public:
  // `make_probe` is called before each server starts.
  explicit Agent(std::function<RdmaProbe()> make_probe = KernelProbe, TrafficMeter meter = {});

  Result<Answer> Ask(const Order& order) override;

 private:
  Answer StartServer(const Order& order);
  Answer EndServer(const Order& order);
  Answer StopDaemon(const Order& order);
  Answer ReadKernelLog() const;

  std::function<RdmaProbe()> make_probe_;
  TrafficMeter meter_;
  Fd kernel_log_;  // Closed if we may not read it.
  std::optional<Process> server_;
  std::optional<ServerWatch> watch_;  // Of that server.
};

// In a guest: answers the host's orders until it hangs up.
Result<void> ServeHost();

}  // namespace portcap::lab
