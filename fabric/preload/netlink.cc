#include "portcap/fabric/preload/netlink.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/un.h>

#include <algorithm>
#include <cstring>

#include "portcap/base/bytes.h"
#include "portcap/fabric/host/request.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

int Subscribe(int fd, int group, bool joined) {
  const host::Subscription subscription{group, joined ? 1 : 0};
  return send(fd, &subscription, sizeof subscription, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

}  // namespace

std::optional<int> OpenNetlink(int type, int protocol) {
  const bool has_links = RunNetworking() != host::Networking::kReal;
  if (protocol != NETLINK_RDMA && (protocol != NETLINK_ROUTE || !has_links)) return std::nullopt;
  const NoCancel no_cancel;
  Result<host::Granted> granted =
      Ask(RunDirectory(), host::Request::Kind::kNetlink, HostName(), protocol);
  if (!granted) {
    const int os_error = granted.error().os_error;
    if (os_error == host::kForeignNetwork) return std::nullopt;
    PrintError("read its host", granted.error());
    return FailWith(os_error == EMFILE || os_error == ENFILE ? os_error : ENODEV);
  }
  const int fd = granted->connection.get();
  if ((type & SOCK_NONBLOCK) != 0) fcntl(fd, F_SETFL, O_NONBLOCK);
  return fcntl(fd, (type & SOCK_CLOEXEC) != 0 ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
}

// It does not allocate, since a signal handler may call getsockname.
bool IsSimulatedNetlink(int fd) {
  const int saved = errno;
  sockaddr_un peer{};
  socklen_t size = sizeof peer;
  PORTCAP_REAL(getpeername)(fd, reinterpret_cast<sockaddr*>(&peer), &size);
  errno = saved;
  const std::string_view library = OwnPath();
  const std::string_view run = library.substr(0, library.rfind('/') + 1);
  const std::string_view path = TextOf(BytesOf(peer.sun_path));
  return peer.sun_family == AF_UNIX && path.starts_with(run) &&
         path.substr(run.size()) == host::kHostSocketName;
}

// The port id is always of our choosing, and programs learn it from getsockname.
int BindNetlink(int fd, const sockaddr* name, socklen_t size) {
  const auto wanted = Load<sockaddr_nl>({reinterpret_cast<const std::byte*>(name), size});
  int group = 1;
  for (std::uint32_t groups = wanted.nl_groups; groups != 0; groups >>= 1, ++group) {
    if ((groups & 1) != 0 && Subscribe(fd, group, true) != 0) return -1;
  }
  return 0;
}

// The other options only add detail to replies, or check requests more strictly.
int SetNetlinkOption(int fd, int option, const void* value, socklen_t size) {
  if (option != NETLINK_ADD_MEMBERSHIP && option != NETLINK_DROP_MEMBERSHIP) return 0;
  if (value == nullptr) return FailWith(EFAULT);
  return Subscribe(fd, Load<int>({static_cast<const std::byte*>(value), size}),
                   option == NETLINK_ADD_MEMBERSHIP);
}

void ShowNetlinkName(int fd, Side side, sockaddr* name, socklen_t& size, socklen_t room) {
  if (std::min(size, room) < sizeof(sa_family_t) || name->sa_family != AF_UNIX ||
      !IsSimulatedNetlink(fd))
    return;
  const sockaddr_nl shown{.nl_family = AF_NETLINK,
                          .nl_pid = side == Side::kOwn ? host::PortIdOf(fd) : 0};
  size = sizeof shown;
  std::memcpy(name, &shown, std::min(size, room));
}

}  // namespace portcap::fabric::preload
