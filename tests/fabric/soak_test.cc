#include "portcap/tests/fabric/soak.h"

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "portcap/base/test_setting.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/fabric/file/file.h"

namespace portcap::fabric::soak {
namespace {

constexpr std::uint64_t kUsualRuns = 2500;
constexpr std::uint64_t kRunsForEveryEnding = 2000;

using Tally = std::map<std::string_view, std::map<std::string_view, int>>;  // By ending and way.

// Empty if all was well.
std::string Try(const Plan& plan, Tally& tally) {
  const Result<Record> record = Play(plan);
  if (!record) return record.error().cause + "\n";
  for (std::size_t i = 0; i < plan.calls.size(); ++i) {
    const CallPlan& call = plan.calls[i];
    if (const auto rule = BrokenRule(plan.fabric, call, record->calls[i]); !rule.empty()) {
      return fmt::format("broken: {}\n{}", rule, Describe(plan.fabric, call, record->calls[i]));
    }
    ++tally[EndingOf(call, record->calls[i])][call.way.name];
  }
  const Census& left = record->left;
  if (left == Census{}) return "";
  return fmt::format(
      "left: {} ids, {} port numbers, {} handshakes, {} streams, {} QPs, {} timers\n", left.ids,
      left.port_numbers, left.handshakes, left.streams, left.qps, left.timers);
}

void Print(Tally& tally) {
  fmt::print("{:16}", "calls");
  for (const Way& way : kWays) fmt::print("{:>9}", way.name);
  for (auto& [ending, counts] : tally) {
    fmt::print("\n{:16}", ending);
    for (const Way& way : kWays) fmt::print("{:9}", counts[way.name]);
  }
  fmt::print("\n");
}

void ExpectEveryEnding(Tally& tally) {
  for (const Way& way : kWays) {
    for (const std::string_view ending : {"connected", "disconnected", "refused", "timed out",
                                          "abandoned", "device removed", "no path"}) {
      EXPECT_GT(tally[ending][way.name], 0) << ending << " over " << way.name;
    }
    for (const std::string_view ending : {"looked up", "half open"}) {
      EXPECT_EQ(tally[ending][way.name] > 0, way.name != "iwarp") << ending << " over " << way.name;
    }
  }
}

// PORTCAP_SEED gives the first seed, and PORTCAP_RUNS how many follow from it.
TEST(SoakTest, CallsUnderFaultsEndInAgreementAndLeaveNothing) {
  const Description builtin = BuiltinFabric();
  const auto first = Setting<std::uint64_t>("PORTCAP_SEED", 1);
  const auto runs = Setting<std::uint64_t>("PORTCAP_RUNS", kUsualRuns);
  Tally tally;
  for (std::uint64_t seed = first; seed - first < runs; ++seed) {
    const std::string complaint = Try(DrawPlan(builtin, seed), tally);
    ASSERT_TRUE(complaint.empty())
        << "seed " << seed << ": " << complaint
        << "to run it again: bazel test //tests/fabric:soak_test --test_env=PORTCAP_RUNS=1"
        << " --test_env=PORTCAP_SEED=" << seed;
  }
  Print(tally);
  if (runs >= kRunsForEveryEnding) ExpectEveryEnding(tally);
}

}  // namespace
}  // namespace portcap::fabric::soak
