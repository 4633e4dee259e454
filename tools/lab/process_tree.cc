#include "portcap/tools/lab/process_tree.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap::lab {
namespace {

namespace fs = std::filesystem;

constexpr int kSleepCalls[] = {SYS_nanosleep, SYS_clock_nanosleep};
constexpr int kSocketWaitCalls[] = {
    SYS_accept, SYS_accept4, SYS_ppoll,      SYS_pselect6, SYS_epoll_pwait,
#ifdef SYS_poll  // Newer architectures have only the calls above.
    SYS_poll,   SYS_select,  SYS_epoll_wait,
#endif
};

fs::path DirectoryOf(pid_t process) { return fmt::format("/proc/{}", process); }

struct Status {
  char state = 0;
  pid_t parent = 0;
  pid_t session = 0;
};

// Of a process or a thread.
std::optional<Status> ReadStatus(const fs::path& directory) {
  // "PID (NAME) STATE PARENT GROUP SESSION ...", in which the name may hold anything.
  const std::string text = ReadFile(directory / "stat").value_or("");
  const std::vector<std::string_view> fields =
      Split(std::string_view(text).substr(text.rfind(')') + 1), ' ');
  if (fields.size() < 5 || fields[1].empty()) return std::nullopt;
  return Status{fields[1].front(), ParseDigits<pid_t>(fields[2], 10).value_or(0),
                ParseDigits<pid_t>(fields[4], 10).value_or(0)};
}

bool IsBlockedIn(const fs::path& thread, std::span<const int> calls) {
  const std::string text = ReadFile(thread / "syscall").value_or("");
  const auto call = ParseDigits<int>(std::string_view(text).substr(0, text.find(' ')), 10);
  return call && std::ranges::count(calls, *call) > 0;
}

}  // namespace

std::optional<pid_t> ParentOf(pid_t process) {
  const std::optional<Status> status = ReadStatus(DirectoryOf(process));
  return status ? std::optional(status->parent) : std::nullopt;
}

std::vector<pid_t> ProcessTree(pid_t root) {
  std::map<pid_t, Status> all;
  for (const std::string& name : ListDirectory("/proc").value_or({})) {
    const std::optional<pid_t> process = ParseDigits<pid_t>(name, 10);
    const std::optional<Status> status = process ? ReadStatus(DirectoryOf(*process)) : std::nullopt;
    if (status) all.emplace(*process, *status);
  }
  std::multimap<pid_t, pid_t> children;
  for (const auto& [process, status] : all) {
    const auto parent = all.find(status.parent);
    const bool orphan = process != root && status.session == root &&
                        (parent == all.end() || parent->second.session != root);
    children.emplace(orphan ? root : status.parent, process);
  }
  std::vector<pid_t> tree{root};
  for (std::size_t i = 0; i < tree.size(); ++i) {
    const auto [first, last] = children.equal_range(tree[i]);
    for (auto child = first; child != last; ++child) tree.push_back(child->second);
    children.erase(first, last);  // An id that was reused during the scan could make a cycle.
  }
  std::erase_if(tree, [&](pid_t process) {
    return process == getpid() || !all.contains(process) || all.at(process).state == 'Z';
  });
  return tree;
}

std::string VariableOf(pid_t process, std::string_view name) {
  const std::string environment = ReadFile(DirectoryOf(process) / "environ").value_or("");
  const std::string prefix = fmt::format("{}=", name);
  for (const std::string_view entry : Split(environment, '\0')) {
    if (entry.starts_with(prefix)) return std::string(entry.substr(prefix.size()));
  }
  return "";
}

std::string NetworkNamespaceOf(pid_t process) {
  std::error_code ignored;
  return fs::read_symlink(DirectoryOf(process) / "ns/net", ignored);
}

std::vector<std::string> OpenFilesOf(pid_t process) {
  const fs::path descriptors = DirectoryOf(process) / "fd";
  std::vector<std::string> files;
  for (const std::string& name : ListDirectory(descriptors).value_or({})) {
    std::error_code error;
    const fs::path file = fs::read_symlink(descriptors / name, error);
    if (!error) files.push_back(file.native());
  }
  return files;
}

bool IsBusy(pid_t process) {
  const fs::path threads = DirectoryOf(process) / "task";
  return std::ranges::any_of(ListDirectory(threads).value_or({}), [&](const std::string& name) {
    const char state = ReadStatus(threads / name).value_or(Status{}).state;
    return state == 'R' || state == 'D' || IsBlockedIn(threads / name, kSleepCalls);
  });
}

bool WaitsForSocket(pid_t process) { return IsBlockedIn(DirectoryOf(process), kSocketWaitCalls); }

}  // namespace portcap::lab
