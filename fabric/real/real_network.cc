#include "portcap/fabric/real/real_network.h"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>
#include <map>
#include <utility>
#include <vector>

#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/network_runner.h"
#include "portcap/fabric/real/local_host.h"
#include "portcap/fabric/real/roce_socket.h"
#include "portcap/fabric/real/tcp_listener.h"
#include "portcap/fabric/real/tcp_stream.h"

namespace portcap::fabric {
namespace {

constexpr Duration kLingerTime = std::chrono::seconds(5);
constexpr Duration kMaxDrainTime = std::chrono::minutes(2);
constexpr Duration kBetweenChecks = std::chrono::milliseconds(2);

bool ListensAt(const IpAddress& bound, bool one_family, const IpAddress& address) {
  if (!bound.IsAny()) return bound.ToGid() == address.ToGid();
  return bound.family == address.family || (bound.family == Family::kInet6 && !one_family);
}

}  // namespace

class RealNetwork::Sockets final : public ExternalNetwork {
 public:
  Sockets(Network& network, Poller poller, real::SocketLoop::Allocator allocate)
      : loop(network, std::move(poller), std::move(allocate)) {}

  Result<void> Open() {
    for (const FabricPort* port : loop.network.fabric_ports()) {
      const std::vector<IpAddress> addresses = AddressesOf(*loop.network.HostNow(0), *port->port);
      if (port->port->Has(Cap::kIwCm)) {
        iwarp_port_ = port;
        iwarp_addresses_ = addresses;
        continue;
      }
      for (const IpAddress& address : addresses) {
        roce_[address.ToGid()] = PORTCAP_TRY(real::RoceSocket::Open(loop, *port, address));
      }
    }
    return {};
  }

  void Close() {
    roce_.clear();
    loop.ForgetAll();
  }

  void Send(Packet packet, Charge charge) override {
    const auto socket = roce_.find(packet.path.local_gid);
    if (socket != roce_.end()) socket->second->Send(std::move(packet), std::move(charge));
  }

  Result<std::unique_ptr<iwarp::Stream>> Dial(const Endpoint& local,
                                              const Endpoint& remote) override {
    return PORTCAP_TRY(real::DialTcp(loop, {iwarp_port_, local, remote}));
  }

  // A wildcard means the port's own addresses, and never those of another interface.
  Result<std::shared_ptr<void>> Listen(const Endpoint& local, bool one_family) override {
    auto listeners = std::make_shared<std::vector<std::unique_ptr<real::TcpListener>>>();
    for (const IpAddress& address : iwarp_addresses_) {
      if (!ListensAt(std::get<IpAddress>(local.address), one_family, address)) continue;
      listeners->push_back(
          PORTCAP_TRY(real::TcpListener::Open(loop, *iwarp_port_, {address, local.port})));
    }
    return listeners;
  }

  real::SocketLoop loop;

 private:
  std::map<Gid, std::unique_ptr<real::RoceSocket>> roce_;
  const FabricPort* iwarp_port_ = nullptr;
  std::vector<IpAddress> iwarp_addresses_;
};

Result<std::unique_ptr<RealNetwork>> RealNetwork::Start(
    const Fabric& fabric, std::function<PacketBuffer(std::size_t)> allocate) {
  std::unique_ptr<RealNetwork> real(new RealNetwork(fabric.runner_));
  real->stop_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!real->stop_) return SystemError("make an eventfd", errno);
  Poller poller = PORTCAP_TRY(Poller::Create());
  PORTCAP_TRY(poller.Add(real->stop_.get()));

  const NetworkRunner::Turn network = real->runner_->TakeTurn();
  const auto sockets = std::make_shared<Sockets>(*network, std::move(poller), std::move(allocate));
  PORTCAP_TRY(sockets->Open());
  network->SetExternal(sockets);
  real->sockets_ = sockets.get();
  real->thread_ = PORTCAP_TRY(StartQuietThread([self = real.get()] { self->Run(); }));
  return real;
}

Result<void> RealNetwork::Finish() const {
  const Deadline for_answers(kLingerTime);
  const Deadline for_data(kMaxDrainTime);
  for (;; std::this_thread::sleep_for(kBetweenChecks)) {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    const real::SocketLoop& loop = sockets_->loop;
    if (loop.unsent > 0 && !for_data.Passed()) continue;
    if (loop.unfinished.use_count() > 1 && !for_answers.Passed()) continue;
    if (loop.unsent + loop.abandoned == 0) return {};
    return Error{
        ErrorCode::kTransferFailed,
        fmt::format("{} bytes of iWARP requests that had completed were lost, because their peer "
                    "did not take them",
                    loop.unsent + loop.abandoned),
        "check the peer and the link, and have the program await an answer before it disconnects"};
  }
}

RealNetwork::~RealNetwork() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  sockets_->Close();
}

void RealNetwork::Run() {
  std::array<epoll_event, 64> room{};
  while (true) {
    for (const epoll_event& event : sockets_->loop.poller.Wait(room)) {
      if (event.data.fd == stop_.get()) return;
      const NetworkRunner::Turn turn = runner_->TakeTurn();
      sockets_->loop.Dispatch(event);
    }
  }
}

}  // namespace portcap::fabric
