#include <fmt/core.h>
#include <rdma/rdma_user_cm.h>
#include <sys/prctl.h>

#include <cstdlib>
#include <functional>

#include "portcap/base/environment.h"
#include "portcap/base/test_setting.h"
#include "portcap/base/text.h"
#include "portcap/tests/differential/generator.h"
#include "portcap/tests/differential/player.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::differential {

void PrintTo(const Column& column, std::ostream* out) { *out << column.name; }

namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kQuickShare = 20;
constexpr std::size_t kStepsInSequence = 60;
constexpr std::uint64_t kReportEvery = 500;
constexpr int kMaxFailures = 10;

// How long each attempt waits for a missing event. A guest that the host has stalled sees timers
// fire early, and two random port numbers may be equal, so a difference must show every time.
constexpr std::array<Duration, 3> kTimeout = {200ms, 1s, 3s};

// What has been found equal.
struct Tally {
  std::array<std::size_t, kCommandCount> succeeded{};
  std::array<std::size_t, kCommandCount> failed{};
  std::map<CmEventType, std::size_t> events;
  std::size_t connections = 0;
  std::size_t sequences = 0;
  std::size_t repeated = 0;

  void Add(const Record& record) {
    if (record.command < kCommandCount)
      ++(record.error == 0 ? succeeded : failed).at(record.command);
    if (record.event) ++events[*record.event];
    if (record.event == CmEventType::kEstablished && record.subject.starts_with('r')) ++connections;
  }

  void Print() const {
    std::size_t commands = 0;
    for (std::uint32_t command = 0; command < kCommandCount; ++command) {
      fmt::print("{} {}/{}, ", CommandName(command), succeeded.at(command), failed.at(command));
      commands += succeeded.at(command) + failed.at(command);
    }
    fmt::print("(succeeded/failed)\n");
    std::size_t all_events = 0;
    for (const auto& [type, count] : events) {
      fmt::print("{} {}, ", NameOf(type), count);
      all_events += count;
    }
    fmt::print("\n{} sequences ({} repeated): {} commands, {} events, {} connections\n", sequences,
               repeated, commands - all_events, all_events, connections);
  }
};

// Steps, and what our side made of them.
struct Played {
  Sequence steps;
  std::vector<Outcome> ours;
};

struct Verdict {
  std::optional<std::size_t> first_difference;
  std::string report;
};

class DifferentialTest : public lab::LabTest, public testing::WithParamInterface<Column> {
 protected:
  void Build(Rig::Cabling cabling = Rig::Cabling::kSingle) { rig_.emplace(GetParam(), cabling); }

  void RunScripts(std::string_view file) {
    const char* chosen = std::getenv("PORTCAP_SCRIPTS");
    const std::filesystem::path folder = chosen != nullptr ? chosen : "tests/differential/scripts";
    for (Script& script : ReadScripts(folder / file)) {
      const auto& columns = script.columns;
      if (!columns.empty() && std::ranges::count(columns, GetParam().name) == 0) continue;
      SCOPED_TRACE(fmt::format("{}: {}", file, script.name));
      EXPECT_NO_THROW(RunScript(script));
    }
  }

  void RunSeed(std::uint64_t seed) {
    SCOPED_TRACE(fmt::format("PORTCAP_SEED={}", seed));
    prctl(PR_SET_NAME, fmt::format("seed {}", seed).c_str());  // A kernel's oops then names it.
    // The steps follow from our answers, which a clash of random port numbers can change.
    const auto generate = [&](std::size_t attempt) {
      Generator generator(*rig_, seed);
      Player player(*rig_, Reference(seed + attempt));
      Played played;
      auto& [steps, ours] = played;
      while (steps.size() <= kStepsInSequence) {
        steps.push_back(steps.size() < kStepsInSequence ? generator.Next() : Step{"read"});
        ours.push_back(player.Play(steps.back()));
        generator.Observe(steps.back(), ours.back());
      }
      return played;
    };
    const Verdict verdict = Judge(generate, std::nullopt);
    if (verdict.first_difference) Fail(verdict.report);
  }

  bool GaveUp() const { return failures_ >= kMaxFailures; }
  bool iwarp() const { return rig_->iwarp(); }
  Tally& tally() { return tally_; }

 private:
  // Comparing the kernel with itself shows whether a difference is the harness's doing.
  std::unique_ptr<Side> Reference(std::uint64_t seed) {
    return GetEnv("PORTCAP_REFERENCE") == "kernel" ? KernelSide(*rig_) : OurSide(*rig_, seed);
  }

  void Fail(const std::string& report) {
    ++failures_;
    ADD_FAILURE() << report;
  }

