// The standard tools, rdma-core's own tests, and some other packaged programs.

#include <fmt/core.h>

#include <set>

#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/ecosystem/jobs.h"

namespace portcap::sim {
namespace {

using testing::ContainsRegex;

class ProgramTest : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, ProgramTest, Protocols(), [](const auto& info) { return info.param; });

TEST_P(ProgramTest, TheStandardToolsShowTheHostAndFollowAFault) {
  const bool ib = GetParam() == "infiniband";
  const std::tuple<const char*, std::string, const char*> tools[] = {
      {"/usr/sbin/ibstat hca0 1",
       fmt::format("State: Active.*Link layer: {}", ib ? "InfiniBand" : "Ethernet"), "State: Down"},
      {"/usr/sbin/ibstatus", "'hca0' port 1.*4: ACTIVE.*100 Gb/sec", "1: DOWN"},
      {"rdma link", "link hca0/1 .*state ACTIVE physical_state LINK_UP netdev", "state DOWN"},
      {"ip addr",
       fmt::format("0: <[A-Z,]*LOWER_UP>.*link/{}.*inet 198.18.0.2/22",
                   ib ? "infiniband" : "ether"),
       "NO-CARRIER"}};
  for (const auto& [tool, up, down] : tools) {
    for (const auto run : {Sim, SimWithoutNamespaces}) {
      const std::string script = fmt::format(
          "{0}; portcap sim ctl port-down hca0/1; echo PULLED; {0}; portcap sim ctl port-up "
          "hca0/1; echo PLUGGED; {0}",
          tool);
      EXPECT_THAT(
          run({"--fabric", GetParam() + ":2", "--host", "n2", "--", "sh", "-c", script}, {}).output,
          ContainsRegex(fmt::format("{0}.*PULLED.*{1}.*PLUGGED.*{0}", up, down)));
    }
  }
}

// NCCL needs a GPU, so a program of ours does as its verbs transport does at start-up.
TEST_P(ProgramTest, WhatNcclCallsAndReadsIsThere) {
  ASSERT_THAT(Compile("gcc -D_GNU_SOURCE nccl_start.c -o nccl_start"), Ends(0, ""));
  const std::string gid = GetParam() == "roce" ? "GID 3 is RoCE v2" : "GID 0 is IB/RoCE v1";
  for (const auto run : {Sim, SimWithoutNamespaces}) {
    EXPECT_THAT(
        run({"--fabric", GetParam() + ":2x2", "--host", "n2", "--", "nccl_start"}, {}).output,
        ContainsRegex(
            fmt::format("^n2 at 198.18.0.2\nhca0 .*/hca0: {0}\nhca1 .*/hca1: {0}\n$", gid)));
  }
}

class SlowProgramTest : public ProgramTest {
 protected:
  void SetUp() override {
    if (!IsFullRun()) GTEST_SKIP() << kOnlyInFullRun;
  }

  // They run on one host, where no wire lies between two QPs. So the fault is a pulled cable.
  static ProcessResult Pyverbs(const std::string& prelude, const std::string& tests) {
    CopyPrograms();
    return Sim({"--fabric", GetParam() + ":1", "--", "bash", "-c",
                fmt::format("{} bash pyverbs.sh hca0 {} {}", prelude, GetParam() == "roce" ? 3 : 0,
                            tests)});
  }

  static std::set<std::string> LinesOf(std::string_view text) {
    const std::vector<std::string_view> lines = Split(Trim(text), '\n');
    return {lines.begin(), lines.end()};
  }
};
INSTANTIATE_TEST_SUITE_P(, SlowProgramTest, Protocols(),
                         [](const auto& info) { return info.param; });

TEST_P(SlowProgramTest, PyverbsPassesAllThatItPassesOnRxe) {
  const ProcessResult run = Pyverbs("", "");
  ASSERT_THAT(run, Ends(0, "\nOK"));
  const std::string traffic = "tests.test_rdmacm.CMTestCase.test_rdmacm_sync_traffic";
  EXPECT_THAT(run.output, testing::HasSubstr("test_rdmacm_sync_traffic"));
  EXPECT_EQ(Pyverbs("portcap sim ctl port-down hca0/1;", traffic).output, "");

  const std::string list = GetEnv("PORTCAP_PYVERBS_ON_RXE");
  if (list.empty())
    GTEST_SKIP() << "PORTCAP_PYVERBS_ON_RXE names no list; tools/test --full makes one";
  std::set<std::string> missing = LinesOf(Must(ReadFile(list)));
  ASSERT_FALSE(missing.empty());
  for (const std::string& passed : LinesOf(run.output)) missing.erase(passed);
  if (GetParam() != "roce") missing.erase("(tests.test_addr.AHTest.test_create_ah_roce)");
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST_P(SlowProgramTest, Qperf) {
  // Without rdma_cm it cannot address RoCE. For a test that stalls it gives 0 ns, and status 0.
  const std::string tests =
      GetParam() == "roce" ? "-cm1 rc_rdma_read_lat" : "ud_lat rc_rdma_read_lat";
  ExpectToNeedTheWire({"set -o pipefail; qperf & PORTCAP_HOST=n2 qperf n1 -t 1 -m 1000 " + tests +
                           " quit | grep ' = *[1-9]'",
                       "latency"},
                      GetParam());
}

TEST_P(SlowProgramTest, Fio) {
  const std::string fio =
      "fio --name=job --ioengine=rdma --port=8998 --bs=64k --size=4m --iodepth=4 ";
  ExpectToNeedTheWire({.script = fio + "--rw=write --verb=write --hostname=$PORTCAP_SERVER_ADDRESS",
                       .last_words = "io=4096KiB",
                       .server = fio + "--rw=read >/dev/null"},
                      GetParam());
}

TEST_P(SlowProgramTest, Dapl) {
  Must(ReplaceFile(
      Scratch() / "dat.conf",
      fmt::format("cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"{} 0\" \"\"\n",
                  GetParam() == "roce" ? "eth0" : "ib0")));
  const std::string dtest = "DAT_OVERRIDE=dat.conf dtest -P cma -b 4096 ";
  // Each side exits with 0 whatever its verdict.
  const std::string script = fmt::format(R"(set -o pipefail; ({}) | tee verdicts &&
      [[ $(grep -c 'Test Complete. PASSED' verdicts) == 2 ]] && echo both sides passed)",
                                         OverTcp(dtest + "-s", dtest + "-h"));
  ExpectToNeedTheWire({script, "both sides passed"}, GetParam());
}

}  // namespace
}  // namespace portcap::sim
