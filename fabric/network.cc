#include "portcap/fabric/network.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/fabric/subnet_admin.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

using ib::Datagram;
using ib::PathRecord;
using iwarp::Stream;

Error NotOnRealNetwork() {
  return {ErrorCode::kUnsupported,
          "on a real network, the only faults are the loss of RoCE packets and a device's removal",
          "change the interface itself, with `ip link` or `tc qdisc`"};
}

// TCP takes a wildcard to mean this host.
IpAddress TcpDestination(const IpAddress& source, const IpAddress& dialled) {
  if (!dialled.IsAny()) return dialled;
  return dialled.family == Family::kInet ? source : *IpAddress::Parse("::1");
}

}  // namespace

// One host, and the network as its connection manager sees it.
class Network::Node final : public cma::Network {
 public:
  Node(fabric::Network& network, std::size_t place, const HostDescription& described)
      : network_(network),
        place_(place),
        state_(described.host),
        manager_(network.timer_queue_, *this, state_.Show(), described.settings,
                 network.seeds_.Next()),
        server_(manager_) {
    ShowHost();
  }

  cma::Manager& manager() { return manager_; }
  ucma::Server& server() { return server_; }
  HostFeed& feed() { return feed_; }

  // As on Linux, the ids of a device that is being removed can still send their last message.
  void Apply(const Change& change) {
    state_.Apply(change);
    const std::shared_ptr<const Host> now = state_.Show();
    TellObserver(now);
    for (const Port& port : state_.ports()) {
      if (!state_.IsPresent(port)) network_.streams_.Reset(FabricPortOf(port));
    }
    manager_.SetHost(now);
    for (const Port& port : state_.ports()) {
      network_.topology_.SetState(place_, port, state_.IsPresent(port));
    }
    network_.topology_.SetSilent(place_, state_.silent());
    ShowHost();
  }

  void TellObserver(const std::shared_ptr<const Host>& now) const {
    if (FaultObserver* observer = network_.observer_) {
      observer->OnHostChanged(place_, now, state_.silent());
    }
  }

  void AddTo(Census& counts) const {
    const cma::Manager::Census own = manager_.TakeCensus();
    counts.ids += own.ids;
    counts.port_numbers += own.port_numbers;
    counts.handshakes += own.handshakes;
  }

  std::optional<HardwareAddress> FindNeighbour(const Link& link,
                                               const IpAddress& next_hop) override {
    // On a real network the kernel finds it, once there is a packet to send.
    if (network_.external_) return link.broadcast;
    return network_.topology_.FindNeighbour(place_, link, next_hop);
  }

  Result<PathRecord> FindPath(const Port& port, const PathRecord& wanted) override {
    return AnswerPathQuery(network_.topology_, FabricPortOf(port), wanted);
  }

  Result<cma::Group> FindGroup(const Port& port, const cma::Group& wanted) override {
    return AnswerJoin(FabricPortOf(port), wanted);
  }

  void Send(const Port& port, const Datagram& datagram) override {
    network_.data_plane_.SendMad(FabricPortOf(port), datagram);
  }

  Result<std::unique_ptr<Stream>> Dial(const Port& port, const Endpoint& local,
                                       const Endpoint& remote) override {
    return network_.Dial(FabricPortOf(port), local, remote);
  }

  Result<std::shared_ptr<void>> Listen(const Endpoint& local, bool one_family) override {
    return network_.external_ ? network_.external_->Listen(local, one_family) : nullptr;
  }

  std::unique_ptr<iwarp::HeldQp> HoldQp(const Port& port, std::uint32_t number) override {
    return network_.data_plane_.TableOf(place_, port).Hold(number);
  }

 private:
  void ShowHost() {
    network_.data_plane_.SetHost(place_, manager_.host());
    feed_.Publish(manager_.host());
  }

  const FabricPort& FabricPortOf(const Port& port) const {
    return network_.topology_.FabricPortOf(place_, port);
  }

  fabric::Network& network_;
  const std::size_t place_;
  HostState state_;
  HostFeed feed_;
  cma::Manager manager_;
  ucma::Server server_;
};

Network::Network(Description description, std::shared_ptr<Tap> tap)
    : description_(std::move(description)),
      tap_(std::move(tap)),
      seeds_(description_.seed),
      topology_(description_),
      wires_(description_.wires, seeds_.Next()),
      streams_(timer_queue_, wires_, tap_.get()),
      data_plane_(timer_queue_, topology_, wires_, traffic_, tap_.get(),
                  [this](const FabricPort& to, const Datagram& datagram) {
                    nodes_[to.host]->manager().Receive(to.name, datagram);
                  }) {
  for (const HostDescription& host : description_.hosts) {
    nodes_.push_back(std::make_unique<Node>(*this, nodes_.size(), host));
  }
  for (const TimedChange& timed : description_.changes) {
    timer_queue_.Post(timed.at,
                      [this, &timed] { (void)Apply(timed.change); });  // Known to be valid.
  }
}

Network::~Network() = default;

Result<std::unique_ptr<ucma::Session>> Network::OpenChannel(std::size_t host, ucma::Client client,
                                                            std::function<void(bool)> on_ready) {
  ucma::Server& server = nodes_[host]->server();
  PORTCAP_TRY(server.CheckRoomForSession(client));
  return server.Open(client, std::move(on_ready));
}

const std::shared_ptr<const Host>& Network::HostNow(std::size_t host) const {
  return nodes_[host]->manager().host();
}