  void RunScript(Script& script) {
    std::optional<std::size_t> expected;
    if (script.differs.empty()) {
      script.steps.push_back({"read"});
    } else {
      expected = script.steps.size() - 1;
    }
    const auto play = [&](std::size_t attempt) {
      Player player(*rig_, Reference(attempt));
      Played played{script.steps};
      for (const Step& step : script.steps) played.ours.push_back(player.Play(step));
      return played;
    };
    const Verdict verdict = Judge(play, expected);
    if (verdict.first_difference == expected) return;
    Fail(verdict.first_difference ? verdict.report : "no longer differs: " + script.differs);
  }

  Verdict Judge(const std::function<Played(std::size_t attempt)>& play,
                std::optional<std::size_t> expected) {
    ++tally_.sequences;
    Played played = play(0);
    const auto& [steps, ours] = played;
    Verdict verdict = Replay(steps, ours, kTimeout[0]);
    for (std::size_t i = 1; i < kTimeout.size() && verdict.first_difference != expected; ++i) {
      const std::string earlier = verdict.report;
      played = play(i);
      verdict = Replay(steps, ours, kTimeout.at(i));
      if (verdict.first_difference != expected) continue;
      ++tally_.repeated;
      fmt::print("This did not happen again:\n{}", earlier);
    }
    for (std::size_t i = 0; i < verdict.first_difference.value_or(steps.size()); ++i) {
      for (const Record& record : ours[i]) tally_.Add(record);
    }
    return verdict;
  }

  // Goes on past a difference in details, to report them all.
  Verdict Replay(const Sequence& steps, const std::vector<Outcome>& ours, Duration timeout) {
    std::vector<Outcome> kernels;
    {
      Player player(*rig_, KernelSide(*rig_), timeout);
      for (std::size_t i = 0; i < steps.size(); ++i) {
        kernels.push_back(player.Play(steps[i], ours[i]));
        if (!SameCourse(ours[i], kernels[i])) break;
      }
    }
    rig_->Mend();

    Verdict verdict;
    if (kernels == ours && GetEnv("PORTCAP_VERBOSE").empty()) return verdict;
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      verdict.report += fmt::format("  {}  # {}\n", steps[i].ToString(), Summary(kernels[i]));
      if (kernels[i] == ours[i]) continue;
      verdict.report += Contrast(ours[i], kernels[i]);
      if (!verdict.first_difference) verdict.first_difference = i;
    }
    if (!verdict.first_difference) fmt::print("{}\n", verdict.report);
    return verdict;
  }

  std::optional<Rig> rig_;
  Tally tally_;
  int failures_ = 0;
};

TEST_P(DifferentialTest, AgreesOnScripts) {
  Build();
  for (const char* file : {"commands.txt", "addresses.txt", "connections.txt", "datagrams.txt",
                           "channels.txt", "deliberate.txt", "changes.txt"}) {
    RunScripts(file);
  }
  tally().Print();
  for (std::uint32_t command = 0; command < kCommandCount; ++command) {
    const bool multicast =
        CommandName(command).starts_with("join") || CommandName(command) == "leave";
    const bool can_succeed = command != RDMA_USER_CM_CMD_GET_OPTION && !(multicast && iwarp());
    EXPECT_EQ(tally().succeeded.at(command) > 0, can_succeed) << CommandName(command);
    EXPECT_GT(tally().failed.at(command), 0) << CommandName(command);
  }
}

TEST_P(DifferentialTest, AgreesOnABond) {
  Build(Rig::Cabling::kBonded);
  RunScripts("bond.txt");
}

TEST_P(DifferentialTest, AgreesOnRandomSequences) {
  Build();
  lab::Shell(
      "echo 1 >/proc/sys/kernel/panic_on_oops");  // Or the guest may hang for its time limit.
  const std::uint64_t first = Setting<std::uint64_t>("PORTCAP_SEED", 1);
  const std::uint64_t runs = Setting<std::uint64_t>("PORTCAP_RUNS", kQuickShare);
  const Deadline stopwatch(kForever);
  for (std::uint64_t run = 1; run <= runs && !GaveUp(); ++run) {
    RunSeed(first + run - 1);
    if (run % kReportEvery != 0) continue;
    fmt::print(stderr, "{} sequences in {}\n", run, FormatDuration(stopwatch.Elapsed()));
  }
  tally().Print();
  if (runs < kQuickShare || HasFailure()) return;
  EXPECT_GE(tally().connections, runs / 3);
  EXPECT_GE(tally().events[CmEventType::kDisconnected], runs / 4);
  EXPECT_GE(tally().succeeded.at(RDMA_USER_CM_CMD_GET_EVENT), runs * 5);
  EXPECT_LE(tally().repeated, 2 + runs / 50);
}

INSTANTIATE_TEST_SUITE_P(, DifferentialTest, testing::ValuesIn(Columns()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace portcap::differential
