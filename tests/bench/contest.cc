#include "portcap/tests/bench/contest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <iterator>
#include <map>
#include <sstream>
#include <utility>

namespace portcap::bench {
namespace {

std::map<std::string, Suite>& Suites() {
  static std::map<std::string, Suite> suites;
  return suites;
}

double Median(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::string Figure(double value) {
  return value < 1000 ? fmt::format("{:.3g}", value) : fmt::format("{:.0f}", value);
}

std::string Summary(const std::vector<double>& sorted) {
  if (sorted.front() == sorted.back()) return Figure(sorted.front());
  return fmt::format("{} ({} to {})", Figure(Median(sorted)), Figure(sorted.front()),
                     Figure(sorted.back()));
}

std::string Verdict(const Contest& contest, double figure) {
  if (!contest.target) return "";
  const bool met = contest.theirs ? figure >= *contest.target : figure <= *contest.target;
  return fmt::format("{} {:g}: {}", contest.theirs ? "ratio" : "at most", *contest.target,
                     met ? "met" : "**missed**");
}

}  // namespace

bool Register(std::string name, Suite suite) {
  return Suites().emplace(std::move(name), std::move(suite)).second;
}

Result<void> Play(const Contest& contest) {
  std::vector<double> ours;
  std::vector<double> theirs;
  // Who goes first alternates. Where there are several turns, one more warms the caches.
  for (int turn = contest.turns > 1 ? -1 : 0; turn < contest.turns; ++turn) {
    for (const bool us : {turn % 2 == 0, turn % 2 != 0}) {
      const Turn& side = us ? contest.ours : contest.theirs;
      if (!side) continue;
      const double cost = PORTCAP_TRY(side());
      if (turn >= 0) (us ? ours : theirs).push_back(cost);
    }
  }
  std::ranges::sort(ours);
  std::ranges::sort(theirs);

  fmt::print("| {} | {} | {} | ", contest.work, contest.unit, Summary(ours));
  if (contest.theirs) {
    const double ratio = Median(theirs) / Median(ours);
    fmt::print("{} | {} | {:.2f} | {} |\n", contest.peer, Summary(theirs), ratio,
               Verdict(contest, ratio));
  } else {
    fmt::print("| | | {} |\n", Verdict(contest, Median(ours)));
  }
  std::fflush(stdout);
  return {};
}

Result<double> NumberIn(const std::string& output, const std::string& start, std::size_t place) {
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream stream(line);
    const std::vector<std::string> words{std::istream_iterator<std::string>(stream), {}};
    if (words.size() > place && (start.empty() || words[0] == start))
      return std::stod(words[place]);
  }
  return Error{ErrorCode::kWrongResult, "no figure is in: " + output, "run the fabric's tests"};
}

Result<void> RunSuites(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto suite = Suites().find(name);
    if (suite == Suites().end()) {
      return Error{ErrorCode::kInvalidArgument, "this program has no suite named " + name,
                   "run tools/bench, which knows where each suite runs"};
    }
    PORTCAP_TRY(suite->second());
  }
  return {};
}

}  // namespace portcap::bench
