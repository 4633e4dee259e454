#pragma once

#include <cerrno>
#include <memory>
#include <string>
#include <vector>

#include "portcap/addr/test_host.h"
#include "portcap/base/errno_error.h"
#include "portcap/base/testing.h"
#include "portcap/cma/iwarp/test_link.h"
#include "portcap/cma/manager.h"

namespace portcap::cma {

MATCHER_P(Refused, os_error, "") { return !arg && arg.error().os_error == os_error; }

inline SocketAddress At(std::string_view address, std::uint16_t port = 0) {
  return SocketAddress({Ip(address), port});
}

inline SocketAddress AtGid(std::string_view gid, std::uint16_t port = 0, Pkey pkey = kDefaultPkey) {
  return SocketAddress({IbAddress{Gid::Parse(gid).value(), pkey}, port});
}

// One device, card0, with a port of each kind:
//   1  InfiniBand  ib0 192.0.2.1/25, ib0.8001 192.0.2.129/25
//   2  RoCE        e0  198.51.100.1/24, 2001:db8::1/64
//   3  iWARP       w0  203.0.113.1/24
inline TestHost ThreeKinds() {
  TestHost host;
  host.AddIpoib("ib0", 0xffff, {"192.0.2.1/25"});
  host.AddIpoib("ib0.8001", 0x8001, {"192.0.2.129/25"});
  host.AddLink("e0", {"198.51.100.1/24", "2001:db8::1/64"}).mtu = 1500;
  host.AddLink("w0", {"203.0.113.1/24"});
  Port& infiniband = host.AddPort("card0", Protocol::kInfiniBand, std::nullopt,
                                  {{0, Gid::Parse("fe80::1").value(), GidType::kIb}});
  infiniband.pkeys.push_back({3, Pkey{0x8001}});
  infiniband.lid = 2;
  infiniband.sm_lid = 1;
  host.AddPort("card0", Protocol::kRoce, "e0",
               {V2(0, "198.51.100.1", "e0"), V2(1, "2001:db8::1", "e0")});
  host.AddPort("card0", Protocol::kIwarp, "w0", {{0, {}, GidType::kIwarp, "w0"}});
  for (int number = 0; Port & port : host.table.ports) {
    port.number = ++number;
    port.device.index = 7;
    port.device.node_guid = Guid{0x1122};
  }
  return host;
}

// For tests: a manager whose every port hears only itself. `asked` lists what it needed of the
// network, each as a word and a port's name.
class TestContext final : public Network {
 public:
  explicit TestContext(const Host& host, Settings settings = {})
      : manager(timer_queue, *this, std::make_shared<Host>(host), std::move(settings), 1) {}

  // An id, what it has been told, and the requests that it has heard.
  struct Watched {
    std::unique_ptr<Id> id;
    std::vector<Event> events;
    std::vector<std::unique_ptr<Watched>> requests;

    Id* operator->() const { return id.get(); }
    std::string Names() const {
      std::string names;
      for (const Event& event : events) {
        names += (names.empty() ? "" : " ") + std::string(NameOf(event.type));
        if (event.status != 0) names += "(" + std::to_string(event.status) + ")";
      }
      return names;
    }
  };

  Watched& NewId(PortSpace space = PortSpace::kTcp, QpType qp_type = QpType::kRc) {
    return *ids_.emplace_back(Watch(manager.CreateId(space, qp_type)));
  }

  using Network::Listen;
  Watched& Listen(const SocketAddress& address, PortSpace space = PortSpace::kTcp,
                  std::uint32_t backlog = 8) {
    Watched& listener = NewId(space);
    Must(listener->Bind(address));
    Must(listener->Listen(backlog, [&listener](std::unique_ptr<Id> id, const Event& event) {
      listener.requests.emplace_back(Watch(std::move(id)))->events.push_back(event);
    }));
    return listener;
  }

  // With its route resolved, and no events.
  Watched& Routed(const SocketAddress& destination, PortSpace space = PortSpace::kTcp) {
    Watched& client = NewId(space);
    Must(client->ResolveAddress(std::nullopt, destination, std::chrono::seconds(1)));
    Settle();
    Must(client->ResolveRoute(std::chrono::seconds(1)));
    Settle();
    client.events.clear();
    return client;
  }

  Watched& Connect(const SocketAddress& destination, PortSpace space = PortSpace::kTcp) {
    Watched& client = Routed(destination, space);
    Must(client->Connect({.qp_number = ++last_qp_}));
    Settle();
    return client;
  }

  void Settle() { timer_queue.Advance({}); }

  std::optional<HardwareAddress> FindNeighbour(const Link& link, const IpAddress&) override {
    asked.push_back("neighbour " + link.name);
    return std::nullopt;
  }

  Result<ib::PathRecord> FindPath(const Port& port, const ib::PathRecord& wanted) override {
    asked.push_back("path " + port.Name());
    ib::PathRecord path = wanted;
    path.local_lid = path.remote_lid = 2;
    path.mtu = 4;
    return path;
  }

  Result<Group> FindGroup(const Port& port, const Group& wanted) override {
    asked.push_back("group " + port.Name());
    return Group{wanted.gid, wanted.pkey, wanted.qkey != 0 ? wanted.qkey : 0x0b1b, 0xc000};
  }

  void Send(const Port& port, const ib::Datagram& datagram) override {
    asked.push_back("datagram " + port.Name());
    ib::Datagram arrived{datagram.path.Reversed(), datagram.mad};
    arrived.path.netdev = datagram.path.netdev;
    timer_queue.Post({}, [this, name = port.Name(), arrived] { manager.Receive(name, arrived); });
  }

  Result<std::unique_ptr<iwarp::Stream>> Dial(const Port& port, const Endpoint& local,
                                              const Endpoint& remote) override {
    asked.push_back("stream " + port.Name());
    if (!manager.Listens(port.Name(), remote)) return ErrnoError(ECONNREFUSED, "nobody listens");
    iwarp::TestLink& link = links_.emplace_back(timer_queue);
    timer_queue.Post({}, [=, this, name = port.Name(), &link] {
      manager.Answer(name, remote, local, link.Open(1));
    });
    return link.Open(0);
  }

  std::unique_ptr<iwarp::HeldQp> HoldQp(const Port&, std::uint32_t) override {
    struct AnyQp final : iwarp::HeldQp {
      Result<void> Start(iwarp::Stream&, iwarp::ReadDepths, std::function<void()>) override {
        return {};
      }
      void Close() override {}
    };
    return std::make_unique<AnyQp>();
  }

  TimerQueue timer_queue;
  std::vector<std::string> asked;

 private:
  static std::unique_ptr<Watched> Watch(std::unique_ptr<Id> id) {
    auto watched = std::make_unique<Watched>(Watched{.id = std::move(id)});
    watched->id->SetHandler(
        [&events = watched->events](const Event& event) { events.push_back(event); });
    return watched;
  }

  std::list<iwarp::TestLink> links_;
  std::uint32_t last_qp_ = 100;

 public:
  Manager manager;

 private:
  std::vector<std::unique_ptr<Watched>> ids_;
};

}  // namespace portcap::cma
