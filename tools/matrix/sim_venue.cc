// Cells on the software fabric: programs run on this host, under the preload library.

#include <algorithm>
#include <list>

#include "portcap/addr/resolve.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tools/lab/agent.h"
#include "portcap/tools/matrix/artifacts.h"
#include "portcap/tools/matrix/venue.h"
#include "portcap/tools/sim/stage.h"

namespace portcap::matrix {
namespace {

class SimulatedHost final : public lab::Machine {
 public:
  explicit SimulatedHost(const sim::Stage& stage) : agent_([&stage] { return stage.Probe(); }) {}

  Result<lab::Answer> Ask(const lab::Order& order) override {
    // This machine's kernel has no part in it.
    if (order.task == lab::Task::kKernelLog) return lab::Answer{.status = 0};
    return agent_.Ask(order);
  }

 private:
  lab::Agent agent_;
};

// Each cell gets a new fabric.
class Simulated final : public Venue {
 public:
  Result<Seats> Enter(const Cell& cell) override {
    hosts_.clear();
    TemporaryDirectory directory = PORTCAP_TRY(sim::MakeRunDirectory());
    stage_.emplace(PORTCAP_TRY(sim::Stage::Open(std::move(directory), description_, nullptr)));
    artifacts_.emplace(PORTCAP_TRY(TemporaryDirectory::Create()));
    Seats seats = PORTCAP_TRY(SeatsFor(cell, artifacts_->path()));
    PORTCAP_TRY(Take(seats.server, sim::ServerHost(description_)));
    PORTCAP_TRY(Take(seats.client, cell.at.topology == kTwoGuests ? sim::ClientHost(description_)
                                                                  : sim::ServerHost(description_)));
    return seats;
  }

  Result<Traffic> TakeTraffic(const Cell& /*cell*/, const Seats& /*seats*/) override {
    using fabric::WireTraffic;
    const std::vector<WireTraffic> wires = stage_->hub().Traffic();
    if (std::ranges::any_of(wires, &WireTraffic::between_jobs)) return Traffic::kBetweenSides;
    return std::ranges::any_of(wires, &WireTraffic::Any) ? Traffic::kWithinOneSide : Traffic::kNone;
  }

  Result<void> CollectArtifacts(const std::filesystem::path& into) override {
    return artifacts_ ? MoveContents(artifacts_->path(), into) : Result<void>();
  }

  std::string Console() const override { return ""; }

 private:
  Result<void> Take(Seat& seat, const Host& host) {
    const IpAddress own = IpAddress::Parse(seat.variables["PORTCAP_ADDRESS"]).value_or(IpAddress{});
    const Path path = PORTCAP_TRY(Resolve(host, own));
    seat.variables["PORTCAP_GID_INDEX"] = std::to_string(path.gid->index);
    seat.variables.merge(stage_->EnvironmentOn(*host.name));
    seat.machine = &hosts_.emplace_back(*stage_);
    return {};
  }

  const fabric::Description description_ = fabric::BuiltinFabric();
  std::optional<TemporaryDirectory> artifacts_;
  std::optional<sim::Stage> stage_;
  std::list<SimulatedHost> hosts_;
};

}  // namespace

std::unique_ptr<Venue> SimVenue() { return std::make_unique<Simulated>(); }

}  // namespace portcap::matrix
