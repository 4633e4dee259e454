#include "portcap/base/process/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <thread>

#include "portcap/base/blocking_io.h"
#include "portcap/base/process/interrupt.h"
#include "portcap/base/process/spawn.h"
#include "portcap/base/text.h"

namespace portcap {

// Drains a pipe in the background, so that the child never blocks on it.
class Process::Capture {
 public:
  Capture(Fd pipe, std::size_t limit) : pipe_(std::move(pipe)), limit_(limit) {
    fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
    thread_ = std::thread([this] {
      const Deadline never(kForever);
      while (WaitReadable({stop_.get(), pipe_.get()}, never).value_or({}) == pipe_.get()) {
        if (!Drain()) return;
      }
    });
  }

  ~Capture() {
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  std::string Text() {
    Drain();
    const std::scoped_lock lock(mutex_);
    if (dropped_ == 0) return text_;
    return fmt::format("{}\n[{} bytes left out]\n{}", text_.substr(0, limit_ / 2), dropped_,
                       text_.substr(limit_ / 2));
  }

 private:
  // One read takes all that a pipe holds. False at its end.
  bool Drain() {
    const std::scoped_lock lock(mutex_);
    std::array<char, 65536> chunk;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the pipe is non-blocking.
    const ssize_t count = read(pipe_.get(), chunk.data(), chunk.size());
    if (count <= 0) return count < 0;
    text_.append(chunk.data(), static_cast<std::size_t>(count));
    if (text_.size() > limit_) {
      dropped_ += text_.size() - limit_;
      text_.erase(limit_ / 2, text_.size() - limit_);
    }
    return true;
  }

  const Fd pipe_;
  const Fd stop_{eventfd(0, EFD_CLOEXEC)};
  const std::size_t limit_;
  std::mutex mutex_;
  std::string text_;         // Guarded by mutex_.
  std::size_t dropped_ = 0;  // Guarded by mutex_.
  std::thread thread_;
};

Process::Process() = default;

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      exit_fd_(std::move(other.exit_fd_)),
      output_(std::move(other.output_)),
      errors_(std::move(other.errors_)) {}

Result<Process> Process::Start(const ProcessOptions& options) {
  Pipe output = PORTCAP_TRY(MakePipe());
  Pipe errors = PORTCAP_TRY(MakePipe());
  const bool separate = options.streams == OutputCapture::kSeparate;

  Process process;
  process.pid_ = PORTCAP_TRY(Spawn({.argv = options.argv,
                                    .environment = options.environment,
                                    .input = std::nullopt,
                                    .output = output.writer.get(),
                                    .errors = (separate ? errors : output).writer.get(),
                                    .shared_fds = options.shared_fds,
                                    .own_session = true}));
  process.exit_fd_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, process.pid_, 0)));
  const auto capture = [&](Pipe& pipe) {
    return std::make_unique<Capture>(std::move(pipe.reader), options.capture_limit);
  };
  process.output_ = capture(output);
  if (separate) process.errors_ = capture(errors);
  return process;
}

// The child is reaped only here, so until now its id cannot have gone to another process.
Process::~Process() {
  if (pid_ < 0) return;
  Signal(SIGKILL);
  // One that is stuck in the kernel is left behind, lest it take us along.
  (void)WaitReadable({exit_fd_.get()}, Deadline(std::chrono::seconds(exit_fd_ ? 5 : 0)));
  waitpid(pid_, nullptr, exit_fd_ ? WNOHANG : 0);
}

std::optional<int> Process::Wait(const Deadline& deadline) {
  while (true) {
    siginfo_t info{};
    waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid != 0) return info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
    if (deadline.Passed() || Interrupted()) return std::nullopt;
    // Before Linux 5.3 there is no descriptor to wait on.
    (void)WaitReadable({exit_fd_.get(), InterruptFd()},
                       exit_fd_ ? deadline : Deadline(std::chrono::milliseconds(20)));
  }
}

void Process::Signal(int number) const { kill(-pid_, number); }

std::string Process::output() const { return output_->Text(); }
std::string Process::errors() const { return errors_ ? errors_->Text() : ""; }

Result<ProcessResult> RunProcess(const ProcessOptions& options, Duration timeout) {
  Process process = PORTCAP_TRY(Process::Start(options));
  if (const std::optional<int> status = process.Wait(Deadline(timeout))) {
    return ProcessResult{*status, process.output(), process.errors()};
  }
  if (Interrupted()) return InterruptedError();
  return Error{.code = ErrorCode::kTimedOut,
               .cause = fmt::format("`{}` did not end within {}", ShellJoin(options.argv),
                                    FormatDuration(timeout)),
               .remedy = "give it longer"};
}

bool Pause(Duration duration) {
  (void)WaitReadable({InterruptFd()}, Deadline(duration));
  return !Interrupted();
}

}  // namespace portcap
