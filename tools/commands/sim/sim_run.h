#pragma once

#include <memory>
#include <string>

#include "portcap/base/file.h"
#include "portcap/fabric/hub/hub.h"
#include "portcap/fabric/real/local_host.h"
#include "portcap/fabric/real/real_network.h"
#include "portcap/tools/commands/sim/children.h"
#include "portcap/tools/lab/server_watch.h"

namespace portcap::sim {

// "server" or "client". The fabric counts the processes of each role as one job.
inline constexpr const char* kRoleVariable = "PORTCAP_ROLE";

// An empty directory that can hold a SimRun.
Result<TemporaryDirectory> MakeRunDirectory();

// A fabric whose one host is this machine, as it is now.
Result<fabric::Description> DescribeThisMachine(const fabric::RealPorts& ports);

// A running fabric, and the private directory through which programs reach it.
class SimRun {
 public:
  // On a real network, the description is DescribeThisMachine's.
  static Result<SimRun> Open(TemporaryDirectory temporary, const fabric::Description& description,
                             std::shared_ptr<fabric::Tap> tap, bool real_network = false,
                             fabric::HubOptions hub_options = {});

  // What puts a program on that host.
  Variables EnvironmentOn(const std::string& host) const;

  fabric::Hub& hub() const { return *hub_; }

  // For when its programs have ended. Fails if a real peer has not taken all that they sent.
  Result<void> Finish() const;

  // Must not outlive this.
  lab::RdmaProbe Probe() const;

 private:
  SimRun(TemporaryDirectory directory, std::unique_ptr<fabric::RealNetwork> real_network,
         std::unique_ptr<fabric::Hub> hub, Variables variables)
      : directory_(std::move(directory)),
        real_network_(std::move(real_network)),
        hub_(std::move(hub)),
        variables_(std::move(variables)) {}

  TemporaryDirectory directory_;
  // May be null. It outlasts the hub, to send the last words of the hub's processes.
  std::unique_ptr<fabric::RealNetwork> real_network_;
  std::unique_ptr<fabric::Hub> hub_;
  Variables variables_;
};

// The first host, and the second if there is one.
const Host& ServerHost(const fabric::Description& description);
const Host& ClientHost(const fabric::Description& description);

// To the hub of the run that this process is in.
Result<Fd> ConnectToOwnRun();

}  // namespace portcap::sim
