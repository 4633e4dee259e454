// The suite on the software fabric: its three transports, and its imitation of each driver.

#include "on_fabric.h"

#include <fmt/core.h>

#include "portcap/capabilities/drivers.h"
#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using fabric::Change;

class FabricTestbed final : public Testbed {
 public:
  FabricTestbed(const std::string& driver, std::string wire)
      : simulation_(Must(fabric::Simulation::Start(FabricOf(driver)))), wire_(std::move(wire)) {
    client = Must(simulation_.EnvironmentOn("a"));
    server = Must(simulation_.EnvironmentOn("b"));
    iwarp = wire_ == "iwarp";
    shows_first_frame = driver != "erdma" && driver != "siw";  // There is no TCP socket here.
    address = iwarp ? "203.0.113.2" : wire_ == "ib" ? "192.0.2.2" : "198.51.100.2";
  }

  void Cut(Connection& /*end*/) override {
    Must(simulation_.Apply({Change::Kind::kSilenceHost, "b"}));
  }
  void Heal() override { Must(simulation_.Apply({Change::Kind::kResumeHost, "b"})); }

  void SetLossy(bool lossy) override {
    const fabric::Faults faults{.drop = 0.03, .duplicate = 0.03, .reorder = 0.03};
    Must(simulation_.SetFaults(wire_, lossy ? faults : fabric::Faults{}));
  }

 private:
  fabric::Simulation simulation_;
  const std::string wire_;
};

std::vector<TestbedMaker> Testbeds() {
  std::vector<TestbedMaker> all;
  const auto add = [&](std::string name, const std::string& driver, const char* wire) {
    all.push_back({std::move(name), [=] { return std::make_unique<FabricTestbed>(driver, wire); }});
  };
  for (const char* wire : {"ib", "roce", "iwarp"}) add(wire, std::string(kFabricDriver), wire);
  for (const DriverTraits& driver : KnownDrivers()) {
    if (driver.name == kFabricDriver) continue;
    const bool iwarp = driver.established_depths != EstablishedDepths::kUnstated;
    add(std::string(driver.name), std::string(driver.name), iwarp ? "iwarp" : "roce");
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(, GuaranteeTest, testing::ValuesIn(Testbeds()),
                         testing::PrintToStringParamName());

}  // namespace

fabric::Description FabricOf(const std::string& driver) {
  std::string text =
      "format = 1\nwire = [{ name = 'ib' }, { name = 'roce' }, { name = 'iwarp' }]\n";
  for (const auto& [host, number] : {std::pair('a', 1), std::pair('b', 2)}) {
    text += fmt::format(R"([[host]]
name = "{0}"
device = [{{ name = "mixed0", driver = "{2}" }}, {{ name = "iwarp0", driver = "{2}" }}]
port = [
  {{ name = "mixed0/1", protocol = "infiniband", wire = "ib", addresses = ["192.0.2.{1}/25"] }},
  {{ name = "mixed0/2", protocol = "roce", wire = "roce", addresses = ["198.51.100.{1}/24"] }},
  {{ name = "iwarp0/1", protocol = "iwarp", wire = "iwarp", addresses = ["203.0.113.{1}/24"] }},
]
)",
                        host, number, driver);
  }
  return Must(fabric::ParseFabric(text, driver + ".toml"));
}

}  // namespace portcap::guarantees
