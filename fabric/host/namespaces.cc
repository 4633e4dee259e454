#include "portcap/fabric/host/namespaces.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <tuple>

namespace portcap::fabric::host {
namespace {

constexpr const char* kOwnUser = "/proc/thread-self/ns/user";
constexpr const char* kOwnNetwork = "/proc/thread-self/ns/net";

// Launchers replace the environment, so a pin is kept in the soft RLIMIT_LOCKS. Children inherit
// that, no launcher forwards it, and Linux has not enforced it since 2.4.
constexpr rlim_t kFirstPin = 0x70000000;
constexpr rlim_t kPins = 1 << 20;

bool IsAt(const char* path, int fd) {
  struct stat named{};
  struct stat opened{};
  return stat(path, &named) == 0 && fstat(fd, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

}  // namespace

Result<Namespaces> Namespaces::Open() {
  std::array<int, kCount> descriptors{};
  int os_error = 0;
  int* next = descriptors.data();
  for (const char* path : {kOwnUser, kOwnNetwork, "/proc/thread-self/ns/uts",
                           "/proc/thread-self/ns/mnt", "/", "/proc/thread-self/cwd"}) {
    *next = open(path, (std::strstr(path, "/ns/") != nullptr ? O_RDONLY : O_PATH) | O_CLOEXEC);
    if (*next++ < 0) os_error = errno;
  }
  Namespaces opened(descriptors);
  if (os_error != 0) return SystemError("open a host's namespaces", os_error);
  return opened;
}

Namespaces::Namespaces(const std::array<int, kCount>& descriptors)
    : user_(descriptors[0]),
      network_(descriptors[1]),
      uts_(descriptors[2]),
      mount_(descriptors[3]),
      root_(descriptors[4]),
      start_(descriptors[5]) {}

std::array<int, Namespaces::kCount> Namespaces::descriptors() const {
  return {user_.get(), network_.get(), uts_.get(), mount_.get(), root_.get(), start_.get()};
}

int Namespaces::Enter() const {
  std::array<char, PATH_MAX> path{};
  const bool has_path = syscall(SYS_getcwd, path.data(), path.size()) > 0;
  const Fd directory(open(".", O_PATH | O_CLOEXEC));
  const bool at_start = IsAt(".", start_.get());
  if (!IsAt(kOwnUser, user_.get())) {
    if (setns(user_.get(), CLONE_NEWUSER) != 0) return errno;
    if (const int os_error = PassOnRightToEnter()) return os_error;
  }
  // A library may have started a thread already, which would share the root directory.
  if (unshare(CLONE_FS) != 0 || setns(network_.get(), CLONE_NEWNET) != 0 ||
      setns(uts_.get(), CLONE_NEWUTS) != 0 || setns(mount_.get(), CLONE_NEWNS) != 0 ||
      fchdir(root_.get()) != 0 || chroot(".") != 0) {
    return errno;
  }
  // Our own descriptor leads into the last namespace, where getcwd fails, so it is the last resort.
  if (!has_path || chdir(path.data()) != 0)
    std::ignore = fchdir((at_start ? start_ : directory).get());
  return 0;
}

int PassOnRightToEnter() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return errno;
  for (const int capability : {CAP_SYS_ADMIN, CAP_SYS_CHROOT}) {
    sets[0].inheritable |= 1U << capability;
    if (syscall(SYS_capset, &header, sets.data()) != 0 ||
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) != 0) {
      return errno;
    }
  }
  return 0;
}

std::uint64_t NetworkNamespaceId() {
  struct stat status{};
  return stat(kOwnNetwork, &status) == 0 ? status.st_ino : 0;
}

bool PinToHost(std::optional<std::size_t> place) {
  rlimit limit{};
  getrlimit(RLIMIT_LOCKS, &limit);
  limit.rlim_cur = place ? kFirstPin + *place : limit.rlim_max;
  return setrlimit(RLIMIT_LOCKS, &limit) == 0;
}

std::optional<std::size_t> PinnedHost() {
  rlimit limit{};
  getrlimit(RLIMIT_LOCKS, &limit);
  if (limit.rlim_cur < kFirstPin || limit.rlim_cur >= kFirstPin + kPins) return std::nullopt;
  return limit.rlim_cur - kFirstPin;
}

}  // namespace portcap::fabric::host
