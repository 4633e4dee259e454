#include <nlohmann/json.hpp>

#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using Lines = std::vector<std::string>;

// `watch` starts the command and returns once it is watching. `finish` ends as it does.
constexpr char kPrelude[] = R"(
  ctl() { tools/portcap sim ctl "$@" >/dev/null; }
  watch() {
    mkfifo "$PORTCAP_SIM/notes"
    tools/portcap watch "$@" 2>"$PORTCAP_SIM/notes" &
    watcher=$!
    exec 3<"$PORTCAP_SIM/notes"
    while read -r note <&3; do echo "$note" >&2; [[ $note != watching* ]] || break; done
  }
  finish() { cat <&3 >&2; wait $watcher; }
)";

// The line with which sim itself ends is left out.
ProcessResult UnderSim(const std::string& script) {
  ProcessResult run =
      Must(RunProcess({.argv = {"tools/portcap", "sim", "--", "bash", "-c", kPrelude + script},
                       .streams = OutputCapture::kSeparate},
                      std::chrono::seconds(50)));
  run.errors = run.errors.substr(0, run.errors.rfind("portcap sim: traffic: "));
  return run;
}

std::vector<nlohmann::json> Documents(const ProcessResult& run) {
  std::vector<nlohmann::json> documents;
  for (const std::string_view line : Split(Trim(run.output), '\n')) {
    documents.push_back(nlohmann::json::parse(line));
  }
  return documents;
}

Lines Events(const ProcessResult& run, int status = 0) {
  EXPECT_EQ(run.status, status) << run.errors;
  Lines events;
  for (const nlohmann::json& line : Documents(run)) {
    events.push_back(line.at("event").get<std::string>() + " " +
                     line.at("name").get<std::string>());
  }
  return events;
}

TEST(WatchTest, ShowsEachEventAsALineOfText) {
  // Changes that one reading finds together come in the order of the devices' names.
  const ProcessResult run =
      UnderSim("watch -c 3; ctl port-down iwarp0/1; ctl port-down mixed0/1; finish");
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.errors, "watching 3 ports\n");
  EXPECT_THAT(run.output,
              testing::MatchesRegex(
                  "[-0-9]{10}T[:.0-9]{12}Z  iwarp0/1 +port_down +eth[0-9] has no carrier\n"
                  ".*Z  mixed0/1 +port_down +its state is down .polling.\n"
                  ".*Z  mixed0/1 +lid_changed +LID [0-9]+, no subnet manager\n"));
}

TEST(WatchTest, ShowsEachEventAsALineOfJson) {
  const ProcessResult run =
      UnderSim("watch --json -c 4 iwarp0; ctl remove iwarp0; ctl restore iwarp0; finish");
  ASSERT_THAT(Events(run), ElementsAre("port_down iwarp0/1", "device_removed iwarp0",
                                       "device_added iwarp0", "port_up iwarp0/1"));
  const std::vector<nlohmann::json> lines = Documents(run);
  EXPECT_EQ(lines[0].at("schema"), 1);
  EXPECT_EQ(lines[0].at("port"), 1);
  EXPECT_EQ(lines[0].at("gid"), nullptr);
  EXPECT_EQ(lines[1].at("port"), nullptr);
  EXPECT_EQ(lines[1].at("netdevs").size(), 1);
}

