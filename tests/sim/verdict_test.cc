// A green run means something: what `portcap sim` passes and fails, and `portcap matrix` on the
// same fabric. tests/matrix has the guests' cases.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <csignal>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kNoTraffic = "no RDMA traffic passed between the server and the client";
constexpr const char* kOnce = "portcap ping -l :7471 --once";
constexpr const char* kPing = "portcap ping -c 1 $PORTCAP_SERVER_ADDRESS:7471";

// Listens on TCP for something other than RDMA. It writes a line once it does.
constexpr const char* kMetrics =
    R"(perl -MIO::Socket::INET -e '$|=1; $s = IO::Socket::INET->new(Listen => 1); print "\n"; $s->accept')";

struct Case {
  const char* name;
  std::string server;
  std::string client;
  Words options;
  int status;         // Of sim.
  const char* words;  // Of both commands, unless it passes.
};

std::vector<Case> PairCases() {
  const std::string once = kOnce;
  const std::string ping = kPing;
  const auto at_sigterm = [&](const char* action) {
    return fmt::format(
        "perl -e '$SIG{{TERM}} = {}; system \"{}\"; select(undef, undef, undef, 1000)'", action,
        once);
  };
  const Words soon{"--server-timeout", "500ms"};
  const Words daemon{"--daemon"};
  return {
      {"BothEndWell", once, ping, {}, 0, ""},
      {"ServerEndsWellButLate", once + "; sleep 4", ping, {}, 0, ""},
      {"ServerFailsLate",
       once + "; sleep 4; exit 3",
       ping,
       {},
       3,
       "the server ended with status 3"},
      {"ServerHangs", once + "; sleep 1000", ping, soon, 1, "did not end within 500 ms"},
      {"ServerKeepsServing", "portcap ping -l :7471", ping, soon, 1, "add --daemon"},
      {"ClientFails",
       "portcap ping -l :7471",
       ping + "; exit 5",
       {},
       5,
       "the client ended with status 5"},
      {"DaemonDiesOfSigterm", once + "; tail -f /dev/null; exit 3", ping, daemon, 0, ""},
      {"DaemonExitsWell", at_sigterm("sub { exit 0 }"), ping, daemon, 0, ""},
      {"DaemonExits1", at_sigterm("sub { exit 1 }") + " >&2; exit 0", ping, daemon, 1,
       "the server ended with status 1"},
      {"DaemonInTheBackgroundExits1", at_sigterm("sub { exit 1 }") + " & wait", ping, daemon, 1,
       "the server ended with status 1"},
      {"DaemonInTheBackgroundExitsWell", at_sigterm("sub { exit 0 }") + " & wait", ping, daemon, 0,
       ""},
      {"DaemonFailsAfterItsClient", once + "; sleep 1; exit 3", ping, daemon, 3,
       "the server ended with status 3"},
      {"DaemonIgnoresSigterm",
       at_sigterm("IGNORE"),
       ping,
       {"--daemon", "--server-timeout", "500ms"},
       1,
       "within 500 ms of SIGTERM"},
      {"ClientIsTrue", "portcap ping -l :7471", "true", daemon, 1, kNoTraffic},
      {"ClientOnlyListsDevices", "portcap ping -l :7471", "portcap ports", daemon, 1, kNoTraffic},
      {"ClientCallsNobody", "portcap ping -l :7472", "! " + ping, daemon, 1, kNoTraffic},
      {"ClientTalksToItself", "portcap ping -l :7472",
       once + " & until portcap ping -c 1 $PORTCAP_CLIENT_ADDRESS:7471; do :; done", daemon, 1,
       kNoTraffic},
      {"TcpListenerComesFirst",
       fmt::format("read < <({}); sleep 6; {}", kMetrics, once),
       ping,
       {},
       0,
       ""},
      {"TcpListenerComesFirstAndTheServerLooksIdle",
       fmt::format("read < <({}); perl -e 'select(undef, undef, undef, 1)'; {}", kMetrics, once),
       ping,
       {},
       0,
       ""},
      {"PairMeetsOverTcp",
       "PORTCAP_PING_TOKEN=t " + once + " --sweep",
       "PORTCAP_PING_TOKEN=t " + ping + " --sweep",
       {},
       0,
       ""},
  };
}

