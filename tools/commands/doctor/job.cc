#include "portcap/tools/commands/doctor/job.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>

#include "portcap/base/fd.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap::doctor {
namespace {

using Directory = std::filesystem::path;
using Words = std::vector<std::string_view>;

constexpr char kSelf[] = "/proc/self";

Directory DirectoryOf(int pid) { return fmt::format("/proc/{}", pid); }

// What follows `label` on the first line that starts with it. It points into `text`.
Words WordsAfter(std::string_view text, std::string_view label) {
  Words words;
  for (const std::string_view line : Split(text, '\n')) {
    if (!line.starts_with(label)) continue;
    for (const std::string_view field : Split(line.substr(label.size()), '\t')) {
      std::ranges::copy(Split(field, ' '), std::back_inserter(words));
    }
    break;
  }
  std::erase(words, "");
  return words;
}

bool HasCapability(const Directory& process, int capability) {
  const std::string status = ReadFile(process / "status").value_or("");
  const Words mask = WordsAfter(status, "CapEff:");
  if (mask.empty()) return false;
  // One that is held in a user namespace lifts no limit of the host's.
  const std::string map = ReadFile(process / "uid_map").value_or("0 0 4294967295");
  return (ParseDigits<std::uint64_t>(mask[0], 16).value_or(0) >> capability & 1U) != 0 &&
         WordsAfter(map, "") == Words{"0", "0", "4294967295"};
}

std::optional<MemoryLock> ReadMemoryLock(const Directory& process) {
  const std::string limits = ReadFile(process / "limits").value_or("");
  const Words words = WordsAfter(limits, "Max locked memory");
  if (words.size() < 2) return std::nullopt;
  return MemoryLock{.soft = ParseDigits<std::int64_t>(words[0], 10),
                    .hard = ParseDigits<std::int64_t>(words[1], 10),
                    .exempt = HasCapability(process, CAP_IPC_LOCK)};
}

Viewer::Identity ReadIdentity(const Directory& process) {
  const std::string status = ReadFile(process / "status").value_or("");
  const auto number = [](std::string_view word) {
    return ParseDigits<std::uint32_t>(word, 10).value_or(~0U);
  };
  Viewer::Identity identity{.overrides_modes = HasCapability(process, CAP_DAC_OVERRIDE)};
  // The last of the four ids is the one that files are opened with.
  if (const Words ids = WordsAfter(status, "Uid:"); !ids.empty())
    identity.user = number(ids.back());
  if (const Words ids = WordsAfter(status, "Gid:"); !ids.empty()) {
    identity.groups.insert(number(ids.back()));
  }
  for (const std::string_view id : WordsAfter(status, "Groups:"))
    identity.groups.insert(number(id));
  return identity;
}

void AddVariable(std::string_view entry, Viewer& viewer) {
  const std::size_t mark = entry.find('=');
  if (mark == std::string_view::npos) return;
  viewer.environment.emplace(entry.substr(0, mark), entry.substr(mark + 1));
}

bool SharesNamespace(int pid, const char* kind) {
  std::error_code ignored;
  return std::filesystem::read_symlink(DirectoryOf(pid) / "ns" / kind, ignored) ==
         std::filesystem::read_symlink(Directory(kSelf) / "ns" / kind, ignored);
}

// Even one that shares the host's network has its own process ids.
bool IsInContainer(const Directory& process) {
  std::error_code error;
  const Directory own = std::filesystem::read_symlink(process / "ns/pid", error);
  return !error && own != "pid:[4026531836]";  // Linux gives the first namespace this number.
}

Error CannotExamine(int pid, std::string_view action, int os_error) {
  const bool gone = os_error == ENOENT || os_error == ESRCH;
  return {
      .code = ErrorCode::kInvalidArgument,
      .cause = gone ? fmt::format("there is no running program with pid {}", pid)
                    : fmt::format("cannot {} of process {}: {}", action, pid, ErrnoText(os_error)),
      .remedy = gone ? "give a pid that `ps` shows here"
                     : "run this as root, or run `portcap doctor` where the job runs",
      .os_error = os_error};
}

// For good, so only for a thread that is about to end. Its mounts end with it.
Result<void> EnterNetwork(int pid) {
  const Fd network(open((DirectoryOf(pid) / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
  if (!network || setns(network.get(), CLONE_NEWNET) != 0 || unshare(CLONE_NEWNS) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return CannotExamine(pid, "enter the network namespace", errno);
  }
  // configfs holds rdma_cm's choice of RoCE version, for all namespaces.
  constexpr char kConfig[] = "/sys/kernel/config";
  const Fd config(open(kConfig, O_PATH | O_CLOEXEC));
  if (mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0) {
    return CannotExamine(pid, "mount the sysfs", errno);
  }
  const std::string covered = fmt::format("/proc/thread-self/fd/{}", config.get());
  if (config && mount(covered.c_str(), kConfig, nullptr, MS_BIND, nullptr) != 0) {
    return CannotExamine(pid, "mount the configfs", errno);
  }
  return {};
}

}  // namespace

Viewer ViewerOfSelf() {
  Viewer viewer{.memory_lock = ReadMemoryLock(kSelf), .in_container = IsInContainer(kSelf)};
  for (char** entry = environ; *entry != nullptr; ++entry) AddVariable(*entry, viewer);
  return viewer;
}

Result<Viewer> ViewerOfJob(int pid) {
  const Directory process = DirectoryOf(pid);
  // A zombie and a kernel thread have no program.
  if (struct stat program{}; stat((process / "exe").c_str(), &program) != 0) {
    return CannotExamine(pid, "read the environment", errno);
  }
  const Result<std::string> environment = ReadFile(process / "environ");
  if (!environment) return CannotExamine(pid, "read the environment", environment.error().os_error);

  Viewer viewer{.job = Job{pid, std::string(Trim(ReadFile(process / "comm").value_or("")))},
                .memory_lock = ReadMemoryLock(process),
                .in_container = IsInContainer(process)};
  for (const std::string_view entry : Split(*environment, '\0')) AddVariable(entry, viewer);
  if (!SharesNamespace(pid, "mnt")) viewer.root = process / "root";
  if (const auto theirs = ReadIdentity(process); theirs != ReadIdentity(kSelf)) {
    viewer.identity = theirs;
  }
  for (const std::string& name : ListDirectory(process / "task").value_or({})) {
    if (const std::optional<int> thread = ParseDigits<int>(name, 10))
      viewer.threads.insert(*thread);
  }
  return viewer;
}

Result<void> InNetworkOf(int pid, const std::function<void()>& work) {
  const auto run = [&]() -> Result<void> {
    if (!SharesNamespace(pid, "net")) PORTCAP_TRY(EnterNetwork(pid));
    work();
    return {};
  };
  return std::async(std::launch::async, run).get();
}

}  // namespace portcap::doctor
