#include "portcap/fabric/core.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/cma/refusal.h"
#include "portcap/fabric/subnet_admin.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

using cma::ib::Datagram;
using cma::ib::PathRecord;
using cma::iwarp::Stream;

constexpr std::size_t kMostDelayedMads = 1 << 18;  // On all wires. More are lost.

class NoTap final : public Tap {
  void OnDatagram(Duration, const Datagram&) override {}
  void OnSegment(Duration, const Segment&) override {}
};

// TCP takes a wildcard to mean this host.
IpAddress TcpDestination(const IpAddress& source, const IpAddress& dialled) {
  if (!dialled.IsAny()) return dialled;
  return dialled.family == Family::kInet ? source : *IpAddress::Parse("::1");
}

}  // namespace

// One host, and the network as its connection manager sees it.
class Core::Node final : public cma::Network {
 public:
  Node(Core& core, std::size_t place, const HostDescription& described)
      : core_(core),
        place_(place),
        state_(described.host),
        manager_(core.timeline_, *this, state_.Show(), described.settings, core.seeds_.Next()),
        server_(manager_) {
    ShowHost();
  }

  cma::Manager& manager() { return manager_; }
  ucma::Server& server() { return server_; }
  HostFeed& feed() { return feed_; }

  // As on Linux, the ids of a device that is being removed can still send their last message.
  void Apply(const Change& change) {
    state_.Apply(change);
    for (const Port& port : state_.ports()) {
      if (!state_.IsPresent(port)) core_.streams_.Reset(StationOf(port));
    }
    manager_.SetHost(state_.Show());
    for (const Port& port : state_.ports()) {
      core_.topology_.SetState(place_, port, state_.IsPresent(port));
    }
    core_.topology_.SetSilent(place_, state_.silent());
    ShowHost();
  }

  void AddTo(Census& census) const {
    const cma::Manager::Census own = manager_.TakeCensus();
    census.ids += own.ids;
    census.port_numbers += own.port_numbers;
    census.handshakes += own.handshakes;
  }

  std::optional<HardwareAddress> FindNeighbour(const Link& link,
                                               const IpAddress& next_hop) override {
    return core_.topology_.FindNeighbour(place_, link, next_hop);
  }

  Result<PathRecord> FindPath(const Port& port, const PathRecord& wanted) override {
    return AnswerPathQuery(core_.topology_, StationOf(port), wanted);
  }

  Result<cma::Group> FindGroup(const Port& port, const cma::Group& wanted) override {
    return AnswerJoin(StationOf(port), wanted);
  }

  void Send(const Port& port, const Datagram& datagram) override {
    core_.Send(StationOf(port), datagram);
  }

  Result<std::unique_ptr<Stream>> Dial(const Port& port, const Endpoint& local,
                                       const Endpoint& remote) override {
    return core_.Dial(StationOf(port), local, remote);
  }

  std::unique_ptr<cma::iwarp::HeldQp> HoldQp(const Port& port, std::uint32_t number) override {
    return core_.data_plane_.TableOf(place_, port).Hold(number);
  }

 private:
  void ShowHost() {
    core_.data_plane_.SetHost(place_, manager_.host());
    feed_.Publish(manager_.host());
  }

  const Station& StationOf(const Port& port) const {
    return core_.topology_.StationOf(place_, port);
  }

  Core& core_;
  const std::size_t place_;
  HostState state_;
  HostFeed feed_;
  cma::Manager manager_;
  ucma::Server server_;
};

Core::Core(Description description, std::shared_ptr<Tap> tap)
    : description_(std::move(description)),
      tap_(tap ? std::move(tap) : std::make_shared<NoTap>()),
      seeds_(description_.seed),
      topology_(description_),
      wires_(description_.wires, seeds_.Next()),
      streams_(timeline_, wires_, *tap_) {
  for (const HostDescription& host : description_.hosts) {
    nodes_.push_back(std::make_unique<Node>(*this, nodes_.size(), host));
  }
  for (const TimedChange& timed : description_.changes) {
    timeline_.Post(timed.at, [this, &timed] { (void)Apply(timed.change); });  // Known to be valid.
  }
}

Core::~Core() = default;

Result<std::unique_ptr<ucma::Session>> Core::OpenChannel(std::size_t host, ucma::Client client,
                                                         std::function<void(bool)> on_ready) {
  ucma::Server& server = nodes_[host]->server();
  PORTCAP_TRY(server.CheckRoomForSession(client));
  return server.Open(client, std::move(on_ready));
}

const std::shared_ptr<const Host>& Core::HostNow(std::size_t host) const {
  return nodes_[host]->manager().host();
}

