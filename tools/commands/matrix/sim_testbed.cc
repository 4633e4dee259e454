// Cells on the software fabric: programs run on this host, under the preload library.

#include <algorithm>
#include <list>

#include "portcap/addr/resolve.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tools/commands/matrix/artifacts.h"
#include "portcap/tools/commands/matrix/testbed.h"
#include "portcap/tools/commands/sim/sim_run.h"
#include "portcap/tools/lab/agent.h"

namespace portcap::matrix {
namespace {

class SimulatedHost final : public lab::Machine {
 public:
  explicit SimulatedHost(const sim::SimRun& sim_run)
      : agent_([&sim_run] { return sim_run.Probe(); }) {}

  Result<lab::Response> Call(const lab::Request& request) override {
    // This machine's kernel has no part in it.
    if (request.task == lab::Task::kKernelLog) return lab::Response{.status = 0};
    return agent_.Call(request);
  }

 private:
  lab::Agent agent_;
};

// Each cell gets a new fabric.
class Simulated final : public Testbed {
 public:
  Result<Nodes> Enter(const Cell& cell) override {
    hosts_.clear();
    TemporaryDirectory directory = PORTCAP_TRY(sim::MakeRunDirectory());
    sim_run_.emplace(PORTCAP_TRY(sim::SimRun::Open(std::move(directory), description_)));
    artifacts_.emplace(PORTCAP_TRY(TemporaryDirectory::Create()));
    Nodes nodes = PORTCAP_TRY(NodesFor(cell, artifacts_->path()));
    PORTCAP_TRY(Take(nodes.server, sim::ServerHost(description_)));
    PORTCAP_TRY(Take(nodes.client, cell.at.topology == kTwoGuests ? sim::ClientHost(description_)
                                                                  : sim::ServerHost(description_)));
    return nodes;
  }

  Result<Traffic> TakeTraffic(const Cell& /*cell*/, const Nodes& /*nodes*/) override {
    using fabric::WireTraffic;
    const std::vector<WireTraffic> wires = sim_run_->hub().Traffic();
    if (std::ranges::any_of(wires, &WireTraffic::between_jobs)) return Traffic::kBetweenSides;
    return std::ranges::any_of(wires, &WireTraffic::Any) ? Traffic::kWithinOneSide : Traffic::kNone;
  }

  Result<void> CollectArtifacts(const std::filesystem::path& into) override {
    return artifacts_ ? MoveContents(artifacts_->path(), into) : Result<void>();
  }

  std::string Console() const override { return ""; }

 private:
  Result<void> Take(Node& node, const Host& host) {
    const IpAddress own = IpAddress::Parse(node.variables["PORTCAP_ADDRESS"]).value_or(IpAddress{});
    const Path path = PORTCAP_TRY(Resolve(host, own));
    node.variables["PORTCAP_GID_INDEX"] = std::to_string(path.gid->index);
    node.variables.merge(sim_run_->EnvironmentOn(*host.name));
    node.machine = &hosts_.emplace_back(*sim_run_);
    return {};
  }

  const fabric::Description description_ = fabric::BuiltinFabric();
  std::optional<TemporaryDirectory> artifacts_;
  std::optional<sim::SimRun> sim_run_;
  std::list<SimulatedHost> hosts_;
};

}  // namespace

std::unique_ptr<Testbed> SimTestbed() { return std::make_unique<Simulated>(); }

}  // namespace portcap::matrix