Words ArgumentsOf(const Case& c) {
  Words arguments = c.options;
  arguments.insert(arguments.end(), {"--server", c.server, "--client", c.client});
  return arguments;
}

// The cells of `portcap matrix`, which must end with that status.
json Cells(int status, const std::string& devices, const Words& arguments) {
  Words argv{"portcap", "matrix", "--json", "--family", "ipv4", "--device", devices};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  const ProcessResult run = Must(RunProcess(AsUser(argv), kTimeout));
  EXPECT_THAT(run, Ends(status, ""));
  return json::parse(run.output).at("cells");
}

class PairTest : public testing::TestWithParam<Case> {};

TEST_P(PairTest, InSim) {
  const Case& c = GetParam();
  EXPECT_THAT(Sim(ArgumentsOf(c)), Ends(c.status, c.words));
}

TEST_P(PairTest, InMatrix) {
  const Case& c = GetParam();
  Words arguments = ArgumentsOf(c);
  arguments.insert(arguments.end(), {"--topology", "two-guests", "-j", "3"});
  const json cells = Cells(c.status == 0 ? 0 : 1, "sim", arguments);
  ASSERT_EQ(cells.size(), 3);
  for (const json& cell : cells) {
    EXPECT_EQ(cell["outcome"], c.status == 0 ? "passed" : "failed") << cell;
    EXPECT_THAT(cell["reason"].dump(), HasSubstr(c.words));
  }
}

INSTANTIATE_TEST_SUITE_P(Verdicts, PairTest, testing::ValuesIn(PairCases()),
                         [](const auto& info) { return info.param.name; });

TEST(VerdictTest, AServerHasTwentySecondsToEndByDefault) {
  EXPECT_THAT(Sim({"--server", "portcap ping -l :7471", "--client", kPing}),
              Ends(1, "the server did not end within 20 s"));
}

TEST(VerdictTest, RequireAttachNeedsAConnectionOrAPacket) {
  const std::string talks = fmt::format("{} & until {}; do :; done", kOnce, kPing);
  EXPECT_THAT(Sim({"--require-attach", "--", "bash", "-c", talks}), Ends(0, ""));
  EXPECT_THAT(Sim({"--require-attach", "--", "portcap", "ports"}),
              Ends(1, "no connection or packet"));
  EXPECT_THAT(Sim({"--", "portcap", "ports"}), AllOf(Ends(0, ""), Not(Ends(0, "warning"))));

  for (const json& cell : Cells(0, "sim", {"--require-attach", "--", "bash", "-c", talks})) {
    EXPECT_EQ(cell["carried_traffic"], true);
  }
  for (const json& cell : Cells(1, "sim", {"--require-attach", "--", "portcap", "ports"})) {
    EXPECT_EQ(cell["reason"], "no connection or packet crossed the device");
  }
  EXPECT_EQ(Cells(0, "sim-ib", {"--", "portcap", "ports"}).at(0)["carried_traffic"], false);
}

TEST(VerdictTest, SaysInOneLineWhatCrossedEachWire) {
  EXPECT_EQ(Sim({"--", "portcap", "ports"}).errors,
            "portcap sim: traffic: ib: nothing; roce: nothing; iwarp: nothing\n");
  const ProcessResult run =
      Sim({"--daemon", "--server", "portcap ping -l :7471", "--client",
           "for at in 192.0.2.1 203.0.113.1 203.0.113.1; do portcap ping $at:7471 || exit; done"});
  EXPECT_THAT(
      run.errors,
      ContainsRegex(
          "traffic: ib: 1 connection, [1-9][0-9]* packets, [1-9][0-9]* bytes; roce: nothing; "
          "iwarp: 2 connections, [1-9][0-9]* packets, [1-9][0-9]* bytes\n"));
}

TEST(VerdictTest, RunTimeoutBoundsARunOfSim) {
  const Words hangs[] = {{"--", "sleep", "1000"},
                         {"--server", "sleep 1000", "--client", "true"},
                         {"--server", kOnce, "--client", "trap '' TERM; sleep 1000"}};
  for (Words arguments : hangs) {
    arguments.insert(arguments.begin(), {"--run-timeout", "1s"});
    EXPECT_THAT(Sim(arguments), Ends(124, "the run did not end within 1 s"));
  }
  EXPECT_THAT(Sim({"--run-timeout", "1m", "--", "sh", "-c", "exit 7"}), Ends(7, ""));
}

