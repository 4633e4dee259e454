#pragma once

#include <optional>

#include "portcap/fabric/description.h"
#include "portcap/tools/commands/sim/sim_run.h"
#include "portcap/tools/lab/agent.h"

namespace portcap::matrix {

// Carries out requests in a guest: on the kernel's devices, or after kStartSim on portcap's own.
class GuestAgent final : public lab::Machine {
 public:
  Result<lab::Response> Call(const lab::Request& request) override;

 private:
  Result<void> StartSim(const lab::Request& request);
  Result<lab::Response> CallUnderSim(lab::Request request);

  std::optional<lab::Agent> agent_;
  fabric::Description description_;
  std::optional<sim::SimRun> sim_run_;
  std::uint64_t received_ = 0;  // Requests and packets, when that was last asked.
};

}  // namespace portcap::matrix
