#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/environment.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// How stdout and stderr are captured. stdin is always empty.
enum class OutputCapture { kMerged, kSeparate };

struct ProcessOptions {
  std::vector<std::string> argv;
  Variables environment;  // On top of ours.
  OutputCapture streams = OutputCapture::kMerged;
  std::vector<int> shared_fds;  // Stay open in the child, under the same numbers.
  std::size_t capture_limit = std::size_t{64} << 20;  // Beyond it, the middle is dropped.
};

// A child process. Destroying this kills it and its process group; so does the death of the thread
// that started it. Not thread-safe.
class Process {
 public:
  static Result<Process> Start(const ProcessOptions& options);

  Process(Process&& other) noexcept;
  Process& operator=(Process&&) = delete;
  ~Process();

  // The exit status, or 128 plus the signal that ended it. Empty if it still runs at the deadline,
  // or at an interrupt.
  std::optional<int> Wait(const Deadline& deadline);

  pid_t id() const { return pid_; }

  // To its whole process group.
  void Signal(int number) const;

  // All that it has written so far.
  std::string output() const;
  std::string errors() const;  // Empty unless the streams are separate.

 private:
  class Capture;

  Process();

  pid_t pid_ = -1;
  Fd exit_fd_;
  std::unique_ptr<Capture> output_;
  std::unique_ptr<Capture> errors_;
};

struct ProcessResult {
  int status = 0;
  std::string output;
  std::string errors;
};

// Runs a program to its end. A time-out is an error, but a status other than 0 is not.
Result<ProcessResult> RunProcess(const ProcessOptions& options, Duration timeout);

// Returns false, at once, if interrupted.
bool Pause(Duration duration);

// Polls until `condition` holds. False at the deadline, or at an interrupt.
template <typename Condition>
bool Eventually(const Deadline& deadline, Condition condition) {
  while (!condition()) {
    if (deadline.Passed() || !Pause(std::chrono::milliseconds(20))) return false;
  }
  return true;
}

}  // namespace portcap
