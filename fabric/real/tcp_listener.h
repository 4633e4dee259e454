#pragma once

#include <memory>

#include "portcap/fabric/real/socket_loop.h"

namespace portcap::fabric::real {

// Brings the TCP calls for one address and port number to the CM. While too many handshakes are
// under way, further callers wait in the kernel's backlog. Must not outlive the loop.
class TcpListener {
 public:
  static Result<std::unique_ptr<TcpListener>> Open(SocketLoop& loop, const FabricPort& port,
                                                   const Endpoint& local);

  TcpListener(SocketLoop& loop, const FabricPort& port, const Endpoint& local, Fd socket)
      : loop_(loop), port_(port), local_(local), socket_(std::move(socket)) {}
  TcpListener(const TcpListener&) = delete;
  TcpListener& operator=(const TcpListener&) = delete;
  ~TcpListener() { loop_.Forget(socket_.get()); }

 private:
  void Accept();
  void Rest();

  SocketLoop& loop_;
  const FabricPort& port_;
  const Endpoint local_;
  const Fd socket_;
  Timer rest_;
};

}  // namespace portcap::fabric::real
