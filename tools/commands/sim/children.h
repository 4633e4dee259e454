#pragma once

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"
#include "portcap/base/process/spawn.h"
#include "portcap/base/result.h"

namespace portcap::sim {

// The status with which timeout(1) ends.
inline constexpr int kTimedOut = 124;

// The programs of one run, and all that they start. They share our terminal and standard streams,
// and get the signals that we are sent. Make this before any thread. Not thread-safe.
class Children {
 public:
  static Result<std::unique_ptr<Children>> Create();
  ~Children() { EndAll(); }  // NOLINT(bugprone-exception-escape): no Result is misread.

  // Forks, so that if either process is killed the other can end the programs. The child goes on
  // with the run, and gets no value. The parent only forwards signals, and gets the child's status
  // once all has ended. Call it before any thread or program starts.
  Result<std::optional<int>> ForkGuardian();

  // The run is cut short once this time has passed.
  void SetTimeLimit(Duration limit) { time_limit_ = Deadline(limit); }

  Result<pid_t> Start(SpawnOptions options);

  // The exit status, or 128 plus the signal that ended it. Empty while it runs.
  std::optional<int> StatusOf(pid_t child) const { return statuses_.at(child); }

  // Handles signals and reaps until `done` holds. It asks after each of those, and at each
  // `interval`. False if `timeout` passes first, or if the run is cut short.
  bool AwaitUntil(const std::function<bool()>& done, Duration timeout = kForever,
                  Duration interval = kForever);

  // If the run must end although its programs have not, the status to end with: kTimedOut at the
  // time limit, or that of a SIGTERM that they did not act on, or of the guardian's SIGKILL.
  std::optional<int> cut_short() const;

  // The latest signal that asked us to end; 0 if none has.
  int interrupt() const { return interrupt_; }

  // Asks all that are left to end, orphans included, and soon kills those that do not.
  void EndAll();

 private:
  Children() = default;

  void Await(Duration at_most);
  void Forward(const signalfd_siginfo& signal);
  void Reap();
  std::set<pid_t> Remaining() const;

  sigset_t first_mask_{};
  rlimit first_descriptor_limit_{};
  Fd signals_;
  std::set<pid_t> inherited_;  // From before our exec, such as the `tee` of `> >(tee log)`.
  std::map<pid_t, std::optional<int>> statuses_;
  int interrupt_ = 0;
  Deadline time_limit_{kForever};
  std::optional<Deadline> termination_;  // Starts at the first SIGTERM.
  bool guardian_killed_ = false;
};

}  // namespace portcap::sim
