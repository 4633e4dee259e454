#pragma once

#include <sys/socket.h>

#include <optional>

#include "portcap/addr/address.h"
#include "portcap/base/result.h"

// Keeps ordinary sockets that use the fabric's addresses on this machine's loopback.
namespace portcap::fabric::preload {

// A sockaddr_in or a sockaddr_in6. The second can hold an IPv4 address too.
struct SocketName {
  Family form = Family::kInet;
  IpAddress address;
  std::uint16_t port = 0;

  // Empty for any other kind.
  static std::optional<SocketName> From(const sockaddr* name, socklen_t size);
  sockaddr_storage ToSockaddr() const;
  socklen_t size() const;
};

enum class Use { kBind, kConnect, kSend };

// What to give the kernel in place of `name`, if anything. It prepares `fd` for that. A failure has
// the errno in `os_error`.
Result<std::optional<SocketName>> Redirect(int fd, const SocketName& name, Use use);

// What to show the program in place of a `name` that the kernel gave for `fd`, if anything.
std::optional<SocketName> TranslateBack(int fd, const SocketName& name);

}  // namespace portcap::fabric::preload
