// The real program, on files, simulated hosts and a process of the test's own.

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/fake_sysroot.h"
#include "portcap/tools/commands/doctor/run_doctor.h"

namespace portcap::doctor {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(DoctorTest, TheBuiltInFabricIsHealthy) {
  for (const char* destination : {"192.0.2.130", "2001:db8::2", "203.0.113.2"}) {
    EXPECT_THAT(Doctor({destination, "--fabric", "builtin", "--expect-ports", "3"}),
                AllOf(IsHealthy(), Says("note path")));
  }
  EXPECT_THAT(Doctor({"--fabric", "builtin", "--expect-ports", "4"}), Says("error too_few_ports"));
}

TEST(DoctorTest, UnderSimItJudgesTheSimulatedHostAndNotTheMachine) {
  const std::string sim = R"(ulimit -S -l 0; "$0" sim -- sh -c "$1" "$0")";
  EXPECT_THAT(Parse(Shell(sim, R"("$0" doctor --json --sample 1s --pid $$; exit)")),
              AllOf(IsHealthy(), Says("note mixed_link_layers"),
                    Says("unchecked the locked-memory limit: the host is simulated")));
  EXPECT_THAT(Parse(Shell(sim, R"("$0" sim ctl port-down mixed0/2 >&2; "$0" doctor --json)")),
              Says("error port_down mixed0/2"));
}

TEST(DoctorTest, TextGivesACommandItsOwnLineAndEndsWithWhatWasNotChecked) {
  const ProcessResult run = Shell(R"(NCCL_IB_HCA=$1 "$0" doctor --fabric builtin)", "\x1b[2J;x");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, testing::StartsWith(R"(error variable_unknown_port: NCCL_IB_HCA=\x1b)"));
  EXPECT_THAT(run.output, Not(HasSubstr("\x1b")));
  EXPECT_THAT(run.output, testing::ContainsRegex("\n    export NCCL_IB_HCA='?=mixed0:1'?\n"));
  EXPECT_THAT(run.output, testing::ContainsRegex("1 error, 0 warnings, . notes\nnot checked\n"));
}

TEST(DoctorTest, ASnapshotGivesTheSameAnswerAndHoldsNoOtherVariable) {
  for (const char* source : {"", "--fabric builtin"}) {
    const std::string set = "export NCCL_IB_HCA=mlx9 NCCL_TOKEN=hunter2 UCX_KEY=hunter2; ";
    const ProcessResult live = Shell(set + R"("$0" doctor $1)", source);
    const ProcessResult stored =
        Shell("(" + set + R"("$0" snapshot $1) | "$0" doctor --snapshot -)", source);
    EXPECT_THAT(live.output, HasSubstr("variable_unknown_port"));
    EXPECT_EQ(stored.output, live.output);
    EXPECT_EQ(stored.status, live.status);
    EXPECT_THAT(Shell(set + R"("$0" snapshot $1)", source).output,
                testing::AllOf(HasSubstr("mlx9"), Not(HasSubstr("hunter2"))));
  }
}

TEST(DoctorTest, AnOldSnapshotLeavesTheNewFactsUnchecked) {
  const ProcessResult run =
      Shell(R"(UCX_NET_DEVICES=x "$0" doctor --json --snapshot "$1")", kSnapshot);
  const Lines lines = Parse(run);
  EXPECT_THAT(lines, Lacks("error"));
  for (const std::string what : {"NCCL's and UCX's", "device nodes", "the locked", "the ARP"}) {
    EXPECT_THAT(lines, Says("unchecked " + what, {"the snapshot does not hold"}));
  }
  EXPECT_THAT(run.errors, HasSubstr("not by those set here"));
}

TEST(DoctorTest, AJobIsJudgedByItsOwnVariablesAndFiles) {
  const auto home = Must(TemporaryDirectory::Create());
  Must(ReplaceFile(home.path() / ".nccl.conf", "#NCCL_IB_DISABLE=1\nNCCL_IB_HCA=mlx9\r\n"));
  const ProcessResult run = Shell(R"(HOME=$1 UCX_NET_DEVICES=mlx8:1 sh -c '
      HOME=/ UCX_NET_DEVICES=all "$0" doctor --json --pid $$; exit' "$0")",
                                  home.path());
  EXPECT_THAT(Parse(run), AllOf(Says("error variable_unknown_port", {"mlx9 (in ", ".nccl.conf)"}),
                                Says("error variable_unknown_port", {"UCX_NET_DEVICES=mlx8:1"}),
                                Lacks("warning variable_disables_rdma")));
}

TEST(DoctorTest, BadUsage) {
  const std::pair<Arguments, std::string> cases[] = {
      {{"--pid", "4194304"}, "no running program"},
      {{"--pid", "0"}, "--pid"},
      {{"--pid", "1", "--fabric", "builtin"}, "excludes"},
      {{"--sample", "1s", "--snapshot", kSnapshot}, "excludes"},
      {{"--expect-ports", "many"}, "many"},
      {{"--expect", "rails=8"}, "compute=8@400"},
      {{"--expect", "compute=8@nan"}, "compute=8@400"},
      {{"--expect", "compute=8@inf"}, "compute=8@400"},
      {{"--expect", "compute=-1"}, "compute=8@400"},
      {{"--like", "no-such.json"}, "no-such.json"},
      {{"--from", "192.0.2.1"}, "DEST"},
      {{"--save", "-"}, "--save"},
      {{"192.0.2.256", "--fabric", "builtin"}, "192.0.2.256"},
      {{"192.0.2.2", "--from", "2001:db8::1", "--fabric", "builtin"}, "IPv6"},
  };
  for (const auto& [arguments, words] : cases) {
    const ProcessResult run = Shell(R"("$0" doctor )" + ShellJoin(arguments));
    EXPECT_EQ(run.status, 2) << words;
    EXPECT_EQ(run.output, "");
    EXPECT_THAT(run.errors, testing::AllOf(HasSubstr(words), HasSubstr("remedy: ")));
  }
}

