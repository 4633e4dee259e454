#pragma once

#include <unistd.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/environment.h"
#include "portcap/base/result.h"

namespace portcap {

struct SpawnOptions {
  std::vector<std::string> argv;  // The program is looked for as a shell would.
  Variables environment;          // On top of ours.

  // The descriptors that become the child's standard streams, in this order.
  std::optional<int> input = STDIN_FILENO;  // Empty for /dev/null.
  int output = STDOUT_FILENO;
  int errors = STDERR_FILENO;
  std::vector<int> shared_fds;  // These stay open in the child, under the same numbers.

  std::optional<sigset_t> signal_mask;  // By default, the calling thread's.

  // The child leads a new session, and is killed when the calling thread ends.
  bool own_session = false;

  // Runs in the child, so it must not allocate. It returns 0, or an errno that fails the start.
  std::function<int()> before_exec;
};

// The file that a shell would run for this name.
Result<std::string> FindProgram(const std::string& name);

// Starts a program, and fails if it cannot be executed. The caller has to reap it, and must
// have its three standard streams open.
Result<pid_t> Spawn(const SpawnOptions& options);

// Replaces this process with the program. It returns only if it cannot.
Error Exec(const std::vector<std::string>& argv, const Variables& environment);

}  // namespace portcap
