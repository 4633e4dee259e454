// Planning and running, with this host's agent standing in for guests.

#include <fmt/core.h>

#include <atomic>
#include <set>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/run_cell.h"
#include "portcap/tools/commands/matrix/runner.h"
#include "portcap/tools/lab/agent.h"

namespace portcap::matrix {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::vector<std::string> Plan(const Selection& selection) {
  std::vector<std::string> names;
  for (const Cell& cell : Must(PlanCells(selection))) names.push_back(cell.at.ToString());
  return names;
}

TEST(PlanTest, AGroupNameSelectsItsMembersAndNoMore) {
  EXPECT_THAT(Plan({{"6.1"}, {"mixed-ib"}, {}, {"ipv6"}, {"pkey-full"}}),
              ElementsAre("6.1/mixed-ib1/one-host/ipv6/pkey-full",
                          "6.1/mixed-ib2/one-host/ipv6/pkey-full"));
  EXPECT_EQ(Plan({{"6.12"}, {"mixed"}, {}, {"ipv4"}, {"table"}}).size(), 4);
  EXPECT_THAT(PlanCells({.kernels = {"6"}}), FailsWith(ErrorCode::kInvalidArgument, "no kernel"));
  EXPECT_THAT(PlanCells({.scenarios = {""}}),
              FailsWith(ErrorCode::kInvalidArgument, "no scenario"));
}

TEST(PlanTest, TheNewestKernelAndTheReproducersOfFaultsRunOnlyIfNamed) {
  EXPECT_THAT(Plan({}), testing::Each(Not(testing::ContainsRegex("^newest/|/fault-"))));
  EXPECT_THAT(Plan({{"newest"}, {"siw"}, {}, {"ipv4"}, {"fault"}}),
              testing::Contains("newest/siw/one-host/ipv4/fault-foreign-reply"));
}

TEST(PlanTest, AUsersCommandRunsWhereVerbsWork) {
  EXPECT_THAT(
      Plan({.families = {"ipv4"}, .custom_kernel = true, .users_own = UsersScenario({}, "true")}),
      ElementsAre("custom/rxe/one-host/ipv4/command", "custom/siw/one-host/ipv4/command"));
  EXPECT_EQ(Plan({.users_own = UsersScenario("true", "true")}).size(), 16);
}

TEST(PlanTest, TheSoftwareFabricRunsOnceWhateverTheKernelsAndOnlyIfAsked) {
  EXPECT_THAT(Plan({{}, {"sim", "siw"}, {"two-guests"}, {"ipv6"}, {"transfer"}}),
              ElementsAre("sim/sim-roce/two-guests/ipv6/transfer",
                          "6.1/siw/two-guests/ipv6/transfer", "6.12/siw/two-guests/ipv6/transfer"));
  EXPECT_THAT(Plan({}), testing::Each(Not(testing::StartsWith("sim/"))));
}

TEST(PlanTest, OurStackMeetsTheKernelsInBothRolesButNotWhereFaultsAreStaged) {
  EXPECT_THAT(
      Plan({{"6.12"},
            {"rxe", "mixed"},
            {"sim-server", "sim-client"},
            {"ipv4"},
            {"transfer", "link-flap"}}),
      ElementsAre("6.12/rxe/sim-server/ipv4/transfer", "6.12/rxe/sim-client/ipv4/transfer"));
}

TEST(PlanTest, ShardsCoverEveryCellOnce) {
  const std::vector<std::string> all = Plan({});
  std::multiset<std::string> covered;
  for (std::uint32_t number = 1; number <= 7; ++number) {
    const std::vector<std::string> share = Plan({.shard = {number, 7}});
    EXPECT_NEAR(static_cast<double>(share.size()), static_cast<double>(all.size()) / 7, 1);
    covered.insert(share.begin(), share.end());
  }
  EXPECT_EQ(covered, std::multiset(all.begin(), all.end()));
  for (const char* bad : {"0/2", "3/2", "1", "1/2/3", "a/b", "-1/2"})
    EXPECT_FALSE(Shard::Parse(bad)) << bad;
}

TEST(PlanTest, TheManualListsEachScenarioWithWhereItApplies) {
  const std::string manual = Must(ReadFile("docs/matrix.md"));
  for (const Scenario& scenario : BuiltInScenarios()) {
    std::string row = fmt::format("| `{}` | {} |", scenario.name, scenario.summary);
    for (const char* name : {"rxe", "siw", "mixed-ib1", "mixed-roce1"}) {
      const Target& target = *std::ranges::find(GuestTargets(), name, &Target::name);
      row += Applies(scenario, target, kTwoGuests) ? " 1, 2 |"
             : Applies(scenario, target, kOneHost) ? " 1 |"
                                                   : " |";
    }
    EXPECT_NE(manual.find(row + "\n"), std::string::npos) << row;
  }
}

// Runs programs for real, but its kernel logs what the test says.
class LocalTestbed final : public Testbed, lab::Machine {
 public:
  explicit LocalTestbed(std::string kernel_log = "") : kernel_log_(std::move(kernel_log)) {}

  Result<Nodes> Enter(const Cell& /*cell*/) override { return Nodes{{this}, {this}}; }
  Result<void> CollectArtifacts(const std::filesystem::path& /*into*/) override { return {}; }
  std::string Console() const override { return "last words"; }

 private:
  Result<lab::Response> Call(const lab::Request& request) override {
    if (request.task == lab::Task::kKernelLog) return lab::Response{0, kernel_log_};
    if (!request.argv.empty() && request.argv.back() == "crash")
      return Error{.cause = "the guest crashed"};
    return agent_.Call(request);
  }

