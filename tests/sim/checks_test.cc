// Incorrect programs are reported every time, and correct ones never.

#include <fmt/core.h>

#include <set>

#include "portcap/base/file.h"
#include "portcap/base/test_setting.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct Mistake {
  const char* workload;
  int bytes;
  const char* check;
  const char* request;
  int status = 1;
};

constexpr Mistake kMistakes[] = {
    {"reuse-buffer", 1, "buffer-reuse", "SEND of 1 bytes"},
    {"reuse-buffer", 1 << 20, "buffer-reuse", "SEND of 1048576 bytes"},
    {"destroy-early", 64, "early-destroy", "request 0x2a \\(WRITE"},
    {"deregister-source", 65536, "early-deregistration", "WRITE"},
    {"deregister-sink", 65536, "early-deregistration", "READ"},
    {"deregister-receive", 64, "early-deregistration", "receive"},
    {"remap-source", 4096, "stale-registration", "WRITE"},
    {"remap-target", 4096, "stale-registration", "the peer's WRITE"},
    {"free-source", 1 << 20, "stale-registration", "WRITE"},
    {"overrun-cq", 8, "cq-overrun", "request 0x2a", 0},
};

class ChecksTest : public testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(All, ChecksTest, testing::Values("ib", "roce", "iwarp"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(ChecksTest, ReportsEachMistakeEveryTime) {
  const bool slow = Setting("PORTCAP_SLOW", 0) != 0;
  const int count = slow ? 100 : 20;
  const BusyLoops busy(slow ? 4 : 0);
  for (const Mistake& mistake : kMistakes) {
    const ProcessResult run =
        SimWorkload(fmt::format("{} {} {} {}", mistake.workload, GetParam(), count, mistake.bytes));
    EXPECT_THAT(run, Ends(mistake.status, fmt::format("findings: {} {}\n", count, mistake.check)))
        << mistake.workload;
    EXPECT_THAT(
        run.errors,
        ContainsRegex(fmt::format(
            "{}: process [0-9]+ \\(workload\\) on host a, QP [0-9]+ of [^\n]*{}[^\n]*\nrule: ",
            mistake.check, mistake.request)));
  }
}

TEST_P(ChecksTest, PassesCorrectProgramsThatResembleThem) {
  const ProcessResult run = SimWorkload(fmt::format("near-mistakes {}", GetParam()));
  EXPECT_THAT(run, Ends(0, ""));
  EXPECT_THAT(run.errors, Not(HasSubstr("findings")));
}

TEST(CheckOptionsTest, EachCheckCanBeTurnedOffAlone) {
  for (const Mistake& mistake : kMistakes) {
    const std::string arguments = fmt::format("{} roce 1 {}", mistake.workload, mistake.bytes);
    const ProcessResult off = SimWorkload(arguments, {"--no-check", mistake.check});
    EXPECT_EQ(off.status, 0) << off.errors;
    EXPECT_THAT(off.errors, Not(HasSubstr("findings")));
  }
  EXPECT_THAT(
      SimWorkload("destroy-early ib 1 8", {"--no-check", "buffer-reuse,early-deregistration"}),
      Ends(1, "--no-check early-destroy"));
  EXPECT_THAT(SimWorkload("destroy-early ib 1 8", {"--no-check", "all"}), Ends(0, ""));
  EXPECT_THAT(SimWorkload("destroy-early ib 1 8", {"--no-check", "reuse"}),
              Ends(2, "buffer-reuse"));
}

TEST(CheckOptionsTest, AFailingCommandKeepsItsOwnStatus) {
  EXPECT_THAT(SimScript("workload reuse-buffer ib 1 8 2>/dev/null; exit 7"), Ends(7, "rule: "));
}

TEST(MemoryLockTest, IsTheSimulatedHostsOwn) {
  const std::string script = "ulimit -l; workload register-all ib 65536";
  const auto run = [&](Words options) {
    options.insert(options.end(), {"--", "bash", "-c", script});
    const ProcessResult result = Sim(options);
    return result.status == 0 ? result.output : result.errors;
  };
  EXPECT_THAT(SimScript("ulimit -l 64; " + script), Ends(0, "unlimited\n100 regions, errno 0"));
  EXPECT_EQ(run({"--memlock", "200KiB"}), fmt::format("200\n3 regions, errno {}\n", ENOMEM));
  EXPECT_EQ(run({"--memlock", "0"}), fmt::format("0\n0 regions, errno {}\n", EPERM));
  EXPECT_THAT(run({"--memlock", "64"}), HasSubstr("is not a size such as"));

  Must(ReplaceFile(Scratch() / "limited.toml", R"(format = 1
[[host]]
name = "a"
memlock = "1M"
port = [{ name = "ib0/1", protocol = "infiniband", addresses = ["192.0.2.1/24"] }]
)"));
  EXPECT_THAT(run({"--fabric", "limited.toml"}), HasSubstr("1024\n16 regions"));
  EXPECT_THAT(run({"--fabric", "limited.toml", "--memlock", "unlimited"}),
              HasSubstr("100 regions"));
}

TEST(JitterTest, VariesTheOrderOfQpsAndPrintsItsSeed) {
  EXPECT_THAT(SimWorkload("completion-order ib"), Ends(0, "00001111222233334444555566667777"));
  std::set<std::string> orders;
  for (const char* seed : {"1", "2", "3", "4"}) {
    const ProcessResult run = SimWorkload("completion-order ib", {"--jitter", "--seed", seed});
    EXPECT_THAT(run, Ends(0, fmt::format("--jitter --seed {}\n", seed)));
    orders.insert(run.output);
  }
  EXPECT_EQ(orders.size(), 4U);
  EXPECT_THAT(SimWorkload("completion-order ib", {"--jitter"}).errors,
              ContainsRegex("--seed [0-9]+"));
}

}  // namespace
}  // namespace portcap::sim
