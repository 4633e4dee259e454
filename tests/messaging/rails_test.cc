// Finding rails, sharing work among them, and losing them. Times are on a virtual clock.

#include <fmt/core.h>

#include <set>

#include "fixture.h"
#include "portcap/consumer/messaging/rail_plan.h"
#include "portcap/tests/messaging/stepped_hosts.h"

namespace portcap::messaging {
namespace {

constexpr std::array kGbps{0.8, 0.4, 0.1};  // InfiniBand, RoCE and iWARP.

fabric::Description LimitedFabric() {
  fabric::Description description = fabric::BuiltinFabric();
  for (std::size_t i = 0; i < kGbps.size(); ++i) description.wires[i].gbps = kGbps.at(i);
  return description;
}

// The client keeps some writes of 1 MiB under way.
class RailsTest : public testing::Test {
 protected:
  explicit RailsTest(fabric::Description description = LimitedFabric(),
                     const MessengerOptions& options = {})
      : hosts(std::move(description)),
        listening(hosts.MakeMessenger(0, options)),
        connecting(hosts.MakeMessenger(1, options)) {}

  void SetUp() override { Run(100ms); }

  void TearDown() override {
    client.Abort();
    if (server) server->Abort();
    Run(5s);
  }

  void Run(Duration span) {
    for (const Duration end = hosts.now() + span; hosts.now() < end;
         hosts.Step(std::min<Duration>(span / 100, end - hosts.now()))) {
      for (Messenger* messenger : {&listening, &connecting}) {
        if (messenger == &listening && server_is_stopped) continue;
        while (const std::optional<SessionEvent> event = Must(messenger->PollEvent()))
          Handle(*event, messenger == &listening);
      }
    }
  }

  // Gives how long that took.
  template <typename Done>
  Duration RunUntil(const Done& done) {
    const Duration start = hosts.now();
    while (!done() && hosts.now() - start < 2min)
      Run(std::max<Duration>(1ms, (hosts.now() - start) / 50));
    return hosts.now() - start;
  }

  void StartWriting(int at_once = 4) {
    region_ = Must(server.value().Expose(target_, Access::kWrite));
    for (; at_once > 0; --at_once) Write();
  }

  Duration UntilNextWrite() {
    return RunUntil([this, before = written] { return written > before; });
  }

  void Apply(const Change& change) { Must(hosts.fabric().Apply(change)); }

  RailStatus RailOn(std::string_view port) const {
    const std::vector<RailStatus> rails = client.status().rails;
    return *std::ranges::find(rails, port, &RailStatus::port);
  }

  SteppedHosts hosts;
  Messenger listening;
  Messenger connecting;
  const Session client = connecting.StartConnect(kServerAddress);
  std::optional<Session> server;
  bool server_is_stopped = false;
  int written = 0;
  std::vector<Error> failures;  // The client's transfers', and then its session's.

 private:
  void Write() { std::ignore = client.StartTransfer(0, {Operation::Write(source_, region_)}); }

  void Handle(const SessionEvent& event, bool of_server) {
    if (of_server) {
      server = event.session;
    } else if (!event.result) {
      failures.push_back(event.result.error());
    } else if (event.kind == SessionEvent::Kind::kCompleted) {
      ++written;
      Write();
    }
  }

