#include "portcap/tools/commands/matrix/guest_agent.h"

#include <utility>

#include "portcap/addr/resolve.h"
#include "portcap/tools/lab/server_watch.h"

namespace portcap::matrix {

Result<lab::Response> GuestAgent::Call(const lab::Request& request) {
  if (!agent_) {
    lab::TrafficMeter meter;
    meter.StartTracing();
    agent_.emplace([this] { return sim_run_ ? sim_run_->Probe() : lab::KernelProbe(); },
                   std::move(meter));
  }
  if (request.task == lab::Task::kStartSim) {
    const Result<void> started = StartSim(request);
    return started ? lab::Response{0} : lab::Response{1, started.error().cause};
  }
  return sim_run_ ? CallUnderSim(request) : agent_->Call(request);
}

Result<void> GuestAgent::StartSim(const lab::Request& request) {
  sim_run_.reset();
  received_ = 0;
  fabric::RealPorts ports;
  (request.argv.at(0) == NameOf(Protocol::kRoce) ? ports.roce : ports.iwarp) = request.argv.at(1);
  description_ = PORTCAP_TRY(sim::DescribeThisMachine(ports));
  TemporaryDirectory directory = PORTCAP_TRY(sim::MakeRunDirectory());
  sim_run_.emplace(PORTCAP_TRY(
      sim::SimRun::Open(std::move(directory), description_, {fabric::host::Networking::kReal})));
  return {};
}

Result<lab::Response> GuestAgent::CallUnderSim(lab::Request request) {
  const Host& host = sim::ServerHost(description_);
  if (request.task == lab::Task::kAwaitPort) {
    const IpAddress address = IpAddress::Parse(request.argv.at(1)).value_or(IpAddress{});
    const Result<Path, NoPath> path = Resolve(host, address, address);
    return path ? lab::Response{0, std::to_string(path->gid->index)}
                : lab::Response{1, path.error().cause};
  }
  if (request.task == lab::Task::kActivity) {
    const fabric::WireTraffic wire = sim_run_->hub().Traffic().front();
    const bool more = std::exchange(received_, wire.requests + wire.packets) != received_;
    // A client that only connects is handed neither, but its server will have seen it.
    return lab::Response{
        0, std::string(NameOf(more ? lab::Activity::kReceived : lab::Activity::kSent))};
  }
  request.environment.merge(sim_run_->EnvironmentOn(*host.name));
  return agent_->Call(request);
}

}  // namespace portcap::matrix
