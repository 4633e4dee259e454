#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <tuple>

#include "portcap/fabric/verbs/engine.h"

namespace portcap::fabric::verbs {

// Where one QP's packets leave: by a ring where the hub has granted one, and otherwise by the
// uplink. A packet may always take the uplink instead, since its receiver drains its rings first.
class Egress : NonCopyable {
 public:
  Egress(Engine& engine, QpName qp) : engine_(engine), qp_(qp) {}

  // A QP for datagrams gives only its port, pkey and MTU.
  void Aim(const Destination& destination);
  void ForgetRoutes();
  const Destination& destination() const { return peer_.destination; }

  void FindRoute() { RingTo(peer_); }  // Unless it is known.

  // As QpContext's.
  bool HasRoom(const SendWqe* datagram);
  bool HasRoomForAcknowledgement() const { return unreturned_ < Credit::kWindow; }
  PacketBuffer Allocate(std::size_t size, const SendWqe* datagram);
  void Transmit(PacketBuffer content, const PacketDetails& details);

  // Whether its last packet is known to be waiting for its receiver.
  bool IsBackedUp();

  void OnCredit(Credit credit);

 private:
  struct Target {
    Destination destination;
    std::optional<link::Route> route;
    Duration found_at{};
    std::optional<std::uint32_t> last_place;  // Of the last packet, in the route's ring.
    bool stalled = false;                     // Datagrams no longer wait for it.
  };

  Target& TargetOf(const SendWqe& datagram);
  const link::Route* RingTo(Target& target);  // Null if it is the uplink.

  Engine& engine_;
  const QpName qp_;
  Target peer_;
  std::map<std::tuple<std::uint32_t, std::uint16_t, Gid>, Target> targets_;  // By QP, LID and GID.

  std::optional<Timer> stall_timer_;  // While a datagram waits.
  bool stall_timer_expired_ = false;

  // Of the packet that has been allocated.
  Target* target_ = nullptr;
  link::Rings* reserved_in_ = nullptr;

  std::size_t unreturned_ = 0;  // Credit that the fabric has yet to give back.
};

}  // namespace portcap::fabric::verbs
