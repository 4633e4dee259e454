#include "portcap/fabric/verbs/test_wire.h"

#include <stdexcept>
#include <utility>

#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"

namespace portcap::fabric::verbs {
namespace {

const Description& Builtin() {
  static const Description description = BuiltinFabric();
  return description;
}

const Topology& BuiltinTopology() {
  static const Topology topology(Builtin());
  return topology;
}

const std::shared_ptr<const Host>& BuiltinHost(std::size_t place) {
  static const std::array hosts{std::make_shared<const Host>(Builtin().hosts[0].host),
                                std::make_shared<const Host>(Builtin().hosts[1].host)};
  return hosts.at(place);
}

const FabricPort& IwarpPortOf(std::size_t host) {
  return BuiltinTopology().FabricPortOf(host, *FindPort(BuiltinHost(host)->table, "iwarp0/1"));
}

}  // namespace

class TestWire::Side final : public Uplink, private DataPlane::PacketSink {
 public:
  Side(TestWire& wire, std::size_t place)
      : wire_(wire), place_(place), client_(wire.plane_, place, *this) {}

  void SetListener(Listener* next) override { listener = next; }
  std::shared_ptr<const Host> host() const override { return BuiltinHost(place_); }
  PortOptions OptionsOf(const Port& /*port*/) const override { return wire_.port_options_; }

  void Send(Packet packet) override {
    if (!wire_.judge_) return client_.Send(std::move(packet));
    const ib::Burst burst = ib::Burst::Decode(packet.content, packet.segment_size).value();
    for (std::uint32_t i = 0; i < burst.count(); ++i) {
      const ib::Burst single = burst.PacketAt(i);
      if (wire_.judge_(static_cast<int>(place_), single.headers) == Fate::kLost) continue;
      client_.Send({packet.local, packet.port, packet.path, 0, PacketBuffer(single.Encode())});
    }
    // The fabric's own credit is for the single packets, and misses those that were lost.
    OnQpEvent(packet.local, Credit{static_cast<std::uint32_t>(Credit::For(packet.content.size()))});
  }

  void Report(QpName qp, const QpReport& report) override { client_.Report(qp, report); }
  Result<QpName> CreateQp(int device, bool iwarp) override {
    return client_.CreateQp(device, iwarp);
  }
  Result<void> JoinGroup(QpName qp, int port, const Gid& group) override {
    return client_.JoinGroup(qp, port, group);
  }
  Result<void> LeaveGroup(QpName qp, int port, const Gid& group) override {
    return client_.LeaveGroup(qp, port, group);
  }
  void MoveQp(QpName qp, QpState state) override { client_.MoveQp(qp, state); }
  void DestroyQp(QpName qp) override { client_.DestroyQp(qp); }

  Listener* listener = nullptr;
  bool deaf = false;

 private:
  void OnPacket(Packet packet) override {
    if (deaf) return;
    wire_.timer_queue.Post({}, [this, packet = std::move(packet)] { listener->OnPacket(packet); });
  }
  void OnQpEvent(QpName qp, const QpEvent& event) override {
    wire_.timer_queue.Post({}, [this, qp, event] { listener->OnQpEvent(qp, event); });
  }
  void OnHostChanged(const std::shared_ptr<const Host>& /*now*/) override {}
  std::size_t backlog() const override { return 0; }

  TestWire& wire_;
  const std::size_t place_;
  DataPlane::QpClient client_;
};

TestWire::TestWire(const WireOptions& options)
    : port_options_(options.port),
      topology_(BuiltinTopology()),
      wires_(std::vector(Builtin().wires.size(), Wire{.faults = options.faults}), options.seed),
      streams_(timer_queue, wires_, options.tap),
      traffic_(Builtin().wires),
      plane_(timer_queue, topology_, wires_, traffic_, options.tap, [](auto&...) {}) {
  for (const std::size_t host : {0U, 1U}) {
    plane_.SetHost(host, BuiltinHost(host));
    sides_.at(host) = std::make_shared<Side>(*this, host);
    drivers_.at(host) =
        Driver::StartStepped(sides_.at(host), timer_queue, (2 * options.seed) + host);
  }
}

TestWire::~TestWire() = default;

Driver& TestWire::driver(int host) { return *drivers_.at(static_cast<std::size_t>(host)); }

bool TestWire::Step() {
  const std::optional<Duration> wait = timer_queue.UntilNext();
  if (wait) timer_queue.Advance(*wait);
  return wait.has_value();
}

void TestWire::Inject(int host, const Packet& packet) {
  sides_.at(static_cast<std::size_t>(host))->listener->OnPacket(packet);
  Settle();
}

void TestWire::ConnectStream(QpName a, QpName b, iwarp::ReadDepths depths,
                             const iwarp::Settings& settings) {
  const auto established = std::make_shared<int>();
  const auto add = [&](std::size_t host) -> iwarp::Connection& {
    QpTable& table = plane_.TableOf(host, *IwarpPortOf(host).port);
    iwarp::Connection& connection = connections_.emplace_back(
        timer_queue, std::bind_front(&QpTable::Hold, &table), settings, nullptr);
    connection.SetHandler([=, &connection](const iwarp::Event& event) {
      if (event.type == iwarp::Event::Type::kRequest)
        Must(connection.Accept({b.number, event.depths}));
      if (event.type == iwarp::Event::Type::kEstablished) ++*established;
    });
    return connection;
  };
  iwarp::Connection& acceptor = add(1);
  Must(add(0).Connect({a.number, depths}, [&] {
    auto stream = streams_.Open({&IwarpPortOf(0), {*IpAddress::Parse("203.0.113.1"), 50000}},
                                {&IwarpPortOf(1), {*IpAddress::Parse("203.0.113.2"), 7471}},
                                [&acceptor](auto end) { acceptor.AwaitRequest(std::move(end)); });
    dialled_ = stream.get();
    return stream;
  }));
  while (*established < 2) {
    if (!Step()) throw std::runtime_error("the handshake failed");
  }
}

void TestWire::WriteToStream(ByteView bytes) {
  dialled_->Write(bytes);
  Settle();
}

void TestWire::Deafen(int host) { sides_.at(static_cast<std::size_t>(host))->deaf = true; }

void TestWire::Change(int host, const std::function<void(std::vector<Port>&)>& change) {
  const Side& side = *sides_.at(static_cast<std::size_t>(host));
  Host now = *side.host();
  change(now.table.ports);
  side.listener->OnHostChanged(*side.host(), now);
}

std::uint64_t TestWire::refused() const {
  std::uint64_t count = 0;
  for (const WireTraffic& wire : traffic_.Totals()) count += wire.refused;
  return count;
}

}  // namespace portcap::fabric::verbs
