#include "portcap/fabric/simulation/simulation.h"

#include <unistd.h>

#include "portcap/fabric/fabric.h"
#include "portcap/fabric/verbs/driver.h"

namespace portcap::fabric {

Result<Simulation> Simulation::Start(Description description) {
  const Fabric fabric = PORTCAP_TRY(Fabric::Start(std::move(description), Fabric::Pace::kRealTime));
  const auto end = [](Fabric* own) {
    own->RemoveDevices();
    delete own;
  };
  return Simulation({new Fabric(fabric), end});
}

Result<Environment> Simulation::EnvironmentOn(std::string_view host) {
  const Fabric::HostHandles handles =
      PORTCAP_TRY(fabric_->HandlesOn(host, /*privileged=*/geteuid() == 0));
  const std::shared_ptr<verbs::Driver> driver = PORTCAP_TRY(verbs::Driver::Start(handles.uplink));
  return Environment{.host = handles.host,
                     .channels = handles.channels,
                     .provider = driver->provider(),
                     .provider_owner = driver};
}

Result<void> Simulation::Apply(const Change& change) { return fabric_->Apply(change); }

Result<void> Simulation::SetFaults(std::string_view wire, const Faults& faults) {
  return fabric_->SetFaults(wire, faults);
}

Census Simulation::TakeCensus() const { return fabric_->TakeCensus(); }

const BaseVerbs* SoftwareVerbsOf(const ibv_context& context) {
  return verbs::Driver::VerbsOf(context);
}

}  // namespace portcap::fabric
