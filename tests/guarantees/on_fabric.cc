// The suite on the software fabric: its three transports, and its imitation of each driver.

#include "on_fabric.h"

#include <fmt/core.h>
#include <unistd.h>

#include "portcap/capabilities/drivers.h"
#include "portcap/fabric/hub/attachment.h"
#include "portcap/fabric/hub/hub.h"
#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/fabric/verbs/driver.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using fabric::Change;
using fabric::Fabric;

// With a hub, the two ends talk as processes do under sim: by rings, and with every check on.
class FabricTestbed final : public Testbed {
 public:
  FabricTestbed(const std::string& driver, std::string wire, bool with_hub)
      : fabric_(Must(Fabric::Start(FabricOf(driver), Fabric::Pace::kRealTime))),
        hub_(with_hub ? Must(fabric::Hub::Start(fabric_, FailAtAnyFinding())) : nullptr),
        wire_(std::move(wire)) {
    client = EnvironmentOn("a");
    server = EnvironmentOn("b");
    iwarp = wire_ == "iwarp";
    shows_first_frame = driver != "erdma" && driver != "siw";  // There is no TCP socket here.
    address = iwarp ? "203.0.113.2" : wire_ == "ib" ? "192.0.2.2" : "198.51.100.2";
  }

  void Cut(Connection& /*end*/) override { Must(fabric_.Apply({Change::Kind::kSilenceHost, "b"})); }
  void Heal() override { Must(fabric_.Apply({Change::Kind::kResumeHost, "b"})); }

  void SetLossy(bool lossy) override {
    const fabric::Faults faults{.drop = 0.03, .duplicate = 0.03, .reorder = 0.03};
    Must(fabric_.SetFaults(wire_, lossy ? faults : fabric::Faults{}));
  }

 private:
  static fabric::HubOptions FailAtAnyFinding() {
    fabric::HubOptions options;
    for (const auto& [check, name] : NamesOf(fabric::Check{})) options.checks.push_back(check);
    options.on_finding = [](pid_t, std::string_view, const fabric::Finding& finding) {
      ADD_FAILURE() << NameOf(finding.check) << ": " << finding.what;
    };
    return options;
  }

  Fabric::HostHandles HandlesOn(std::string_view host) {
    if (!hub_) return Must(fabric_.HandlesOn(host, /*privileged=*/geteuid() == 0));
    const auto attachment = Must(fabric::Attachment::Open(Must(hub_->Connect()), host));
    return {attachment->channels(), attachment->host_source(), attachment->uplink()};
  }

  Environment EnvironmentOn(std::string_view host) {
    const Fabric::HostHandles handles = HandlesOn(host);
    const auto driver = Must(fabric::verbs::Driver::Start(handles.uplink));
    return {.host = handles.host,
            .channels = handles.channels,
            .provider = driver->provider(),
            .provider_owner = driver};
  }

  Fabric fabric_;
  const std::unique_ptr<fabric::Hub> hub_;  // May be null.
  const std::string wire_;
};

std::vector<TestbedMaker> Testbeds() {
  std::vector<TestbedMaker> all;
  const auto add = [&](std::string name, const std::string& driver, const char* wire,
                       bool with_hub = false) {
    all.push_back(
        {std::move(name), [=] { return std::make_unique<FabricTestbed>(driver, wire, with_hub); }});
  };
  for (const char* wire : {"ib", "roce", "iwarp"}) {
    add(wire, std::string(kFabricDriver), wire);
    add(fmt::format("{}_by_rings", wire), std::string(kFabricDriver), wire, true);
  }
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