  std::string kernel_log_;
  lab::Agent agent_;
};

Cell CellOf(const std::optional<std::string>& server, std::string client) {
  return {.at = {"6.12", "rxe", "one-host", "ipv4", "command"},
          .target = {.driver = "rxe"},
          .scenario = UsersScenario(server, std::move(client))};
}

TEST(RunCellTest, JudgesBothSidesAndTheKernel) {
  struct Case {
    std::optional<std::string> server;
    std::string client;
    std::string kernel_log;
    std::string reason;
  };
  const Case cases[] = {
      {{}, "true", "rxe0: set active\ntraps: app[7] general protection fault\n", ""},
      {{}, "exit 3", "", "the command ended with status 3"},
      {{}, "kill -KILL $$", "", "the command ended with status 137 (SIGKILL)"},
      {{}, "exec tail -f /dev/null", "", "the command timed out after 900 ms"},
      {{}, "echo 'failed: only text'", "", ""},
      {{}, "true", "x\nWARNING: CPU: 0 at rxe.c:1\n", "kernel: WARNING: CPU: 0 at rxe.c:1"},
      {{}, "true", "Oops: 0002 [#1]\n", "kernel: Oops: 0002 [#1]"},
      {{}, "crash", "", "the guest crashed"},
      {"exit 4", "true", "", "the server ended with status 4"},
      {"true", "exit 5", "", "the client ended with status 5"},
      {"exec tail -f /dev/null", "true", "",
       "the server did not end within 3 s of its client; if it serves until it is stopped, add "
       "--daemon"}};
  for (const Case& c : cases) {
    LocalTestbed testbed(c.kernel_log);
    const Duration timeout =
        std::chrono::milliseconds(c.client.starts_with("exec") || c.server ? 900 : 20000);
    const CellResult result = RunCell(CellOf(c.server, c.client), testbed, timeout);
    EXPECT_EQ(result.reason, c.reason) << c.client;
    EXPECT_EQ(result.outcome, c.reason.empty() ? Outcome::kPassed : Outcome::kFailed) << c.client;
  }
}

TEST(RunCellTest, TrafficThatCannotBeMeasuredIsUnknownAndFailsOnlyIfRequired) {
  LocalTestbed testbed;
  Cell cell = CellOf("true", "true");
  const CellResult result = RunCell(cell, testbed, std::chrono::seconds(20));
  EXPECT_EQ(result.outcome, Outcome::kPassed);
  EXPECT_EQ(result.carried_traffic, std::nullopt);
  EXPECT_THAT(result.log, HasSubstr("cannot be measured"));
  cell.scenario.require_attach = true;
  EXPECT_THAT(RunCell(cell, testbed, std::chrono::seconds(20)).reason,
              HasSubstr("cannot be measured"));
}

TEST(RunCellTest, AFloodOfOutputKeepsItsTwoEnds) {
  LocalTestbed testbed;
  const std::string log = RunCell(CellOf({}, "echo first; yes | head -c 20000000; echo last"),
                                  testbed, std::chrono::seconds(30))
                              .log;
  EXPECT_LT(log.size(), 300000);
  EXPECT_TRUE(log.starts_with("--- command ---\nfirst\n") && log.ends_with("last\n"));
  EXPECT_NE(log.find("bytes left out"), std::string::npos);
}

TEST(RunCellTest, ADeviationExcusesOnlyItsOwnSymptomInItsOwnCells) {
  const auto outcome = [](const Deviation& deviation, const char* client,
                          const char* kernel_log = "") {
    LocalTestbed testbed(kernel_log);
    return RunCell(CellOf({}, client), testbed, std::chrono::seconds(20), std::span(&deviation, 1))
        .outcome;
  };
  const Deviation known{.driver = "rxe", .symptom = "quirk", .reason = "because"};
  EXPECT_EQ(outcome(known, "echo quirk; false"), Outcome::kDeviated);
  EXPECT_EQ(outcome(known, "echo quirk"), Outcome::kPassed);
  EXPECT_EQ(outcome(known, "echo other; false"), Outcome::kFailed);
  EXPECT_EQ(outcome(known, "echo quirk; false", "BUG: oh\n"), Outcome::kFailed);
  EXPECT_EQ(outcome({.kernel = "6.1", .symptom = "quirk"}, "echo quirk; false"), Outcome::kFailed);
}

TEST(RunCellsTest, GoesOnInANewTestbedAfterALoss) {
  std::vector<Cell> cells{CellOf({}, "true"), CellOf({}, "crash"), CellOf({}, "true"),
                          CellOf({}, "true"), CellOf({}, "false")};
  for (Cell& cell : cells) cell.scenario.users_own = false;
  cells.back().skip = "no such module";
  std::atomic<int> opened = 0;
  const auto open = [&](const Cell&) -> Result<std::unique_ptr<Testbed>> {
    ++opened;
    return std::make_unique<LocalTestbed>();
  };
  const std::vector<CellResult> results = Must(RunCells(cells, {.open_testbed = open}));
  std::vector<Outcome> outcomes(results.size());
  std::ranges::transform(results, outcomes.begin(), &CellResult::outcome);
  using enum Outcome;
  EXPECT_THAT(outcomes, ElementsAre(kPassed, kFailed, kPassed, kPassed, kSkipped));
  EXPECT_THAT(results[1].log, HasSubstr("last words"));
  EXPECT_THAT(results[2].log, Not(HasSubstr("last words")));
  EXPECT_EQ(results[4].reason, "no such module");
  EXPECT_EQ(opened, 2);
}

}  // namespace
}  // namespace portcap::matrix
