#pragma once

#include <memory>
#include <string_view>

#include "portcap/consumer/environment.h"
#include "portcap/fabric/fabric.h"

namespace portcap::fabric {

class Hub;

// A whole fabric inside this process, in real time, with software verbs. To what outlives it,
// every device has been removed. Not thread-safe, though what it hands out is.
class Simulation {
 public:
  static Result<Simulation> Start(Description description, std::shared_ptr<Tap> tap = {});

  // For Connect and Listener. Each stands for a process of its own on that host.
  Result<Environment> EnvironmentOn(std::string_view host);

  // For changes and faults.
  Fabric& fabric() { return fabric_; }

 private:
  Simulation(Fabric fabric, std::shared_ptr<Hub> hub)
      : fabric_(std::move(fabric)), hub_(std::move(hub)) {}

  Fabric fabric_;
  std::shared_ptr<Hub> hub_;
};

}  // namespace portcap::fabric
