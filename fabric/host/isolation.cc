#include "portcap/fabric/host/isolation.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/host/mounts.h"

namespace portcap::fabric::host {
namespace {

bool IsPrivileged() {
  constexpr unsigned kNeeded =
      1U << CAP_SYS_ADMIN | 1U << CAP_SYS_CHROOT | 1U << CAP_NET_ADMIN | 1U << CAP_NET_RAW;
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & kNeeded) == kNeeded;
}

Result<void> WriteOwnProcFile(const std::string& name, std::string_view text) {
  const std::string path = "/proc/self/" + name;
  const Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!file) return SystemError("write " + path, errno);
  return WriteAll(file.get(), text, path);
}

// Runs `work` on a thread that has new namespaces of those kinds.
template <typename Work>
std::invoke_result_t<Work> InNewNamespaces(int kinds, Work work) {
  std::optional<std::invoke_result_t<Work>> outcome;
  PORTCAP_TRY(StartQuietThread([&] {
    if (unshare(kinds) == 0) {
      outcome.emplace(work());
    } else {
      outcome.emplace(SystemError("make a network namespace", errno));
    }
  })).join();
  return *std::move(outcome);
}

}  // namespace

Result<void> AcquireRightToIsolate() {
  if (IsPrivileged()) return {};
  const std::string user = fmt::format("{0} {0} 1", geteuid());
  const std::string group = fmt::format("{0} {0} 1", getegid());
  if (unshare(CLONE_NEWUSER) != 0) return SystemError("make a user namespace", errno);
  PORTCAP_TRY(WriteOwnProcFile("uid_map", user));
  PORTCAP_TRY(WriteOwnProcFile("setgroups", "deny"));
  PORTCAP_TRY(WriteOwnProcFile("gid_map", group));
  if (const int os_error = PassOnRightToEnter()) return SystemError("keep capabilities", os_error);
  return {};
}

Result<Isolation> Isolation::Create(const Description& description) {
  return InNewNamespaces(CLONE_NEWNET, [&]() -> Result<Isolation> {
    Switch network_switch = PORTCAP_TRY(Switch::Create(description));
    return Isolation(description, std::move(network_switch), PORTCAP_TRY(NeighbourTap::Open()));
  });
}

Result<Namespaces> Isolation::Build(std::size_t host, const std::filesystem::path& sysroot,
                                    const std::filesystem::path& names, const OnWarning& warn) {
  const Host& described = description_->hosts[host].host;
  return InNewNamespaces(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS, [&]() -> Result<Namespaces> {
    const std::string& name = *described.name;
    if (sethostname(name.data(), name.size()) != 0) return SystemError("set a host name", errno);
    PORTCAP_TRY(MountHostFiles(sysroot, names));
    Namespaces namespaces = PORTCAP_TRY(Namespaces::Open());

    QuietenNetwork();
    Netlink rtnetlink = PORTCAP_TRY(Netlink::Open(NETLINK_ROUTE));
    const Host fitted = PORTCAP_TRY(FitAmongExistingLinks(rtnetlink, described));
    PORTCAP_TRY(switch_.Plug(host, fitted, namespaces.network()));
    PORTCAP_TRY(ConfigureNetwork(rtnetlink, fitted, warn));
    return namespaces;
  });
}

}  // namespace portcap::fabric::host
