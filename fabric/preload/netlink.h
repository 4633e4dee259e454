#pragma once

#include <sys/socket.h>

#include <optional>

// A socket of NETLINK_ROUTE or NETLINK_RDMA is really a connection to the HostServer. It is known
// by its peer's name, so there is nothing to keep track of across dup, fork or exec.
namespace portcap::fabric::preload {

// As `socket`. Empty if the kernel is to make it.
std::optional<int> OpenNetlink(int type, int protocol);

bool IsSimulatedNetlink(int fd);

// As `bind` and `setsockopt`, for such a socket.
int BindNetlink(int fd, const sockaddr* name, socklen_t size);
int SetNetlinkOption(int fd, int option, const void* value, socklen_t size);

enum class Side { kOwn, kPeer };

// If `fd` is such a socket, replaces the name that the kernel gave for that side.
void ShowNetlinkName(int fd, Side side, sockaddr* name, socklen_t& size, socklen_t room);

}  // namespace portcap::fabric::preload
