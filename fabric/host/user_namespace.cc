#include "portcap/fabric/host/user_namespace.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/fabric/host/namespaces.h"

namespace portcap::fabric::host {
namespace {

bool HasCapabilities(std::initializer_list<int> wanted) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  return std::ranges::all_of(wanted,
                             [&](int each) { return (sets[0].effective >> each & 1) != 0; });
}

Result<void> WriteProcFile(pid_t process, const char* name, std::string_view text) {
  const std::string path = fmt::format("/proc/{}/{}", process, name);
  const Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return SystemError("write " + path, errno);
  return WriteAll(file.get(), text, path);
}

Result<void> Unshare() {
  if (unshare(CLONE_NEWUSER) != 0) return SystemError("make a user namespace", errno);
  return {};
}

Result<void> EnterAsOneUser() {
  const std::string user = fmt::format("{0} {0} 1", geteuid());
  const std::string group = fmt::format("{0} {0} 1", getegid());
  PORTCAP_TRY(Unshare());
  PORTCAP_TRY(WriteProcFile(getpid(), "uid_map", user));
  PORTCAP_TRY(WriteProcFile(getpid(), "setgroups", "deny"));
  return WriteProcFile(getpid(), "gid_map", group);
}

// Gives that process each id that this one has, under the same number.
Result<void> CopyIds(pid_t process, const char* map) {
  const std::string own = PORTCAP_TRY(ReadFile(std::string("/proc/self/") + map));
  std::string same;
  for (const std::string_view line : Split(Trim(own), '\n')) {
    std::vector<std::string_view> fields = Split(line, ' ');
    std::erase(fields, "");
    same += fmt::format("{0} {0} {1}\n", fields.at(0), fields.at(2));
  }
  return WriteProcFile(process, map, same);
}

// A container's root keeps its hold on other users' files. Only a process outside can grant that.
Result<void> EnterWithAllUsers() {
  const pid_t own = getpid();
  auto [ours, theirs] = PORTCAP_TRY(MakeSocketPair());
  const pid_t helper = fork();
  if (helper < 0) return SystemError("start a process", errno);
  if (helper == 0) {
    ours = {};
    IsReadable(theirs.get(), kForever);
    _exit(CopyIds(own, "uid_map") && CopyIds(own, "gid_map") ? 0 : 1);
  }
  Result<void> entered = Unshare();
  ours = {};
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(helper, &status, 0));
  if (entered && status != 0) return SystemError("map users into a namespace", EPERM);
  return entered;
}

}  // namespace

Result<void> AcquireRightToIsolate() {
  if (HasCapabilities({CAP_SYS_ADMIN, CAP_SYS_CHROOT, CAP_NET_ADMIN, CAP_NET_RAW})) return {};
  PORTCAP_TRY(HasCapabilities({CAP_SETUID, CAP_SETGID}) ? EnterWithAllUsers() : EnterAsOneUser());
  if (const int os_error = PassOnRightToEnter()) return SystemError("keep capabilities", os_error);
  return {};
}

}  // namespace portcap::fabric::host
