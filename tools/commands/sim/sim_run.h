#pragma once

#include <memory>
#include <string>

#include "portcap/base/file.h"
#include "portcap/fabric/hub/hub.h"
#include "portcap/tools/commands/sim/children.h"
#include "portcap/tools/lab/server_watch.h"

namespace portcap::sim {

// "server" or "client". The fabric counts the processes of each role as one job.
inline constexpr const char* kRoleVariable = "PORTCAP_ROLE";

// An empty directory that can hold a SimRun.
Result<TemporaryDirectory> MakeRunDirectory();

// A running fabric, and the private directory through which programs reach it.
class SimRun {
 public:
  static Result<SimRun> Open(TemporaryDirectory temporary, const fabric::Description& description,
                             std::shared_ptr<fabric::Tap> tap);

  // What puts a program on that host.
  Variables EnvironmentOn(const std::string& host) const;

  fabric::Hub& hub() const { return *hub_; }

  // Must not outlive this.
  lab::RdmaProbe Probe() const;

 private:
  SimRun(TemporaryDirectory directory, std::unique_ptr<fabric::Hub> hub, Variables variables)
      : directory_(std::move(directory)), hub_(std::move(hub)), variables_(std::move(variables)) {}

  TemporaryDirectory directory_;
  std::unique_ptr<fabric::Hub> hub_;
  Variables variables_;
};

// The first host, and the second if there is one.
const Host& ServerHost(const fabric::Description& description);
const Host& ClientHost(const fabric::Description& description);

// To the hub of the run that this process is in.
Result<Fd> ConnectToOwnRun();

}  // namespace portcap::sim
