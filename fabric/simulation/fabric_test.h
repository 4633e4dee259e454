#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/simulation/own_verbs.h"
#include "portcap/fabric/simulation/simulation.h"

namespace portcap::fabric {

// Gives each test a fresh fabric in its own process: the built-in one, unless a derived fixture
// passes another. A helper that fails throws, which fails the test with the cause.
class FabricTest : public testing::Test {
 protected:
  explicit FabricTest(Description description = BuiltinFabric())
      : simulation_(Must(Simulation::Start(std::move(description)))) {}

  // For Connect and Listener.
  const Environment& On(const std::string& host) {
    if (!hosts_.contains(host)) hosts_.emplace(host, Must(simulation_.EnvironmentOn(host)));
    return hosts_.at(host);
  }

  void Apply(const Change& change) { Must(simulation_.Apply(change)); }

  void SetFaults(std::string_view wire, const Faults& faults) {
    Must(simulation_.SetFaults(wire, faults));
  }

  Census TakeCensus() { return simulation_.TakeCensus(); }

 private:
  Simulation simulation_;
  std::map<std::string, Environment> hosts_;
};

}  // namespace portcap::fabric