TEST(VerdictTest, RunTimeoutBoundsAMatrixAndKeepsItsResults) {
  const json cells = Cells(1, "sim",
                           {"--run-timeout", "3s", "-j", "1", "--", "sh", "-c",
                            "[ $PORTCAP_PROTOCOL = infiniband ] || sleep 1000"});
  ASSERT_EQ(cells.size(), 3);
  EXPECT_EQ(cells[0]["outcome"], "passed");
  EXPECT_EQ(cells[1]["reason"], "the run's time limit passed");
  EXPECT_EQ(cells[2]["reason"], "not run: the run's time limit passed");
}

TEST(VerdictTest, ArtifactsNeverReplaceAFile) {
  const fs::path cell = Scratch() / "kept/sim_sim-ib_one-host_ipv4_command";
  const auto run = [](const std::string& word) {
    return Cells(
        0, "sim-ib",
        {"--artifacts", "kept", "--", "sh", "-c", "echo $0 | tee $PORTCAP_ARTIFACTS/file", word});
  };
  run("first");
  EXPECT_EQ(run("second").at(0)["artifacts"], "kept/sim_sim-ib_one-host_ipv4_command.2");
  for (const auto& [suffix, word] : {std::pair("", "first\n"), std::pair(".2", "second\n")}) {
    EXPECT_EQ(Must(ReadFile(cell.native() + suffix + "/file")), word);
    EXPECT_THAT(Must(ReadFile(cell.native() + suffix + ".log")), HasSubstr(word));
  }
}

struct Killing {
  const char* name;
  int signal;
  bool hub;  // Not the process that was started, but the parent of the programs.
};

class KillTest : public testing::TestWithParam<Killing> {};

TEST_P(KillTest, LeavesNoProcessAndKeepsTheCapture) {
  const std::string capture = fmt::format("{}.pcap", GetParam().name);
  Process sim =
      Must(Process::Start(AsUser({"portcap", "sim", "--capture", capture, "--", "bash", "-c", R"(
      trap '' TERM
      portcap ping -l :7471 >&2 & server=$!
      until PORTCAP_HOST=b portcap ping 198.51.100.1:7471 >&2; do :; done
      stray=$(setsid sleep 1000 >&2 & echo $!)
      echo $PPID $PORTCAP_SIM /proc/{$PPID,$$,$server,$stray}
      exec sleep 1000)"})));
  ASSERT_TRUE(Eventually(Deadline(kTimeout), [&] { return sim.output().ends_with('\n'); }))
      << sim.errors();
  const std::string output = sim.output();
  const std::vector<std::string_view> words = Split(Trim(output), ' ');
  ASSERT_EQ(words.size(), 6);

  kill(GetParam().hub ? ParseDigits<pid_t>(words[0], 10).value() : sim.id(), GetParam().signal);
  EXPECT_EQ(sim.Wait(Deadline(kTimeout)), 128 + GetParam().signal);
  for (const fs::path path : std::span(words).subspan(1)) {
    const auto gone = [&] {
      return !fs::exists(path) ||
             ReadFile(path / "stat").value_or("").find(") Z ") != std::string::npos;
    };
    EXPECT_TRUE(Eventually(Deadline(std::chrono::seconds(10)), gone)) << path;
  }

  if (!IsInstalled("tshark")) GTEST_SKIP() << "tshark is not installed";
  const ProcessResult read = Must(RunProcess(AsUser({"tshark", "-nr", capture}), kTimeout));
  EXPECT_EQ(read.status, 0) << read.errors;
  EXPECT_THAT(read.output, ContainsRegex("ConnectRequest.*ConnectReply.*ReadyToUse"));
}

INSTANTIATE_TEST_SUITE_P(Verdicts, KillTest,
                         testing::Values(Killing{"Sigterm", SIGTERM, false},
                                         Killing{"Sigkill", SIGKILL, false},
                                         Killing{"SigkillOfTheHub", SIGKILL, true}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace portcap::sim
