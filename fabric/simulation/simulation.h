#pragma once

#include <memory>
#include <string_view>

#include "portcap/consumer/environment.h"
#include "portcap/fabric/fabric.h"

namespace portcap::fabric {

// A whole fabric inside this process, in real time, with software verbs. To what outlives it,
// every device has been removed. Not thread-safe, though what it hands out is.
class Simulation {
 public:
  static Result<Simulation> Start(Description description, std::shared_ptr<Tap> tap = {});

  // For Connect and Listener. Each stands for a process of its own on that host.
  Result<Environment> EnvironmentOn(std::string_view host);

  // For changes and faults.
  Fabric& fabric() { return *fabric_; }

 private:
  explicit Simulation(std::shared_ptr<Fabric> fabric) : fabric_(std::move(fabric)) {}

  std::shared_ptr<Fabric> fabric_;  // Its deleter removes the devices.
};

}  // namespace portcap::fabric
