#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/result.h"

namespace portcap::bench {

// The unit of a suite that measures milliseconds in a guest whose clock counts instructions.
inline constexpr char kCounted[] = "million instructions";

// Does the work once, and gives its cost. Less is better.
using Turn = std::function<Result<double>()>;

// The same work, done by us and by a peer in turns.
struct Contest {
  std::string work;
  std::string unit;  // Of the cost: "ms", "µs each", "calls".
  Turn ours;
  std::string peer;  // Empty, with no `theirs`, where the target is a plain limit.
  Turn theirs;
  // With a peer, the least that its median over ours may be. Without, the most that ours may be.
  std::optional<double> target;
  int turns = 7;
};

// Contests that share a setting. `Register` makes one known under a name, for tools/bench.
using Suite = std::function<Result<void>()>;
bool Register(std::string name, Suite suite);

// Plays a contest and prints its row. A missed target is a result; a failed turn is an error.
Result<void> Play(const Contest& contest);

// The word at that place in the first line whose first word is `start`, or else in the first line.
Result<double> NumberIn(const std::string& output, const std::string& start, std::size_t place);

// Runs the suites that are named.
Result<void> RunSuites(const std::vector<std::string>& names);

class Stopwatch {
 public:
  double Microseconds() const {
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace portcap::bench
