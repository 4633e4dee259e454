#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap::sim {

using Variables = std::map<std::string, std::string>;

// The programs of one run, and all that they start. They share our terminal and standard streams,
// and get the signals that we are sent. Make this before any thread. Not thread-safe.
class Children {
 public:
  static Result<std::unique_ptr<Children>> Create();
  ~Children() { EndAll(); }  // NOLINT(bugprone-exception-escape): no Result is misread.

  Result<pid_t> Start(const std::vector<std::string>& argv, const Variables& environment);

  // The exit status, or 128 plus the signal that ended it. Empty while it runs.
  std::optional<int> StatusOf(pid_t child) const { return statuses_.at(child); }

  // Waits for a signal, for the end of a child, or for `fd` to be readable. True for the last.
  bool Await(const Deadline& deadline, int fd = -1);

  // The latest signal that asked us to end; 0 if none has.
  int interrupt() const { return interrupt_; }

  // Asks all that are left to end, orphans included, and soon kills those that do not.
  void EndAll();

 private:
  Children() = default;

  void Forward(const signalfd_siginfo& signal);
  void Reap();
  std::set<pid_t> Remaining() const;

  sigset_t first_mask_{};
  Fd signals_;
  std::set<pid_t> inherited_;  // From before our exec, such as the `tee` of `> >(tee log)`.
  std::map<pid_t, std::optional<int>> statuses_;
  int interrupt_ = 0;
};

}  // namespace portcap::sim
