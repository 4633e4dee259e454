#pragma once

#include <memory>
#include <string>

#include "portcap/base/file.h"
#include "portcap/base/process/spawn.h"
#include "portcap/fabric/host/host_server.h"
#include "portcap/fabric/hub/hub.h"
#include "portcap/fabric/real/local_host.h"
#include "portcap/fabric/real/real_network.h"
#include "portcap/tools/commands/sim/children.h"
#include "portcap/tools/commands/sim/variables.h"
#include "portcap/tools/lab/server_watch.h"

namespace portcap::sim {

// "server" or "client". The fabric counts the processes of each role as one job.
inline constexpr const char* kRoleVariable = "PORTCAP_ROLE";

// An empty directory that can hold a SimRun.
Result<TemporaryDirectory> MakeRunDirectory();

// A fabric whose one host is this machine, as it is now.
Result<fabric::Description> DescribeThisMachine(const fabric::RealPorts& ports);

struct RunOptions {
  // With kIsolated, the process must have one thread, and may enter a user namespace for good. With
  // kReal, the description is DescribeThisMachine's.
  fabric::host::Networking networking = fabric::host::Networking::kShared;
  std::shared_ptr<fabric::Tap> tap;
  fabric::HubOptions hub;
  fabric::host::OnWarning warn = [](const Error&) {};
};

// A running fabric, and the private directory through which programs reach it.
class SimRun {
 public:
  // The description outlives it.
  static Result<SimRun> Open(TemporaryDirectory temporary, const fabric::Description& description,
                             RunOptions options = {});

  // How to start a program on that host. Unless hosts are isolated, the environment is enough.
  Result<SpawnOptions> ProgramOn(const std::string& host, std::vector<std::string> argv) const;
  Variables EnvironmentOn(const std::string& host) const;

  fabric::Hub& hub() const { return *hub_; }

  // Whether any process has used a device, or has at least looked at one.
  bool was_used() const { return hub_->attached() > 0 || hosts_->devices_read(); }

  // For when its programs have ended. Fails if a real peer has not taken all that they sent.
  Result<void> Finish() const;

  // Must not outlive this.
  lab::RdmaProbe Probe() const;

 private:
  SimRun(TemporaryDirectory directory, fabric::host::Networking networking, Variables variables)
      : directory_(std::move(directory)),
        networking_(networking),
        variables_(std::move(variables)) {}

  TemporaryDirectory directory_;
  fabric::host::Networking networking_;
  Variables variables_;
  // May be null. It outlasts the hub, to send the last words of the hub's processes.
  std::unique_ptr<fabric::RealNetwork> real_network_;
  std::unique_ptr<fabric::Hub> hub_;
  std::unique_ptr<fabric::host::HostServer> hosts_;
};

// The run that this process is in.
Result<fabric::host::Directory> OwnRun();

}  // namespace portcap::sim
