#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/external_network.h"
#include "portcap/fabric/lossy_wire.h"
#include "portcap/fabric/tap.h"
#include "portcap/fabric/traffic.h"
#include "portcap/fabric/uplink.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric {

// Whether its packets are within the port's MTU.
bool FitsPort(const ib::Burst& burst, const FabricPort& fabric_port);
std::uint32_t MtuOf(const FabricPort& fabric_port);

// Takes packets of the InfiniBand transport from port to port, through the tap, the MTUs and the
// wires' faults. A burst stays whole unless one of those needs its packets. It does no I/O and is
// not thread-safe.
class Forwarder {
 public:
  // Packets are lost while this many bytes of one sender's are held up on the wires.
  static constexpr std::size_t kMaxHeldUp = std::size_t{64} << 20;

  static constexpr std::size_t kOutside = SIZE_MAX;  // As the place of a port's host.

  struct Origin {
    TrafficCounter::End end;
    QpName qp;  // Left empty for the CM, and outside the fabric.
  };

  struct Sender {
    Origin origin;
    std::shared_ptr<std::size_t> held_up;
    Charge charge;
  };

  // Runs from the timer queue. The packet has the arrival's port and path, and no QP yet.
  using Receiver = std::function<void(const Origin&, const FabricPort& to, Packet)>;

  // The tap may be null.
  Forwarder(TimerQueue& timer_queue, const Topology& topology, LossyWires& wires, Tap* tap,
            Receiver receiver)
      : timer_queue_(timer_queue),
        topology_(topology),
        wires_(wires),
        tap_(tap),
        receiver_(std::move(receiver)) {}

  // `burst` is the packet's content. A multicast one goes to those ports that `is_member` picks.
  void Send(const Sender& sender, const ib::Burst& burst, const Packet& packet,
            const std::function<bool(const FabricPort&)>& is_member = {});

  // Whether nothing would befall or watch what goes from one to the other, so that it need not pass
  // through here.
  bool IsTransparent(const FabricPort& from, const FabricPort& to) const;

  // From now on, what no port of the fabric would receive goes there. It must outlive this.
  void SetExternal(ExternalNetwork& external) { external_ = &external; }

  // What stands for all that is outside the fabric, on a port's wire.
  const FabricPort& OutsideOf(const FabricPort& port);

  // A packet from there, with its path as seen from `to`.
  void Receive(const FabricPort& to, const ib::Burst& burst, const Packet& packet);

 private:
  void Show(const ib::PathRecord& path, const ib::Burst& burst, ByteView content);
  void Carry(const Sender& sender, const Arrival& arrival, const ib::Burst& burst, Packet packet);

  TimerQueue& timer_queue_;
  const Topology& topology_;
  LossyWires& wires_;
  Tap* const tap_;
  const Receiver receiver_;
  ExternalNetwork* external_ = nullptr;
  std::map<const FabricPort*, FabricPort> outsides_;
  std::shared_ptr<std::size_t> held_up_outside_ = std::make_shared<std::size_t>();
};

}  // namespace portcap::fabric
