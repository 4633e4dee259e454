// Whole runs of `portcap ports` and `portcap route` against ibv_devinfo, on a host of many devices.

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "portcap/base/environment.h"
#include "portcap/base/process/process.h"
#include "portcap/base/text.h"
#include "portcap/tests/bench/contest.h"

namespace portcap::bench {
namespace {

using Words = std::vector<std::string>;

constexpr Duration kTimeout = std::chrono::minutes(10);

// A program, and a text that it must print so many times.
struct Run {
  Words argv;
  std::string proof;
  int times = 0;
};

Result<ProcessResult> Finish(const Run& run) {
  ProcessResult finished =
      PORTCAP_TRY(RunProcess({.argv = run.argv, .streams = OutputCapture::kSeparate}, kTimeout));
  if (finished.status == 0) return finished;
  return Error{ErrorCode::kWrongResult, fmt::format("{} failed: {}", run.argv[0], finished.errors),
               "run it by hand, in: portcap matrix shell --device none"};
}

Result<void> Verify(const Run& run, std::string_view output) {
  int times = 0;
  for (std::size_t at = 0; (at = output.find(run.proof, at)) != output.npos; ++at) ++times;
  if (times == run.times) return {};
  return Error{ErrorCode::kWrongResult,
               fmt::format("{} printed {} {} times, not {}", ShellJoin(run.argv), run.proof, times,
                           run.times),
               "run it by hand, in: portcap matrix shell --device none"};
}

Turn Milliseconds(const Run& run) {
  return [=]() -> Result<double> {
    const Stopwatch stopwatch;
    const ProcessResult finished = PORTCAP_TRY(Finish(run));
    const double taken = stopwatch.Microseconds() / 1000;
    PORTCAP_TRY(Verify(run, finished.output));
    return taken;
  };
}

Turn SystemCalls(Run run) {
  run.argv.insert(run.argv.begin(), {"strace", "-f", "-c", "-U", "calls"});
  return [=]() -> Result<double> {
    const ProcessResult finished = PORTCAP_TRY(Finish(run));
    PORTCAP_TRY(Verify(run, finished.output));
    const std::string_view total = Trim(Split(Trim(finished.errors), '\n').back());
    if (const auto calls = ParseNumber<int>(total.substr(0, total.find(' ')))) return *calls;
    return Error{ErrorCode::kWrongResult, "strace gave no total: " + finished.errors,
                 "install a newer strace"};
  };
}

// Each is on a dummy link of its own, with an address in 10.0.0.0/8. Even ones are rxe.
Result<void> AddDevices(int first, int end) {
  if (!std::filesystem::exists("/run/portcap/job")) {
    return Error{ErrorCode::kUnavailable, "this suite rebuilds the network",
                 "run it in a guest: portcap matrix --device none -- PROGRAM SUITE"};
  }
  std::string links;
  std::string devices;
  for (int i = first; i < end; ++i) {
    links += fmt::format("link add name d{0} up type dummy\naddress add 10.{1}.{2}.1/24 dev d{0}\n",
                         i, i / 256, i % 256);
    devices += fmt::format("link add {0}{1} type {0} netdev d{1}\n", i % 2 == 0 ? "rxe" : "siw", i);
  }
  PORTCAP_TRY(Finish({{"sh", "-ec", R"(echo "$0" | ip -batch -; echo "$1" | rdma -b -)",
                       std::string(Trim(links)), std::string(Trim(devices))}}));
  return {};
}

// Each rxe device shows its address as a GID.
Run OurListing(int devices) {
  return {{GetEnv("PORTCAP"), "ports", "--json"}, "::ffff:10.", devices / 2};
}

Result<void> Table() {
  constexpr int kDevices = 64;
  PORTCAP_TRY(AddDevices(0, kDevices));
  const std::string portcap = GetEnv("PORTCAP");
  const Run one{{"ibv_devinfo", "-d", "rxe32"}, "PORT_ACTIVE", 1};
  const Run all{{"ibv_devinfo", "-v"}, "::ffff:10.", kDevices / 2};
  const struct {
    std::string work;
    Run ours;
    Run theirs;
    double target;
  } rows[] = {{"`ports --json`, 64 devices", OurListing(kDevices), all, 6},
              {"One port of those", {{portcap, "rxe32/1"}, "rxe32/1", 1}, one, 1},
              {"`route` on that host", {{portcap, "route", "10.0.32.2"}, "by rxe32/1", 1}, one, 1},
              {"`doctor` on that host", {{portcap, "doctor"}, "switches and peers", 1}, all, 1.5}};

  PORTCAP_TRY(Play({rows[0].work, "system calls", SystemCalls(rows[0].ours), {}, {}, 3000, 1}));
  for (const auto& [work, ours, theirs, target] : rows) {
    const std::string peer = fmt::format("`{}`", ShellJoin(theirs.argv));
    PORTCAP_TRY(Play({work, "system calls", SystemCalls(ours), peer, SystemCalls(theirs), {}, 1}));
    PORTCAP_TRY(Play({work, kCounted, Milliseconds(ours), peer, Milliseconds(theirs), target, 5}));
  }
  return {};
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses an aggregate's destructor.

Result<double> Median(const Turn& turn) {
  std::array<double, 3> costs{};
  for (double& cost : costs) cost = PORTCAP_TRY(turn());
  std::ranges::sort(costs);
  return costs[costs.size() / 2];
}

// The two hosts cannot take turns, so the smaller is measured first.
Result<void> Growth() {
  PORTCAP_TRY(AddDevices(0, 64));
  const double time = PORTCAP_TRY(Median(Milliseconds(OurListing(64))));
  const double calls = PORTCAP_TRY(SystemCalls(OurListing(64))());
  PORTCAP_TRY(AddDevices(64, 640));
  const auto over = [](const Turn& turn, double base) {
    return [=]() -> Result<double> { return PORTCAP_TRY(turn()) / base; };
  };
  const std::string work = "`ports --json`, 640 devices";
  PORTCAP_TRY(Play({work,
                    "times the instructions of 64",
                    over(Milliseconds(OurListing(640)), time),
                    {},
                    {},
                    10,
                    3}));
  return Play({work,
               "times the system calls of 64",
               over(SystemCalls(OurListing(640)), calls),
               {},
               {},
               10,
               1});
}

const bool kTableRegistered = Register("table", Table) && Register("table-640", Growth);

}  // namespace
}  // namespace portcap::bench
