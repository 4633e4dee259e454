#pragma once

#include <memory>
#include <string_view>

#include "portcap/consumer/environment.h"
#include "portcap/fabric/census.h"
#include "portcap/fabric/description.h"
#include "portcap/provider/interfaces.h"

namespace portcap::fabric {

class Fabric;

// A whole fabric inside this process, in real time, with software verbs. To what outlives it,
// every device has been removed. Not thread-safe, though what it hands out is.
class Simulation {
 public:
  static Result<Simulation> Start(Description description);

  // For Connect and Listener. Each stands for a process of its own on that host.
  Result<Environment> EnvironmentOn(std::string_view host);

  Result<void> Apply(const Change& change);
  Result<void> SetFaults(std::string_view wire, const Faults& faults);
  Census TakeCensus() const;

 private:
  explicit Simulation(std::shared_ptr<Fabric> fabric) : fabric_(std::move(fabric)) {}

  std::shared_ptr<Fabric> fabric_;  // Its deleter removes the devices.
};

// The verbs for the objects of a Simulation's device. Null for any other device.
const BaseVerbs* SoftwareVerbsOf(const ibv_context& context);

}  // namespace portcap::fabric