HostFeed& Core::FeedOf(std::size_t host) { return nodes_[host]->feed(); }

bool Core::HasListener() const {
  return std::ranges::any_of(nodes_,
                             [](const auto& node) { return node->manager().HasListener(); });
}

Result<Core::PortQps> Core::QpsOf(std::size_t host, std::string_view port_name) {
  const Host& described = description_.hosts[host].host;
  const Port& port = *PORTCAP_TRY(RequirePort(described, port_name));
  if (!topology_.StationOf(host, port).present) {
    return Error{ErrorCode::kDeviceRemoved,
                 fmt::format("{} of host {} has been removed", port.device.name, *described.name),
                 "restore the device, or use another", ENODEV};
  }
  return PortQps{&data_plane_.TableOf(host, port), port.Has(Cap::kIwCm)};
}

Result<void> Core::Apply(const Change& change) {
  PORTCAP_TRY(Validate(description_, change));
  nodes_[*PlaceOfHost(description_, change.host)]->Apply(change);
  return {};
}

void Core::RemoveDevices() {
  for (const auto& node : nodes_) {
    while (!node->manager().host()->table.ports.empty()) {
      const Port& port = node->manager().host()->table.ports.front();
      node->Apply({.kind = Change::Kind::kRemoveDevice, .target = port.device.name});
    }
  }
}

Result<void> Core::SetFaults(std::string_view wire, const Faults& faults) {
  const std::size_t place = PORTCAP_TRY(PlaceOfWire(description_, wire));
  PORTCAP_TRY(Validate(description_, wire, faults));
  wires_.SetFaults(place, faults);
  return {};
}

Census Core::TakeCensus() const {
  Census census{
      .streams = streams_.size(), .qps = data_plane_.qp_count(), .timers = timeline_.pending()};
  for (const auto& node : nodes_) node->AddTo(census);
  return census;
}

void Core::Send(const Station& from, const Datagram& datagram) {
  if (!from.Works()) return;
  const Duration now = timeline_.now();
  tap_->OnDatagram(now, datagram);
  const std::optional<Arrival> arrival = topology_.Follow(from, datagram.path);
  if (!arrival) return;
  const Station& to = *arrival->station;
  for (const Duration at : wires_.Carry(from, to, now, sizeof(cma::ib::Mad))) {
    const bool delayed = at > now;
    if (delayed && delayed_mads_ == kMostDelayedMads) continue;
    if (delayed) ++delayed_mads_;
    timeline_.Post(at - now, [this, &to, delayed, arrived = Datagram{arrival->path, datagram.mad}] {
      if (delayed) --delayed_mads_;
      if (to.Works()) nodes_[to.host]->manager().Receive(to.name, arrived);
    });
  }
}

Result<std::unique_ptr<Stream>> Core::Dial(const Station& from, const Endpoint& local,
                                           const Endpoint& remote) {
  const auto* source = std::get_if<IpAddress>(&local.address);
  const auto* dialled = std::get_if<IpAddress>(&remote.address);
  if (source == nullptr || dialled == nullptr) {
    return cma::Refusal(EAFNOSUPPORT, "iWARP connects only between IP addresses");
  }
  if (dialled->IsLinkLocal() && dialled->scope == 0 && source->scope == 0) {
    return cma::Refusal(EINVAL, "TCP needs the scope of a link-local destination");
  }
  if (streams_.Joins(from, local, remote)) {
    return cma::Refusal(EADDRNOTAVAIL, "another TCP connection has the same addresses and ports");
  }
  const IpAddress destination = TcpDestination(*source, *dialled);
  const std::optional<IpArrival> arrival =
      destination.IsLoopback() ? IpArrival{&from} : topology_.Follow(from, *source, destination);
  if (!arrival) return streams_.Open({&from, local}, {nullptr, remote}, {});
  const Station* to = arrival->station;

  // Each host numbers its own links.
  const Endpoint called{destination.WithScope(arrival->link), remote.port};
  const Endpoint caller{source->WithScope(arrival->link), local.port};
  cma::Manager& callee = nodes_[to->host]->manager();
  if (!to->present || !callee.Listens(to->name, called)) {
    const bool unheard = to->host != from.host && (from.silent || to->silent);
    if (unheard) return streams_.Open({&from, local}, {nullptr, remote}, {});
    streams_.Refuse(local, remote);
    return cma::Refusal(ECONNREFUSED, "nobody listens on " + remote.ToString());
  }
  return streams_.Open({&from, local}, {to, remote},
                       [&callee, to, called, caller](std::unique_ptr<Stream> stream) {
                         callee.Answer(to->name, called, caller, std::move(stream));
                       });
}

}  // namespace portcap::fabric
