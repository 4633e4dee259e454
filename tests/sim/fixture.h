#pragma once

#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"

namespace portcap::sim {

using Words = std::vector<std::string>;

inline constexpr Duration kTimeout = std::chrono::seconds(60);

// A directory that anyone may write. It is first in PATH, and holds copies of portcap and of the
// test's own programs, far from anything else that was built.
const std::filesystem::path& Scratch();

// How to run `argv` in Scratch() as a user other than root.
ProcessOptions AsUser(Words argv, Variables environment = {});

// That, to its end.
ProcessResult RunAsUser(Words argv, Variables environment = {});

// `portcap sim ARGUMENTS`, to its end.
ProcessResult Sim(Words arguments, Variables environment = {});

// `portcap sim -- bash -c SCRIPT`
ProcessResult SimScript(const std::string& script, Variables environment = {});

// `portcap sim OPTIONS -- workload ARGUMENTS`, whose words are parted by spaces. The options may
// end in `-- bash -c SCRIPT`, which gets the rest as its arguments.
ProcessResult SimWorkload(std::string_view arguments, Words options = {});

// Keeps cores busy for as long as it lives.
class BusyLoops {
 public:
  explicit BusyLoops(int count);

 private:
  std::vector<std::jthread> threads_;
};

bool IsInstalled(const std::string& program);

// False under sim. Otherwise it runs the current test again there, and reports how that went.
bool RanUnderSim(Words options = {});

// Whether this machine lets a user make namespaces.
bool CanIsolate();
inline constexpr const char* kCannotIsolate = "this machine forbids user namespaces";

// `portcap sim ARGUMENTS` where `unshare` is denied, as it is in a Docker container.
ProcessResult SimWithoutNamespaces(Words arguments, Variables environment = {});

// Matches a ProcessResult with that status, which wrote `words` to either stream.
MATCHER_P2(Ends, status, words, "") {
  return arg.status == status && (arg.output + arg.errors).find(words) != std::string::npos;
}

}  // namespace portcap::sim

namespace portcap {

inline void PrintTo(const ProcessResult& run, std::ostream* out) {
  *out << "status " << run.status << "\n--- stdout\n" << run.output << "--- stderr\n" << run.errors;
}

}  // namespace portcap
