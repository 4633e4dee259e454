#include "portcap/fabric/real/socket_loop.h"

#include <netinet/in.h>

#include <cerrno>
#include <utility>

namespace portcap::fabric::real {

Result<void> SocketLoop::Watch(int fd, Handler handler) {
  PORTCAP_TRY(poller.Add(fd));
  handlers_[fd] = std::move(handler);
  return {};
}

void SocketLoop::Forget(int fd) {
  poller.Remove(fd);
  const auto handler = handlers_.extract(fd);  // It may own the socket, and others' last hold.
}

void SocketLoop::ForgetAll() {
  while (!handlers_.empty()) Forget(handlers_.begin()->first);
}

void SocketLoop::Dispatch(const epoll_event& event) const {
  const auto found = handlers_.find(event.data.fd);
  if (found != handlers_.end()) Handler(found->second)(event.events);
}

Result<Fd> OpenSocket(Family family, int type) {
  Fd fd(socket(static_cast<int>(family), type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return SystemError("make a socket", errno);
  // An IPv6 address that has just been added cannot otherwise be bound for a second or two.
  SetOption(fd, IPPROTO_IP, IP_FREEBIND, 1);
  return fd;
}

int BindSocket(const Fd& socket, const Endpoint& local) {
  const sockaddr_storage name = local.ToSockaddr();
  return bind(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 ? 0 : errno;
}

}  // namespace portcap::fabric::real