TEST(DoctorTest, ACaptureTellsWhichNodesAreMissing) {
  const FakeSysroot tree;
  for (const std::string n : {"0", "1"}) {
    tree.AddPort("mlx5_" + n, 1, "InfiniBand");
    tree.Write("../infiniband_verbs/uverbs" + n + "/ibdev", "mlx5_" + n);
  }
  EXPECT_THAT(Doctor({"--sysroot", tree.root()}),
              AllOf(IsHealthy(), Says("unchecked device nodes")));
  tree.Write("../../../dev/infiniband/uverbs0", "");
  EXPECT_THAT(Doctor({"--sysroot", tree.root()}),
              AllOf(Says("warning verbs_node_missing mlx5_1/1"), Says("error cm_node_unusable"),
                    Lacks("warning verbs_node_missing mlx5_0/1")));
}

TEST(DoctorTest, Case30OneOddFileHidesNothing) {
  const FakeSysroot tree;
  for (const char* device : {"i40iw0", "irdma0", "mlx5_0"}) tree.AddPort(device, 1, "InfiniBand");
  tree.Write("i40iw0/ports/1/counters/symbol_error", "N/A (no PMA)");
  tree.Remove("irdma0/node_guid");
  tree.MakeLink("scif0", "nowhere");
  tree.MakeDirectory("mlx5_0/ports/1/counters/link_downed");
  tree.Write("mlx5_0/ports/1/hw_counters/packet_seq_err", "1");
  tree.Write("mlx5_0/ports/1/state", "2: INIT");
  EXPECT_THAT(Doctor({"--sysroot", tree.root(), "--sample", "1ms"}),
              AllOf(Says("error no_subnet_manager mlx5_0/1"), Says("warning device_unreadable"),
                    Says("unchecked the node GUID of irdma0/1"), Lacks("warning errors_rising"),
                    Says("unchecked the counters of i40iw0/1, irdma0/1:")));
}

TEST(DoctorTest, WhatCannotBeShownToWorkDoesNotPass) {
  const FakeSysroot tree;
  tree.AddPort("mlx5_0", 1, "InfiniBand");
  EXPECT_THAT(Doctor({"192.0.2.7", "--sysroot", tree.root()}), Says("error path_unknown"));
  tree.Remove("mlx5_0/ports/1/state");
  EXPECT_THAT(Doctor({"--sysroot", tree.root()}), Says("error no_active_port", {"is unknown"}));
  tree.Write("mlx5_0/ports/1/state", "1: DOWN");
  tree.MakeDirectory("unread");
  EXPECT_THAT(Doctor({"--sysroot", tree.root()}), Says("error no_active_port", {"is down"}));
  tree.Remove("../infiniband");
  EXPECT_THAT(Doctor({"--sysroot", tree.root()}), Says("error no_ports"));
}

// A pipe in the counter's place gives each of the two readings its own value.
TEST(DoctorTest, ASampleIsKeptInTheSavedSnapshot) {
  const FakeSysroot tree;
  tree.AddPort("mlx5_0", 1, "InfiniBand");
  tree.MakeFifo("mlx5_0/ports/1/counters/symbol_error");
  const ProcessResult run =
      Shell(R"(counter=$1/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error
      echo 5 >"$counter" &
      "$0" doctor --json --sysroot "$1" --sample 1ms --save "$1/saved" --timeout 20s \
        2>&1 >"$1/answer" | { read -r sampling && echo 12 >"$counter"; }
      cat "$1/answer")",
            tree.root());
  EXPECT_THAT(Parse(run), Says("warning errors_rising mlx5_0/1", {"symbol_error rose by 7"}));
  EXPECT_EQ(Doctor({"--snapshot", tree.root() / "saved"}), Parse(run));
}

TEST(DoctorTest, HostsThatOthersCapturedAreHealthy) {
  const char* trees = std::getenv("PORTCAP_SYSFS_TREES");
  if (trees == nullptr || !std::filesystem::is_directory(trees)) {
    GTEST_SKIP() << "PORTCAP_SYSFS_TREES does not name a directory of captured trees";
  }
  const std::pair<const char*, const char*> cases[] = {{"procfs", "note narrow_link mlx5_0/1"},
                                                       {"hwloc-32em64t", "unchecked IP addresses"}};
  for (const auto& [tree, line] : cases) {
    EXPECT_THAT(Doctor({"--sysroot", std::filesystem::path(trees) / tree}),
                AllOf(IsHealthy(), Says(line)));
  }
  EXPECT_THAT(Doctor({"--sysroot", std::filesystem::path(trees) / "gpud-h100", "--expect",
                      "compute=8@400,front_end=1"}),
              AllOf(Lacks("error"), Says("warning counter_full mlx5_1/1", {"link_downed is 255"}),
                    testing::Contains(testing::StartsWith("warning")).Times(1)));
}

}  // namespace
}  // namespace portcap::doctor
