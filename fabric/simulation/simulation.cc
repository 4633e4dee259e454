#include "portcap/fabric/simulation/simulation.h"

#include "portcap/fabric/hub/attachment.h"
#include "portcap/fabric/hub/hub.h"
#include "portcap/fabric/verbs/driver.h"

namespace portcap::fabric {

Result<Simulation> Simulation::Start(Description description, std::shared_ptr<Tap> tap) {
  const Fabric fabric =
      PORTCAP_TRY(Fabric::Start(std::move(description), Fabric::Pace::kRealTime, std::move(tap)));
  return Simulation(fabric, PORTCAP_TRY(Hub::Start(fabric)));
}

Result<Environment> Simulation::EnvironmentOn(std::string_view host) {
  const auto attachment = PORTCAP_TRY(Attachment::Open(PORTCAP_TRY(hub_->Connect()), host));
  const std::shared_ptr<verbs::Driver> driver =
      PORTCAP_TRY(verbs::Driver::Start(attachment->uplink()));
  return Environment{.host = attachment->host_source(),
                     .channels = attachment->channels(),
                     .provider = driver->provider(),
                     .provider_owner = driver};
}

}  // namespace portcap::fabric
