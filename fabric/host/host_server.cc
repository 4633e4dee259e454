#include "portcap/fabric/host/host_server.h"

#include <linux/netlink.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/host/nldev.h"
#include "portcap/fabric/host/rtnetlink.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric::host {

Result<std::unique_ptr<HostServer>> HostServer::Start(const Directory& run,
                                                      const Description& description,
                                                      Networking networking, Hub& hub,
                                                      OnWarning warn) {
  HostSet hosts = PORTCAP_TRY(HostSet::Create(run, description, networking, std::move(warn)));
  Poller poller = PORTCAP_TRY(Poller::Create());
  std::unique_ptr<HostServer> server(
      new HostServer(description, hub, std::move(hosts), std::move(poller)));
  PORTCAP_TRY(server->Listen(run.HostSocket()));
  hub.SetObserver(server.get());
  server->thread_ = PORTCAP_TRY(StartQuietThread([&self = *server] { self.Run(); }));
  return server;
}

HostServer::~HostServer() {
  hub_.SetObserver(nullptr);
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

// The run's directory keeps other users out.
Result<void> HostServer::Listen(const std::filesystem::path& path) {
  // Packets in rings pass the hub by, so only a look shows that counters have moved.
  constexpr itimerspec kEachSecond{{1, 0}, {1, 0}};
  sockaddr_un address{.sun_family = AF_UNIX};
  path.native().copy(address.sun_path, sizeof address.sun_path - 1);
  listener_ = Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  spare_ = Fd(eventfd(0, EFD_CLOEXEC));
  stop_ = Fd(eventfd(0, EFD_CLOEXEC));
  tick_ = Fd(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
  if (!listener_ || !spare_ || !stop_ || !tick_ ||
      timerfd_settime(tick_.get(), 0, &kEachSecond, nullptr) != 0 ||
      bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    return SystemError("listen at " + path.native(), errno);
  }
  for (const int fd : {listener_.get(), stop_.get(), tick_.get(), hosts_.sought_fd()}) {
    if (fd >= 0) PORTCAP_TRY(poller_.Add(fd));
  }
  return {};
}

void HostServer::Run() {
  constexpr std::size_t kEventsAtOnce = 64;
  std::array<epoll_event, kEventsAtOnce> room{};
  while (true) {
    for (const epoll_event& event : poller_.Wait(room)) {
      const int fd = event.data.fd;
      if (fd == stop_.get()) return;
      if (fd == listener_.get()) {
        Accept();
      } else if (fd == tick_.get()) {
        eventfd_t ticks = 0;
        eventfd_read(fd, &ticks);
        RefreshCounters();
      } else if (fd == hosts_.sought_fd()) {
        const std::scoped_lock lock(mutex_);
        hosts_.MakeSoughtHosts();
      } else if (!Serve(clients_.at(fd), event.events)) {
        poller_.Remove(fd);  // A child that is about to exec may hold the socket too.
        const std::scoped_lock lock(mutex_);
        clients_.erase(fd);
      }
    }
  }
}

// With no descriptor left, the spare lets us tell the caller why.
void HostServer::Accept() {
  const auto accept = [&] {
    return Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  };
  if (Fd connection = accept()) {
    const int fd = connection.get();
    const std::scoped_lock lock(mutex_);
    if (poller_.Add(fd)) clients_[fd].connection = std::move(connection);
    return;
  }
  spare_ = {};
  Answer(accept().get(), OutOfDescriptors(), nullptr);
  spare_ = Fd(eventfd(0, EFD_CLOEXEC));
}

void HostServer::RefreshCounters() {
  const std::map<std::size_t, HostCounters> counters = hub_.Counters();
  const std::scoped_lock lock(mutex_);
  hosts_.SetCounters(counters);
}

bool HostServer::Serve(Client& client, std::uint32_t events) {
  constexpr std::size_t kMaxRequestSize = 8192;
  if ((events & EPOLLOUT) != 0) {
    const std::scoped_lock lock(mutex_);
    client.netlink->Flush();
    return true;
  }
  alignas(nlmsghdr) std::array<std::byte, kMaxRequestSize> room;
  const ssize_t size = recv(client.connection.get(), room.data(), room.size(), 0);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  const ByteView datagram(room.data(), static_cast<std::size_t>(size));
  if (!client.netlink) return Grant(client, Load<Request>(datagram));
  AnswerNetlink(client, datagram);
  return true;
}

bool HostServer::Grant(Client& client, const Request& request) {
  using enum Request::Kind;
  const int fd = client.connection.get();
  if (request.kind == kDevices) RefreshCounters();
  if (request.kind == kDevices || (request.kind == kNetlink && request.protocol == NETLINK_RDMA)) {
    devices_read_ = true;
  }
  const std::scoped_lock lock(mutex_);
  const Namespaces* namespaces = nullptr;
  const auto grant = [&]() -> Result<std::size_t> {
    client.host = PORTCAP_TRY(PlaceOfHost(description_, TextOf(BytesOf(request.host))));
    if (request.kind == kNamespaces) {
      namespaces = PORTCAP_TRY(hosts_.MakeNamespaces(client.host));
    } else if (request.kind != kNetlink) {
      PORTCAP_TRY(hosts_.MakeFiles(client.host));
    } else if (request.protocol == NETLINK_ROUTE && !hosts_.HasNetwork(request.network)) {
      return ErrnoError(kForeignNetwork, "the process is in a network namespace of its own");
    } else {
      client.protocol = request.protocol;
      client.netlink.emplace(fd, poller_, request.port_id);
    }
    return client.host;
  };
  const Result<std::size_t> granted = grant();
  Answer(fd, granted, namespaces);
  return client.netlink.has_value();
}

void HostServer::AnswerNetlink(Client& client, ByteView datagram) {
  const QpLister list_qps = [&] { return hub_.QpsOn(client.host); };
  std::unique_lock lock(mutex_);
  for (const NetlinkSocket::Pending& request : client.netlink->Take(datagram)) {
    const std::shared_ptr<const Host> host = hosts_.Now(client.host);
    lock.unlock();
    const NetlinkAnswer answer = client.protocol == NETLINK_ROUTE
                                     ? AnswerRtnetlink(*host, request.query)
                                     : AnswerNldev(*host, list_qps, request.query);
    lock.lock();
    client.netlink->Reply(request, answer);
  }
}

void HostServer::OnHostChanged(std::size_t host, std::shared_ptr<const Host> now, bool silent) {
  const std::scoped_lock lock(mutex_);
  const std::shared_ptr<const Host> before = hosts_.Now(host);
  hosts_.SetHost(host, now, silent);
  if (!before) return;
  const std::vector<NetlinkNotice> of_network = RtnetlinkNotices(*before, *now);
  const std::vector<NetlinkNotice> of_devices = NldevNotices(*before, *now);
  for (auto& [fd, client] : clients_) {
    if (!client.netlink || client.host != host) continue;
    for (const NetlinkNotice& notice : client.protocol == NETLINK_ROUTE ? of_network : of_devices) {
      client.netlink->Announce(notice);
    }
  }
}

void HostServer::OnWireChanged(std::size_t wire, const Faults& faults) {
  const std::scoped_lock lock(mutex_);
  hosts_.SetFaults(wire, faults);
}

}  // namespace portcap::fabric::host