HostFeed& Network::FeedOf(std::size_t host) { return nodes_[host]->feed(); }

bool Network::HasListener() const {
  return std::ranges::any_of(nodes_,
                             [](const auto& node) { return node->manager().HasListener(); });
}

Result<Network::PortQps> Network::QpsOf(std::size_t host, std::string_view port_name) {
  const Host& described = description_.hosts[host].host;
  const Port& port = *PORTCAP_TRY(RequirePort(described, port_name));
  if (!topology_.FabricPortOf(host, port).present) {
    return Error{ErrorCode::kDeviceRemoved,
                 fmt::format("{} of host {} has been removed", port.device.name, *described.name),
                 "restore the device, or use another", ENODEV};
  }
  return PortQps{&data_plane_.TableOf(host, port), port.Has(Cap::kIwCm)};
}

void Network::SetObserver(FaultObserver* observer) {
  observer_ = observer;
  for (const auto& node : nodes_) node->TellObserver(node->manager().host());
}

Result<void> Network::Apply(const Change& change) {
  PORTCAP_TRY(Validate(description_, change));
  const bool of_device =
      change.kind == Change::Kind::kRemoveDevice || change.kind == Change::Kind::kRestoreDevice;
  if (external_ && !of_device) return NotOnRealNetwork();
  nodes_[*PlaceOfHost(description_, change.host)]->Apply(change);
  data_plane_.RevokeRoutes();
  return {};
}

void Network::RemoveDevices() {
  for (const auto& node : nodes_) {
    while (!node->manager().host()->table.ports.empty()) {
      const Port& port = node->manager().host()->table.ports.front();
      node->Apply({.kind = Change::Kind::kRemoveDevice, .target = port.device.name});
    }
  }
}

Result<void> Network::SetFaults(std::string_view wire, const Faults& faults) {
  const std::size_t place = PORTCAP_TRY(PlaceOfWire(description_, wire));
  PORTCAP_TRY(Validate(description_, wire, faults));
  const auto is_tcp = [&](const FabricPort* each) {
    return each->wire == place && each->port->Has(Cap::kIwCm);
  };
  if (external_ && std::ranges::any_of(fabric_ports(), is_tcp)) return NotOnRealNetwork();
  if (observer_ != nullptr) observer_->OnWireChanged(place, faults);
  wires_.SetFaults(place, faults);
  data_plane_.RevokeRoutes();
  return {};
}

Census Network::TakeCensus() const {
  Census counts{
      .streams = streams_.size(), .qps = data_plane_.qp_count(), .timers = timer_queue_.pending()};
  for (const auto& node : nodes_) node->AddTo(counts);
  return counts;
}

// A peer that has met an earlier run must not take this one's QPs for those.
void Network::SetExternal(std::shared_ptr<ExternalNetwork> external) {
  external_ = std::move(external);
  data_plane_.forwarder().SetExternal(*external_);
  for (const FabricPort* port : fabric_ports()) {
    data_plane_.TableOf(port->host, *port->port).StartAt(static_cast<std::uint32_t>(seeds_.Next()));
  }
}

void Network::Answer(const FabricPort& to, const Endpoint& local, const Endpoint& remote,
                     std::unique_ptr<DataStream> stream) {
  if (to.Works()) nodes_[to.host]->manager().Answer(to.name, local, remote, std::move(stream));
}

Result<std::unique_ptr<Stream>> Network::Dial(const FabricPort& from, const Endpoint& local,
                                              const Endpoint& remote) {
  const auto* source = std::get_if<IpAddress>(&local.address);
  const auto* dialled = std::get_if<IpAddress>(&remote.address);
  if (source == nullptr || dialled == nullptr) {
    return ErrnoError(EAFNOSUPPORT, "iWARP connects only between IP addresses");
  }
  if (dialled->IsLinkLocal() && dialled->scope == 0 && source->scope == 0) {
    return ErrnoError(EINVAL, "TCP needs the scope of a link-local destination");
  }
  if (streams_.Joins(from, local, remote)) {
    return ErrnoError(EADDRNOTAVAIL, "another TCP connection has the same addresses and ports");
  }
  const IpAddress destination = TcpDestination(*source, *dialled);
  if (source->IsLinkLocal() && destination.IsLoopback()) {
    return ErrnoError(ENETUNREACH, "a link-local source cannot leave its link");
  }
  const std::optional<IpArrival> arrival =
      destination.IsLoopback() ? IpArrival{&from} : topology_.Follow(from, *source, destination);
  if (!arrival && external_ && from.Works()) return external_->Dial(local, remote);
  if (!arrival) return streams_.Open({&from, local}, {nullptr, remote}, {});
  const FabricPort* to = arrival->fabric_port;

  // Each host numbers its own links.
  const Endpoint called{destination.WithScope(arrival->link), remote.port};
  const Endpoint caller{source->WithScope(arrival->link), local.port};
  cma::Manager& callee = nodes_[to->host]->manager();
  if (!to->present || !callee.Listens(to->name, called)) {
    const bool unheard = to->host != from.host && (from.silent || to->silent);
    if (unheard) return streams_.Open({&from, local}, {nullptr, remote}, {});
    streams_.Refuse(local, remote);
    return ErrnoError(ECONNREFUSED, "nobody listens on " + remote.ToString());
  }
  return streams_.Open({&from, local}, {to, remote},
                       [&callee, to, called, caller](std::unique_ptr<Stream> stream) {
                         callee.Answer(to->name, called, caller, std::move(stream));
                       });
}

}  // namespace portcap::fabric