TEST(WatchTest, MissesNoFlapWhileItIsStopped) {
  EXPECT_THAT(Events(UnderSim(R"(watch --json -c 4 --events port; kill -STOP $watcher
                                 for i in 1 2; do ctl port-down mixed0/2; ctl port-up mixed0/2; done
                                 kill -CONT $watcher; finish)")),
              ElementsAre("port_down mixed0/2", "port_up mixed0/2", "port_down mixed0/2",
                          "port_up mixed0/2"));
}

TEST(WatchTest, TakesNamesAsPeopleTypeThem) {
  for (const std::string name : {"MIXED0:1", "ib0"}) {
    EXPECT_THAT(
        Events(UnderSim("watch --json -c 2 --events Port-Down,device " + name +
                        "; ctl port-down mixed0/2; ctl remove iwarp0; ctl remove mixed0; finish")),
        ElementsAre("port_down mixed0/1", "device_removed mixed0"));
  }
}

TEST(WatchTest, RunsACommandForEachEventAndFailsAtTheEndIfOneDid) {
  const ProcessResult run = UnderSim(R"(
      watch -c 2 --json --exec 'echo "$PORTCAP_EVENT|$PORTCAP_DEVICE|$PORTCAP_PORT|$PORTCAP_SM_LID|"; exit 3'
      ctl port-down mixed0/1; finish)");
  EXPECT_THAT(Events(run, 1), ElementsAre("port_down mixed0/1", "lid_changed mixed0/1"));
  EXPECT_THAT(run.errors,
              HasSubstr("port_down|mixed0|1||\n"
                        "portcap: the command for port_down of mixed0/1 ended with status 3\n"
                        "lid_changed|mixed0|1|0|\n"));
  EXPECT_EQ(UnderSim("watch -c 1 --exec true; ctl port-down mixed0/1; finish").status, 0);
}

TEST(WatchTest, UntilReturnsAtOnceIfItIsSo) {
  const ProcessResult run =
      UnderSim("tools/portcap watch --until active ib0 iwarp0 && tools/portcap watch --until up");
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.output + run.errors, "");
}

TEST(WatchTest, UntilWaitsForEveryNameAndForADeviceThatIsYetToCome) {
  const ProcessResult run = UnderSim(R"(ctl remove iwarp0; ctl port-down mixed0/2
                                   watch --json --until active iwarp0:1 mixed0/2
                                   ctl restore iwarp0; ctl port-up mixed0/2; finish)");
  EXPECT_THAT(Events(run), testing::UnorderedElementsAre("device_added iwarp0", "port_up iwarp0/1",
                                                         "port_up mixed0/2"));
  EXPECT_EQ(run.errors, "\"iwarp0:1\" names no port yet\nwatching 1 port\n");
}

TEST(WatchTest, UntilDownWaitsForAllPortsOfADevice) {
  EXPECT_THAT(Events(UnderSim(R"(watch --json --until down --events port mixed0
                                 ctl port-down mixed0/1; ctl port-down mixed0/2; finish)")),
              ElementsAre("port_down mixed0/1", "port_down mixed0/2"));
}

TEST(WatchTest, WhatIsNotThereDoesNotPassForDown) {
  const ProcessResult mistyped = UnderSim("tools/portcap watch --until down mixd0");
  EXPECT_EQ(mistyped.status, 1);
  EXPECT_THAT(mistyped.errors, HasSubstr("\"mixd0\" names no port"));
  const ProcessResult bare =
      UnderSim("ctl remove mixed0; ctl remove iwarp0; tools/portcap watch --until down");
  EXPECT_EQ(bare.status, 1);
  EXPECT_THAT(bare.errors, HasSubstr("there is no RDMA port"));
  EXPECT_EQ(UnderSim("watch --until down iwarp0; ctl remove iwarp0; finish").status, 0);
}

TEST(WatchTest, ATimeOutSaysWhatIsMissing) {
  const ProcessResult run = UnderSim(
      "ctl port-down mixed0/2; tools/portcap watch --until active --timeout 50ms mixed0/2 ib0 "
      "mlx5_0");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors,
              ContainsRegex("not active after 50 ms: mixed0/2: eth[0-9] has no carrier, "
                            "mlx5_0: there is no such port\nremedy: "));

  const ProcessResult counted = UnderSim("tools/portcap watch --json -c 1 --timeout 50ms");
  EXPECT_EQ(counted.status, 1);
  EXPECT_EQ(Documents(counted).at(0).at("error").at("code"), "timed_out");
  EXPECT_EQ(UnderSim("tools/portcap watch --timeout 50ms").status, 0);
}

TEST(WatchTest, RefusesBadUsage) {
  for (const auto& [arguments, words] :
       std::vector<std::pair<std::string, std::string>>{{"--until soon", "active or down"},
                                                        {"--events port,gids", "port, device, gid"},
                                                        {"--until active -c 1", "--count"},
                                                        {"--until active ''", "a name is empty"}}) {
    const ProcessResult run = UnderSim("tools/portcap watch " + arguments);
    EXPECT_EQ(run.status, 2) << arguments;
    EXPECT_THAT(run.errors, HasSubstr(words));
  }
}

}  // namespace
}  // namespace portcap
