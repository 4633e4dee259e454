#include "portcap/addr/tcp.h"

#include <sys/socket.h>

#include <cerrno>

namespace portcap {

Result<Fd> ConnectByTcp(const Endpoint& peer, const std::optional<Address>& source) {
  const sockaddr_storage name = peer.ToSockaddr();
  const sockaddr_storage local = source ? Endpoint{*source}.ToSockaddr() : sockaddr_storage{};
  Fd tcp(socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!tcp ||
      (source && bind(tcp.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local) != 0) ||
      connect(tcp.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    return SystemError("connect by TCP", errno);
  }
  return tcp;
}

}  // namespace portcap
