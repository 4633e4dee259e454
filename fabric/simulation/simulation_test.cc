// The library and ping, on a fabric in this process.

#include <future>

#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/tools/commands/ping/ping.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using Kind = Change::Kind;

class PingOnFabricTest : public FabricTest {
 protected:
  // The port and pkey that carried it.
  std::string Ping(const std::string& address, std::uint32_t rounds = 3) {
    auto server =
        std::async([&] { return Must(ping::Serve(Must(listener_.AwaitRequest(30s)), 30s)); });
    const std::array peer{Endpoint{IpAddress::Parse(address).value(), 7471}};
    const ping::ClientReport report = Must(ping::RunClient(
        peer, {.rounds = rounds, .payload_size = 300'001, .timeout = 30s}, On("a")));
    EXPECT_EQ(server.get(), rounds);
    return report.path.port.Name() + " " + (report.path.pkey ? report.path.pkey->ToString() : "-");
  }

 private:
  Listener listener_ = Must(Listener::Open(":7471", On("b")));
};

TEST_F(PingOnFabricTest, MovesDataOverEveryFabric) {
  EXPECT_EQ(Ping("192.0.2.2"), "mixed0/1 0xffff");
  EXPECT_EQ(Ping("192.0.2.130"), "mixed0/1 0x8001");
  EXPECT_EQ(Ping("198.51.100.2"), "mixed0/2 0xffff");
  EXPECT_EQ(Ping("2001:db8::2"), "mixed0/2 0xffff");
  EXPECT_EQ(Ping("203.0.113.2"), "iwarp0/1 -");
}

TEST_F(PingOnFabricTest, DataArrivesIntactOverWiresThatRepeatAndDelay) {
  for (const char* wire : {"roce", "iwarp"}) SetFaults(wire, {.duplicate = 0.3, .delay = 1ms});
  EXPECT_EQ(Ping("198.51.100.2", 10), "mixed0/2 0xffff");
  EXPECT_EQ(Ping("203.0.113.2", 10), "iwarp0/1 -");
}

TEST_F(FabricTest, AChangeShowsAsSoonAsItIsMade) {
  for (int round = 0; round < 200; ++round) {
    const bool up = round % 2 != 0;
    Apply({up ? Kind::kPortUp : Kind::kPortDown, "a", "mixed0/1"});
    ASSERT_EQ(IsActive(*FindPort(Must(On("a").host->Current())->table, "mixed0/1")), up) << round;
  }
}

TEST_F(FabricTest, AnUnknownHostIsNamed) {
  Simulation simulation = Must(Simulation::Start(BuiltinFabric()));
  EXPECT_THAT(simulation.EnvironmentOn("zed"), FailsWith(ErrorCode::kInvalidArgument, "zed"));
}

}  // namespace
}  // namespace portcap::fabric