  const Buffer source_{1 << 20};
  const Buffer target_{1 << 20, Access::kWrite};
  Region region_;
};

TEST_F(RailsTest, LearnsARailForEachPairOfPorts) {
  std::set<std::string> ports;
  for (const RailStatus& rail : client.status().rails) ports.insert(rail.port);
  EXPECT_THAT(ports, testing::ElementsAre("iwarp0/1", "mixed0/1", "mixed0/2"));
  EXPECT_EQ(RailsUp(client), 3);
  EXPECT_EQ(RailsUp(server.value()), 3);
}

class StripingTest : public RailsTest, public testing::WithParamInterface<int> {};

TEST_P(StripingTest, UnequalRailsGiveNearlyTheirSum) {
  StartWriting(GetParam());
  Run(200ms);
  const int before = written;
  Run(500ms);
  const double gbps = (written - before) * 8.0 * (1 << 20) / 0.5e9;
  EXPECT_GT(gbps, 0.9 * (kGbps[0] + kGbps[1] + kGbps[2]));
  EXPECT_NEAR(RailOn("mixed0/2").bytes_per_second, kGbps[1] * 1e9 / 8, 5e6);
}

INSTANTIATE_TEST_SUITE_P(WritesAtOnce, StripingTest, testing::Values(1, 4));

TEST_F(RailsTest, FailsOverAtOnceWhenEitherEndLosesItsPortAndTakesItBack) {
  StartWriting();
  for (const char* host : {"a", "b"}) {
    Run(100ms);
    Apply({Change::Kind::kPortDown, host, "mixed0/1"});
    EXPECT_LT(UntilNextWrite(), 50ms);
    Run(100ms);
    EXPECT_EQ(RailsUp(client), 2);
    Apply({Change::Kind::kPortUp, host, "mixed0/1"});
    EXPECT_LT(RunUntil([&] { return RailsUp(client) == 3; }), 50ms);
  }
  const RailStatus rail = RailOn("mixed0/1");
  EXPECT_EQ(rail.failures, 2U);
  EXPECT_GT(rail.bytes_moved_elsewhere, 0U);
  EXPECT_EQ(rail.last_failure.value().code, ErrorCode::kPortDown);
}

// Its device could still place them, after those that are sent again.
TEST_F(RailsTest, SendsWritesAgainOnlyOnceThePeerHasDroppedTheirRail) {
  StartWriting(1);
  Run(100ms);
  UntilNextWrite();
  Run(1ms);
  server_is_stopped = true;
  Apply({Change::Kind::kPortDown, "b", "mixed0/1"});
  const int before = written;
  Run(1s);
  EXPECT_EQ(written, before);
  server_is_stopped = false;
  EXPECT_LT(UntilNextWrite(), 50ms);
}

TEST_F(RailsTest, DropsASilentRailWithinItsTimeout) {
  StartWriting();
  for (const char* wire : {"ib", "iwarp"}) {
    Run(100ms);
    Must(hosts.fabric().SetFaults(wire, {.drop = 1}));
    Run(50ms);
    EXPECT_LT(UntilNextWrite(), MessengerOptions().rail_timeout) << wire;
  }
  EXPECT_EQ(RailsUp(client), 1);
}

TEST_F(RailsTest, NoticesADeadPeerWhileIdleAndSaysSoAfterTheOutageTimeout) {
  constexpr MessengerOptions kDefaults;
  Run(1min);
  EXPECT_EQ(RailsUp(client), 3);
  Apply({Change::Kind::kSilenceHost, "a"});
  EXPECT_LT(RunUntil([&] { return RailsUp(client) == 0; }),
            kDefaults.keepalive + kDefaults.rail_timeout);
  Must(client.Send("never left"));
  EXPECT_GT(RunUntil([&] { return !failures.empty(); }), kDefaults.outage_timeout - 1s);
  EXPECT_THAT(Result<void>(failures.at(0)),
              FailsWith(ErrorCode::kUnreachable, "message 1 did not arrive"));
}

TEST_F(RailsTest, SaysWhatIsInDoubt) {
  Must(client.Send("arrives"));
  StartWriting(40);
  Run(30ms);
  Apply({Change::Kind::kSilenceHost, "a"});
  Must(client.Send("may arrive"));
  Must(client.Send("so may this"));
  RunUntil([&] { return !failures.empty(); });
  EXPECT_EQ(failures.front().code, ErrorCode::kUnconfirmed);
  EXPECT_EQ(failures.at(failures.size() - 2).code, ErrorCode::kUnreachable);
  EXPECT_THAT(failures.back().cause,
              testing::HasSubstr("messages 2 to 3 may not have arrived; transfers in doubt"));
}

TEST_F(RailsTest, GivesUpOnRailsThatConnectButCarryNothing) {
  for (const char* wire : {"ib", "roce", "iwarp"})
    Must(hosts.fabric().SetFaults(wire, {.drop = 1, .larger_than = 500}));
  StartWriting(1);
  EXPECT_LT(RunUntil([&] { return failures.size() == 2; }), 1min);
  EXPECT_THAT(Result<void>(failures.at(1)),
              FailsWith(ErrorCode::kUnreachable, "fail when they carry data"));
}

TEST_F(RailsTest, GivesUpWhenALargeMessagesOfferCannotGetThrough) {
  for (const char* wire : {"ib", "roce", "iwarp"})
    Must(hosts.fabric().SetFaults(wire, {.drop = 1, .larger_than = 500}));
  const Buffer large(1 << 20, Access::kRead);
  Must(client.Send(Bytes(2000)));
  Must(client.StartSend(0, large));
  EXPECT_LT(RunUntil([&] { return failures.size() == 2; }), 1min);
  EXPECT_THAT(Result<void>(failures.at(1)),
              FailsWith(ErrorCode::kUnreachable, "fail when they carry data"));
}

TEST_F(RailsTest, ALargeTransferIsRefusedAtOnce) {
  const Buffer memory(16 << 20, Access::kRead);
  const Region region = Must(server.value().Expose(memory, Access::kRead));
  Must(client.StartTransfer(0, {Operation::Write(memory, region)}));
  EXPECT_LT(RunUntil([&] { return !failures.empty(); }), 10ms);
}

// Two hosts, each with four RoCE ports on one subnet.
fabric::Description FlatFabric() {
  std::string text = "format = 1\n";
  for (const int host : {0, 1}) {
    text += fmt::format("[[host]]\nname = '{}'\n", host == 0 ? 'a' : 'b');
    for (int port = 0; port < 4; ++port) {
      text += fmt::format(
          "[[host.port]]\nname = 'nic{}/1'\nprotocol = 'roce'\naddresses = ['192.0.2.{}/24']\n",
          port, 1 + 10 * host + port);
    }
  }
  return Must(fabric::ParseFabric(text, "flat.toml"));
}

class FlatRailsTest : public RailsTest {
 protected:
  FlatRailsTest() : RailsTest(FlatFabric(), {.max_rails = 4}) {}
};

TEST_F(FlatRailsTest, SpreadsTheRailsThatItMayHaveOverAllPorts) {
  std::set<std::string> ports;
  std::set<std::string> peers;
  for (const RailStatus& rail : client.status().rails) {
    ports.insert(rail.port);
    peers.insert(ToString(rail.peer));
  }
  EXPECT_EQ(RailsUp(client), 4);
  EXPECT_EQ(std::pair(ports.size(), peers.size()), std::pair(4UL, 4UL));
}

TEST(RailPlanTest, PairsOnlyPortsOfOneTransportThatHaveARoute) {
  const fabric::Description fabric = fabric::BuiltinFabric();
  const Host& client = fabric.hosts[1].host;
  std::vector<ListenAddress> addresses =
      ListenAddressesOf(fabric.hosts[0].host, std::array{Endpoint{IpAddress(), 7000}});
  ASSERT_EQ(addresses.size(), 4U);  // Those of IPv4.
  const std::vector<PortPair> pairs = PlanRails(client, addresses);
  ASSERT_EQ(pairs.size(), 3U);
  for (const PortPair& pair : pairs)
    EXPECT_EQ(pair.routes.size(), pair.port == "mixed0/1" ? 2U : 1U);

  for (ListenAddress& address : addresses) address.transport = ListenAddress::Transport::kIwarp;
  EXPECT_EQ(PlanRails(client, addresses).size(), 1U);
  EXPECT_EQ(PlanRails(FlatFabric().hosts[1].host,
                      ListenAddressesOf(FlatFabric().hosts[0].host,
                                        std::array{Endpoint{IpAddress(), 7000}}))
                .size(),
            16U);
}

TEST_F(SessionTest, KeepsToTheAddressesThatThePeerListensOn) {
  const Ends ends = Open({}, "192.0.2.1:7000,203.0.113.1:7001");
  ASSERT_TRUE(ComesToHaveRails(ends.client, 2));
  for (const RailStatus& rail : ends.client.status().rails) EXPECT_NE(rail.port, "mixed0/2");
}

TEST_F(SessionTest, FailsOverWhileBothProgramsAreElsewhere) {
  const Ends ends = Open();
  ASSERT_TRUE(ComesToHaveRails(ends.client, 3));
  Apply({Change::Kind::kSilenceHost, "a"});
  Must(ends.client.Send("hello"));
  Apply({Change::Kind::kRemoveDevice, "b", "mixed0"});
  Apply({Change::Kind::kResumeHost, "a"});
  EXPECT_TRUE(
      Eventually(Deadline(kLongWait), [&] { return ends.client.status().messages_arrived == 1; }));
}

}  // namespace
}  // namespace portcap::messaging
