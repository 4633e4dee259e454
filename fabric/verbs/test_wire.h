#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/topology.h"
#include "portcap/fabric/verbs/driver.h"
#include "portcap/fabric/verbs/frame.h"

namespace portcap::fabric::verbs {

enum class Fate { kArrives, kLost, kRepeated, kOvertaken };

// The built-in fabric's two hosts, with a driver each, on a wire that does as the test says.
class TestWire {
 public:
  using Judge = std::function<Fate(int from, const Header& header)>;
  static constexpr iwarp::ReadDepths kDepths{4, 4};

  explicit TestWire(PortOptions options = {}) : options_(options) {
    for (const int host : {0, 1}) {
      sides_[host] = std::make_shared<Side>(*this, host);
      drivers_[host] = Must(Driver::Start(sides_[host]));
    }
    thread_ = std::thread([this] { Run(); });
  }
  ~TestWire() {
    Post({});
    thread_.join();
    drivers_.clear();
  }

  Driver& driver(int host) { return *drivers_[host]; }

  // It runs on the wire's thread.
  void SetJudge(Judge judge) {
    Post([this, judge = std::move(judge)] { judge_ = judge; });
  }

  // Returns once no packet is under way.
  void Settle() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return jobs_.empty(); });
  }

  void Inject(int host, const Packet& packet) {
    Post([=, this] { sides_.at(host)->listener->OnPacket(packet); });
    Settle();
  }

  // As the iWARP CM would: `a` is host 0's, and `b` host 1's.
  void ConnectStream(QpName a, QpName b, iwarp::ReadDepths depths = kDepths) {
    Post([=, this] {
      streams_[{0, a}] = b;
      streams_[{1, b}] = a;
      sides_.at(0)->listener->OnQpMoved(a, QpState::kRts, depths);
      sides_.at(1)->listener->OnQpMoved(b, QpState::kRts, kDepths);
    });
    Settle();
  }

  // Tells the driver only: the wire goes on as it was.
  void Change(int host, const std::function<void(std::vector<Port>&)>& change) {
    Host now = *sides_.at(host)->host();
    change(now.table.ports);
    Post([&] { sides_.at(host)->listener->OnHostChanged(*sides_.at(host)->host(), now); });
    Settle();
  }

 private:
  struct Side final : Uplink {
    Side(TestWire& wire, int index)
        : wire(wire), index(index), table(std::make_shared<Host>(wire.HostAt(index))) {}

    void SetListener(Listener* next) override { listener = next; }
    std::shared_ptr<const Host> host() const override { return table; }
    PortOptions OptionsOf(const Port&) const override { return wire.options_; }
    void Send(Packet packet) override {
      wire.Post([this, packet = std::move(packet)] { wire.Carry(index, packet); });
    }
    Result<QpName> CreateQp(int device, bool) override { return QpName{device, ++wire.last_qp_}; }
    Result<void> JoinGroup(QpName qp, int, const Gid&) override {
      wire.Post([=, this] { wire.members_.insert({index, qp}); });
      return {};
    }
    Result<void> LeaveGroup(QpName qp, int, const Gid&) override {
      wire.Post([=, this] { wire.members_.erase({index, qp}); });
      return {};
    }
    void MoveQp(QpName qp, QpState) override { DestroyQp(qp); }
    void DestroyQp(QpName qp) override {
      wire.Post([=, this] { wire.EndStream(index, qp); });
    }

    TestWire& wire;
    int index;
    std::shared_ptr<const Host> table;
    Listener* listener = nullptr;
  };

  const Host& HostAt(int index) const {
    return description_.hosts[static_cast<std::size_t>(index)].host;
  }

  void Post(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
    changed_.notify_all();
  }

  // A job stays queued while it runs. An empty one is the last.
  void Run() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return !jobs_.empty(); });
      const std::function<void()> job = std::move(jobs_.front());
      if (!job) return;
      lock.unlock();
      job();
      lock.lock();
      jobs_.pop_front();
      changed_.notify_all();
    }
  }

  void Carry(int from, const Packet& packet) {
    const Fate fate = judge_ ? judge_(from, Frame::Parse(packet.content)->header) : Fate::kArrives;
    if (fate == Fate::kOvertaken) return Post([=, this] { Deliver(from, packet); });
    if (fate == Fate::kRepeated) Post([=, this] { Deliver(from, packet); });
    if (fate != Fate::kLost) Deliver(from, packet);
  }

  void Deliver(int from, Packet packet) {
    const auto& ports = HostAt(from).table.ports;
    const Port& port = *std::ranges::find_if(ports, [&](const Port& candidate) {
      return candidate.device.index == packet.local.device && candidate.number == packet.port;
    });
    const std::uint32_t sender = packet.local.number;
    if (port.Has(Cap::kIwCm)) {
      const auto peer = streams_.find({from, packet.local});
      if (peer != streams_.end()) Hand(1 - from, peer->second, sender, packet);
    } else if (packet.remote_qp == kMulticastQp) {
      packet.path = packet.path.Reversed();
      for (const auto& [host, member] : members_) Hand(host, member, sender, packet);
    } else if (std::cmp_less_equal(packet.frame_size, *port.mtu)) {
      const FabricPort& fabric_port = topology_.FabricPortOf(static_cast<std::size_t>(from), port);
      const std::optional<Arrival> arrival = topology_.Follow(fabric_port, packet.path);
      if (!arrival) return;
      packet.path = arrival->path;
      Hand(static_cast<int>(arrival->fabric_port->host), {packet.local.device, packet.remote_qp},
           sender, packet);
    }
  }

  void Hand(int host, QpName to, std::uint32_t sender, Packet packet) {
    packet.local = to;
    packet.remote_qp = sender;
    sides_.at(host)->listener->OnPacket(std::move(packet));
  }

  void EndStream(int host, QpName qp) {
    const auto stream = streams_.extract({host, qp});
    if (!stream) return;
    streams_.erase({1 - host, stream.mapped()});
    sides_.at(1 - host)->listener->OnQpMoved(stream.mapped(), QpState::kError, {});
  }

  const PortOptions options_;
  const Description description_ = BuiltinFabric();
  const Topology topology_{description_};
  std::atomic<std::uint32_t> last_qp_ = 1;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;

  // The thread's own.
  Judge judge_;
  std::map<std::pair<int, QpName>, QpName> streams_;
  std::set<std::pair<int, QpName>> members_;  // There is one group.

  std::map<int, std::shared_ptr<Side>> sides_;
  std::map<int, std::shared_ptr<Driver>> drivers_;
  std::thread thread_;
};

}  // namespace portcap::fabric::verbs
