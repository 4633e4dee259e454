#include "portcap/tools/lab/kernel.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/printable.h"
#include "portcap/base/process/interrupt.h"
#include "portcap/base/process/process.h"
#include "portcap/base/text.h"
#include "portcap/tools/lab/embedded.h"

namespace portcap::lab {
namespace {

namespace fs = std::filesystem;

// FNV-1a. Part of an entry's name, so that a portcap with other lab files makes its own.
std::uint32_t FingerprintOfFiles() {
  std::uint32_t hash = 0x811c9dc5;
  for (const EmbeddedFile& file : PreparationFiles()) {
    for (const char c : file.contents) hash = (hash ^ static_cast<unsigned char>(c)) * 0x01000193;
  }
  return hash;
}

void Say(std::string_view text) {
  (void)WriteAll(STDERR_FILENO, Printable(text, "\n"), "progress");
}

// The script's last line is "cause; remedy".
Error PreparationFailed(std::string_view output) {
  output = Trim(output);
  const std::string_view line = output.substr(output.rfind('\n') + 1);
  const std::size_t split = line.find("; ");
  return {.code = ErrorCode::kUnavailable,
          .cause = fmt::format("cannot prepare the kernel: {}", line.substr(0, split)),
          .remedy = split == std::string_view::npos ? "see the messages above"
                                                    : std::string(line.substr(split + 2))};
}

// Makes `scratch`/kernel.
Result<fs::path> RunPreparation(const fs::path& scratch,
                                const std::vector<std::string>& arguments) {
  for (const EmbeddedFile& file : PreparationFiles()) {
    PORTCAP_TRY(MakeDirectories((scratch / file.path).parent_path()));
    PORTCAP_TRY(ReplaceFile(scratch / file.path, file.contents));
  }
  fs::path out = scratch / "kernel";
  PORTCAP_TRY(MakeDirectories(out));
  ProcessOptions options{.argv = {"bash", scratch / "prepare.sh", out}};
  options.argv.insert(options.argv.end(), arguments.begin(), arguments.end());
  Process script = PORTCAP_TRY(Process::Start(options));

  std::string output;
  std::optional<int> status;
  while (!status) {
    status = script.Wait(Deadline(std::chrono::milliseconds(200)));
    if (Interrupted()) return InterruptedError();
    const std::size_t shown = std::exchange(output, script.output()).size();
    Say(std::string_view(output).substr(shown));
  }
  if (status != 0) return PreparationFailed(output);
  return out;
}

Result<Kernel> Load(const fs::path& directory) {
  const Result<std::string> release = ReadFile(directory / "release");
  const Result<std::string> missing = ReadFile(directory / "missing");
  if (!release || !missing || access((directory / "vmlinuz").c_str(), R_OK) != 0 ||
      access((directory / "initramfs").c_str(), R_OK) != 0) {
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("{} is incomplete or unreadable", directory.native()),
                 .remedy = "copy it again, or remove it so that it is prepared anew"};
  }
  Kernel kernel{.directory = directory, .release = std::string(Trim(*release))};
  for (const std::string_view line : Split(Trim(*missing), '\n')) {
    const std::size_t colon = line.find(':');
    kernel.missing_modules.emplace(line.substr(0, colon), Trim(line.substr(colon + 1)));
  }
  return kernel;
}

// Released when the descriptor closes, however the process ends.
Result<Fd> Lock(const fs::path& path) {
  Fd lock(open(path.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!lock) return SystemError("create " + path.native(), errno);
  for (bool first = true; flock(lock.get(), LOCK_EX | LOCK_NB) != 0; first = false) {
    if (errno != EWOULDBLOCK) return SystemError("lock " + path.native(), errno);
    if (first) Say("waiting for another run to prepare the kernel\n");
    if (!Pause(std::chrono::milliseconds(200))) return InterruptedError();
  }
  return lock;
}

Result<void> Fill(const fs::path& entry, std::string_view series) {
  PORTCAP_TRY(MakeDirectories(entry.parent_path()));
  const Fd lock = PORTCAP_TRY(Lock(entry.native() + ".lock"));
  std::error_code error;
  if (fs::exists(entry, error)) return {};

  // Whatever is here was left by a run that was killed outright.
  const fs::path drafts = entry.native() + ".drafts";
  fs::remove_all(drafts, error);
  PORTCAP_TRY(MakeDirectories(drafts));
  Result<void> filled = [&]() -> Result<void> {
    const TemporaryDirectory scratch = PORTCAP_TRY(TemporaryDirectory::CreateIn(drafts));
    const fs::path made =
        PORTCAP_TRY(RunPreparation(scratch.path(), {"debian", std::string(series)}));
    for (const char* name : {"vmlinuz", "initramfs", "release", "missing"}) {
      const Fd file(open((made / name).c_str(), O_RDONLY | O_CLOEXEC));
      if (!file || fsync(file.get()) != 0) return SystemError("write " + entry.native(), errno);
    }
    if (rename(made.c_str(), entry.c_str()) != 0)
      return SystemError("make " + entry.native(), errno);
    return {};
  }();
  fs::remove_all(drafts, error);
  return filled;
}

}  // namespace

Result<fs::path> DefaultCacheDirectory() {
  for (const auto& [variable, below] :
       {std::pair("PORTCAP_CACHE", ""), std::pair("XDG_CACHE_HOME", "portcap"),
        std::pair("HOME", ".cache/portcap")}) {
    const std::string value = GetEnv(variable);
    if (!value.empty()) return fs::path(value) / below;
  }
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = "there is no home directory to keep kernels in",
               .remedy = "give --cache DIR, or set PORTCAP_CACHE"};
}

Result<Kernel> PrepareDebianKernel(const fs::path& cache, std::string_view series) {
  const fs::path entry = cache / fmt::format("debian-{}-{:08x}", series, FingerprintOfFiles());
  // An entry never changes, so using one takes no lock and no write access.
  if (std::error_code error; !fs::exists(entry, error)) PORTCAP_TRY(Fill(entry, series));
  return Load(entry);
}

Result<Kernel> PrepareCustomKernel(const fs::path& image, const fs::path& modules) {
  const auto scratch =
      std::make_shared<TemporaryDirectory>(PORTCAP_TRY(TemporaryDirectory::Create()));
  const Result<fs::path> made = RunPreparation(scratch->path(), {"custom", image, modules});
  if (!made) {
    Error error = made.error();
    if (error.code == ErrorCode::kUnavailable) error.code = ErrorCode::kInvalidFile;
    return error;
  }
  Kernel kernel = PORTCAP_TRY(Load(*made));
  kernel.owner = scratch;
  return kernel;
}

}  // namespace portcap::lab
