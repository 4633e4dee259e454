// Correct programs pass however loaded the machine is. Their QPs are allowed no retry at all.

#include <fmt/core.h>

#include "portcap/base/file.h"
#include "portcap/base/test_setting.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

// Faults that strike no packet, but take each through the hub.
Words ThroughHub() {
  return {
      "--", "bash", "-c",
      R"(for wire in ib roce iwarp; do portcap sim ctl loss $wire 1 --larger-than 9999; done; exec "$@")"};
}

TEST(LoadTest, AllToAllPassesBesideBusyLoops) {
  const bool slow = Setting("PORTCAP_SLOW", 0) != 0;
  const BusyLoops busy(4);
  for (const char* shape :
       {slow ? "32 1 1048576" : "12 1 1048576", slow ? "64 2 65536" : "24 2 65536",
        slow ? "128 1 16384" : "48 1 16384", slow ? "256 2 4096" : "2 1 1"}) {
    EXPECT_THAT(SimWorkload(fmt::format("exchange roce {}", shape)), Ends(0, "KiB"));
  }
}

TEST(LoadTest, AThousandBusyQpsTakeLittleMemory) {
  const ProcessResult run = SimWorkload("many-qps roce 1000 524288");
  ASSERT_THAT(run, Ends(0, "KiB"));
  EXPECT_LT(std::stoi(run.output), 50'000);
}

TEST(LoadTest, TheHubsOwnQueuesCostNoRetry) {
  EXPECT_THAT(SimWorkload("many-qps roce 1000 262144", ThroughHub()), Ends(0, "KiB"));
}

TEST(LoadTest, AStoppedProcessHoldsUpNoDatagramsToOthers) {
  EXPECT_THAT(SimWorkload("stopped-datagram-peer ib"), Ends(0, ""));
}

TEST(LoadTest, AWriteThatWasSeenIsAcknowledgedThoughItsTargetExits) {
  for (const Words& options : {Words{}, ThroughHub()}) {
    EXPECT_THAT(SimWorkload("exit-on-write roce 30", options), Ends(0, ""));
  }
}

TEST(LoadTest, TheFirstThreadToExitDecidesTheStatus) {
  EXPECT_THAT(SimWorkload("exit-twice roce"), Ends(0, ""));
}

TEST(LoadTest, RunsWhereTheRingsCannotBeMapped) {
  EXPECT_THAT(SimScript("ulimit -v 4000000; workload exchange ib 4 2 300000"), Ends(0, "KiB"));
}

TEST(LoadTest, AThousandHostsStartQuickly) {
  std::string fabric = "format = 1\n";
  for (int i = 0; i < 1000; ++i) {
    fabric += fmt::format(
        "[[host]]\nname = 'n{}'\nport = [{{ name = 'r0/1', protocol = 'roce', addresses = "
        "['10.0.{}.{}/16'] }}]\n",
        i, i / 250, 1 + (i % 250));
  }
  Must(ReplaceFile(Scratch() / "thousand.toml", fabric));
  // CPU time, since other tests are running.
  const ProcessResult run = SimScript(
      "TIMEFORMAT=%U; time portcap sim --fabric thousand.toml --host n999 -- ibv_devices "
      ">/dev/null 2>&1");
  ASSERT_EQ(run.status, 0) << run.errors;
  EXPECT_LT(std::stod(run.errors), 1.0);
}

class LoadOnWireTest : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(All, LoadOnWireTest, testing::Values("ib", "roce", "iwarp"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(LoadOnWireTest, AStoppedPeerIsWaitedForAndADeadOneIsNoticed) {
  for (const Words& options : {Words{}, ThroughHub()}) {
    EXPECT_THAT(SimWorkload(fmt::format("stopped-peer {} 400", GetParam()), options), Ends(0, ""));
  }
}

TEST_P(LoadOnWireTest, ASendCompletesBeforeItsReplyComes) {
  for (const Words& options : {Words{}, ThroughHub(), Words{"--jitter"}}) {
    EXPECT_THAT(SimWorkload(fmt::format("replies {} 300", GetParam()), options), Ends(0, ""));
  }
}

TEST_P(LoadOnWireTest, StoppingOrKillingOneProcessHarmsNoOthers) {
  constexpr int kSeedsInRun = 20;
  const int first = Setting("PORTCAP_SEED", 0);
  for (int seed = first; seed < first + Setting("PORTCAP_RUNS", kSeedsInRun); seed += kSeedsInRun) {
    ASSERT_THAT(SimWorkload(fmt::format("chaos {} {} {}", GetParam(), seed, kSeedsInRun)),
                Ends(0, ""));
  }
}

}  // namespace
}  // namespace portcap::sim
