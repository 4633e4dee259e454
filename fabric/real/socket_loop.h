#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "portcap/addr/address.h"
#include "portcap/base/io/poller.h"
#include "portcap/fabric/network.h"

namespace portcap::fabric::real {

// What all the sockets of a real network share. Only a thread that has a turn may use it.
class SocketLoop {
 public:
  using Allocator = std::function<PacketBuffer(std::size_t)>;
  using Handler = std::function<void(std::uint32_t events)>;

  SocketLoop(Network& network, Poller poller, Allocator allocate)
      : network(network), poller(std::move(poller)), allocate(std::move(allocate)) {}

  // The handler may run when nothing is ready, and may forget its own socket.
  Result<void> Watch(int fd, Handler handler);
  void Forget(int fd);
  void ForgetAll();
  void Dispatch(const epoll_event& event) const;

  Network& network;
  const Poller poller;
  const Allocator allocate;

  // Whoever still has something to get out holds a copy.
  const std::shared_ptr<void> unfinished = std::make_shared<int>();
  // So does each call whose handshake is under way.
  const std::shared_ptr<void> pending = std::make_shared<int>();

  // Bytes of all streams that the kernel has yet to take, and that it never took from a closed one.
  std::size_t unsent = 0;
  std::size_t abandoned = 0;

 private:
  std::map<int, Handler> handlers_;
};

// These two are for sockets that never block.
Result<Fd> OpenSocket(Family family, int type);
int BindSocket(const Fd& socket, const Endpoint& local);  // 0, or an errno.

inline void SetOption(const Fd& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

}  // namespace portcap::fabric::real
