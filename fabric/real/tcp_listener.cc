#include "portcap/fabric/real/tcp_listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <utility>

#include "portcap/base/errno_error.h"
#include "portcap/fabric/real/tcp_stream.h"

namespace portcap::fabric::real {
namespace {

constexpr long kMaxPending = 256;
constexpr int kSilentSeconds = 30;  // For so long, the kernel keeps a silent caller from us.
constexpr Duration kRestTime = std::chrono::milliseconds(20);

}  // namespace

Result<std::unique_ptr<TcpListener>> TcpListener::Open(SocketLoop& loop, const FabricPort& port,
                                                       const Endpoint& local) {
  Fd socket = PORTCAP_TRY(OpenSocket(std::get<IpAddress>(local.address).family, SOCK_STREAM));
  SetOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(socket, IPPROTO_TCP, TCP_DEFER_ACCEPT, kSilentSeconds);
  int error = BindSocket(socket, local);
  if (error == 0 && listen(socket.get(), SOMAXCONN) != 0) error = errno;
  if (error != 0) return ErrnoError(error, "TCP cannot listen at " + local.ToString());
  auto listener = std::make_unique<TcpListener>(loop, port, local, std::move(socket));
  PORTCAP_TRY(loop.Watch(listener->socket_.get(),
                         [self = listener.get()](std::uint32_t) { self->Accept(); }));
  return listener;
}

void TcpListener::Accept() {
  if (loop_.pending.use_count() > kMaxPending) return Rest();
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  Fd socket(accept4(socket_.get(), reinterpret_cast<sockaddr*>(&name), &size,
                    SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket && errno != EAGAIN) Rest();  // For want of descriptors, most likely.
  if (!socket) return;
  const TcpEnds ends{&port_, local_, *Endpoint::FromSockaddr(name)};
  auto stream = AdoptTcp(loop_, ends, std::move(socket), loop_.pending);
  if (stream) loop_.network.Answer(port_, ends.local, ends.remote, *std::move(stream));
}

void TcpListener::Rest() {
  loop_.poller.Modify(socket_.get(), 0);
  rest_ = loop_.network.timer_queue().After(
      kRestTime, [this] { loop_.poller.Modify(socket_.get(), EPOLLIN); });
}

}  // namespace portcap::fabric::real
