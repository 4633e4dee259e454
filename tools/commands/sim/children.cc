#include "portcap/tools/commands/sim/children.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tools/lab/process_tree.h"

namespace portcap::sim {
namespace {

constexpr Duration kTimeToEnd = std::chrono::seconds(1);

// How long programs have to act on a SIGTERM that was sent to us.
constexpr Duration kTimeToTerminate = std::chrono::seconds(5);

sigset_t SetOf(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

// The kernel sends it when the guardian dies.
int GuardianDeathSignal() { return SIGRTMIN; }

bool HasChildren() {
  siginfo_t ignored;
  return waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

Result<std::unique_ptr<Children>> Children::Create() {
  std::unique_ptr<Children> children(new Children);
  sigset_t taken =
      SetOf({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, GuardianDeathSignal()});
  children->signals_ = Fd(signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!children->signals_) return SystemError("watch for signals", errno);
  sigaddset(&taken, SIGPIPE);  // A closed stderr must not cut the cleaning up short.
  pthread_sigmask(SIG_BLOCK, &taken, &children->first_mask_);
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, no status would be kept.
  // The hub needs descriptors for each process and host. Programs get the limit that we were given.
  getrlimit(RLIMIT_NOFILE, &children->first_descriptor_limit_);
  const rlim_t most = children->first_descriptor_limit_.rlim_max;
  const rlimit raised{most, most};
  setrlimit(RLIMIT_NOFILE, &raised);
  children->inherited_ = children->Remaining();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  return children;
}

Result<std::optional<int>> Children::ForkGuardian() {
  const pid_t guardian = getpid();
  const pid_t child = fork();
  if (child < 0) return SystemError("start a process", errno);
  if (child == 0) {
    inherited_.clear();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_PDEATHSIG, GuardianDeathSignal());
    prctl(PR_SET_NAME, "sim-hub");  // So that killing portcap by name leaves one to clean up.
    guardian_killed_ = getppid() != guardian;
    return std::nullopt;
  }
  statuses_[child] = std::nullopt;
  while (!StatusOf(child)) Await(kForever);
  // Programs are left only if the child was killed. They may be reporting their devices' removal.
  AwaitUntil([this] { return Remaining().empty(); }, kTimeToEnd);
  EndAll();
  return StatusOf(child);
}

Result<pid_t> Children::Start(SpawnOptions options) {
  options.signal_mask = first_mask_;
  options.before_exec = [this, first = std::move(options.before_exec)] {
    const int os_error = first ? first() : 0;
    setrlimit(RLIMIT_NOFILE, &first_descriptor_limit_);
    return os_error;
  };
  const pid_t child = PORTCAP_TRY(Spawn(options));
  statuses_[child] = std::nullopt;
  return child;
}

bool Children::AwaitUntil(const std::function<bool()>& done, Duration timeout, Duration interval) {
  const Deadline deadline(timeout);
  while (!done()) {
    if (deadline.Passed() || cut_short()) return false;
    Await(std::min({interval, deadline.Remaining(), time_limit_.Remaining(),
                    termination_ ? termination_->Remaining() : kForever}));
  }
  return true;
}

std::optional<int> Children::cut_short() const {
  if (guardian_killed_) return 128 + SIGKILL;
  if (termination_ && termination_->Passed()) return 128 + SIGTERM;
  if (time_limit_.Passed()) return kTimedOut;
  return std::nullopt;
}

void Children::Await(Duration at_most) {
  IsReadable(signals_.get(), std::max(at_most, Duration::zero()));
  for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof signal) > 0;) {
    if (std::cmp_equal(signal.ssi_signo, GuardianDeathSignal())) {
      guardian_killed_ = true;
    } else if (signal.ssi_signo != SIGCHLD) {
      Forward(signal);
    }
  }
  Reap();
}

void Children::Forward(const signalfd_siginfo& signal) {
  const int number = static_cast<int>(signal.ssi_signo);
  if (number != SIGUSR1 && number != SIGUSR2) interrupt_ = number;
  if (number == SIGTERM && !termination_) termination_.emplace(kTimeToTerminate);
  // Ctrl-C reaches them without our help, and a second one often means "do not clean up".
  if (signal.ssi_code == SI_KERNEL && number != SIGHUP) return;
  for (const auto& [child, status] : statuses_) {
    if (!status) kill(child, number);
  }
}

void Children::Reap() {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    inherited_.erase(child);
    if (const auto started = statuses_.find(child);
        started != statuses_.end() && !started->second) {
      started->second = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
}

std::set<pid_t> Children::Remaining() const {
  std::set<pid_t> children;
  if (!HasChildren()) return children;
  for (const std::string& name : ListDirectory("/proc").value_or({})) {
    const std::optional<pid_t> process = ParseDigits<pid_t>(name, 10);
    if (process && !inherited_.contains(*process) && lab::ParentOf(*process) == getpid()) {
      children.insert(*process);
    }
  }
  return children;
}

// Only our own children are signalled, whose ids cannot go to another process until we reap them.
// As each ends, its children become ours.
void Children::EndAll() {
  for (const int number : {SIGTERM, SIGKILL}) {
    if (number == SIGTERM && guardian_killed_) continue;  // Whoever killed it is not waiting.
    const Deadline deadline(kTimeToEnd);
    std::set<pid_t> told;
    for (auto left = Remaining(); !left.empty() && !deadline.Passed(); left = Remaining()) {
      for (const pid_t child : left) {
        if (told.insert(child).second) kill(child, number);
      }
      Await(deadline.Remaining());
    }
  }
}

}  // namespace portcap::sim
