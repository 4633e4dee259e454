#include "portcap/base/process/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <filesystem>

#include "portcap/base/blocking_io.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

std::vector<std::string> EnvironmentWith(const Variables& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!added.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Error CannotRun(const std::string& name, int os_error) {
  Error error = SystemError("run " + name, os_error);
  if (os_error == ENOEXEC) error.remedy = "start a script with a #! line, or build for this CPU";
  return error;
}

// Runs between fork and exec, so it must not allocate.
void PrepareChild(const SpawnOptions& options, int input) {
  if (options.own_session) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
  }
  dup2(input, STDIN_FILENO);
  dup2(options.output, STDOUT_FILENO);
  dup2(options.errors, STDERR_FILENO);
  for (const int fd : options.shared_fds) fcntl(fd, F_SETFD, 0);
  std::signal(SIGXFSZ, SIG_DFL);  // portcap ignores it, and exec would keep that.
  if (options.signal_mask) pthread_sigmask(SIG_SETMASK, &*options.signal_mask, nullptr);
}

}  // namespace

// Not execvp, which would give a file that the kernel cannot execute to /bin/sh, even another CPU's
// program.
Result<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string path = GetEnv("PATH");
  const std::string directories = path.empty() ? "/bin:/usr/bin" : path;
  for (const std::string_view directory : Split(directories, ':')) {
    const std::filesystem::path file = std::filesystem::path(directory) / name;
    std::error_code ignored;
    if (is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0) return file.native();
  }
  return SystemError("run " + name, ENOENT);
}

Result<pid_t> Spawn(const SpawnOptions& options) {
  const std::string program = PORTCAP_TRY(FindProgram(options.argv.front()));
  const std::vector<std::string> environment = EnvironmentWith(options.environment);
  const std::vector<char*> argv = NullTerminated(options.argv);
  const std::vector<char*> envp = NullTerminated(environment);
  const Fd null(options.input ? -1 : open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!options.input && !null) return SystemError("open /dev/null", errno);
  Pipe failure = PORTCAP_TRY(MakePipe());  // Carries exec's errno. A successful exec closes it.

  const pid_t child = fork();
  if (child < 0) return SystemError("start a process", errno);
  if (child == 0) {
    PrepareChild(options, options.input.value_or(null.get()));
    int os_error = options.before_exec ? options.before_exec() : 0;
    if (os_error == 0) {
      execve(program.c_str(), argv.data(), envp.data());
      os_error = errno;
    }
    _exit(write(failure.writer.get(), &os_error, sizeof os_error) < 0 ? 126 : 127);
  }
  failure.writer = Fd();
  int os_error = 0;
  if (TEMP_FAILURE_RETRY(read(failure.reader.get(), &os_error, sizeof os_error)) <= 0) return child;
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return CannotRun(options.argv.front(), os_error);
}

Error Exec(const std::vector<std::string>& argv, const Variables& environment) {
  const Result<std::string> program = FindProgram(argv.front());
  if (!program) return program.error();
  std::signal(SIGXFSZ, SIG_DFL);
  execve(program->c_str(), NullTerminated(argv).data(),
         NullTerminated(EnvironmentWith(environment)).data());
  return CannotRun(argv.front(), errno);
}

}  // namespace portcap
