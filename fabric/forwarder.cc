#include "portcap/fabric/forwarder.h"

#include <utility>

namespace portcap::fabric {

std::uint32_t MtuOf(const FabricPort& fabric_port) {
  constexpr int kMaxMtu = 4096;  // Also that of a port which does not say.
  return static_cast<std::uint32_t>(fabric_port.port->mtu.value_or(kMaxMtu));
}

bool FitsPort(const ib::Burst& burst, const FabricPort& fabric_port) {
  return burst.largest_payload() <= MtuOf(fabric_port);
}

bool Forwarder::IsTransparent(const FabricPort& from, const FabricPort& to) const {
  return tap_ == nullptr && to.host != kOutside && from.Works() && to.Works() &&
         !wires_.IsFaulty(from, to, SIZE_MAX) && !wires_.LimitsBandwidth(from, to);
}

const FabricPort& Forwarder::OutsideOf(const FabricPort& port) {
  const FabricPort outside{.host = kOutside, .wire = port.wire, .port = port.port, .carrier = true};
  return outsides_.try_emplace(&port, outside).first->second;
}

void Forwarder::Send(const Sender& sender, const ib::Burst& burst, const Packet& packet,
                     const std::function<bool(const FabricPort&)>& is_member) {
  const FabricPort& from = *sender.origin.end.fabric_port;
  if (!from.Works()) return;
  Show(packet.path, burst, packet.content);
  if (burst.headers.destination_qp == ib::kMulticastQp) {
    // In the description's order, and not that of addresses, so that a seed gives the same run.
    for (const FabricPort* to : topology_.fabric_ports()) {
      if (!is_member || !is_member(*to)) continue;
      const std::optional<Arrival> arrival = topology_.FollowToMember(from, packet.path, *to);
      if (arrival) Carry(sender, *arrival, burst, packet);
    }
  } else if (const std::optional<Arrival> arrival = topology_.Follow(from, packet.path)) {
    Carry(sender, *arrival, burst, packet);
  } else if (external_ != nullptr) {
    Carry(sender, {&OutsideOf(from), packet.path}, burst, packet);
  }
}

void Forwarder::Receive(const FabricPort& to, const ib::Burst& burst, const Packet& packet) {
  constexpr JobId kOutsideJob = INT32_MIN;
  Show(packet.path.Reversed(), burst, packet.content);
  Carry({{{&OutsideOf(to), kOutsideJob}}, held_up_outside_}, {&to, packet.path}, burst, packet);
}

void Forwarder::Show(const ib::PathRecord& path, const ib::Burst& burst, ByteView content) {
  if (tap_ == nullptr) return;
  if (burst.count() == 1) return tap_->OnPacket(timer_queue_.now(), path, content);
  for (std::uint32_t i = 0; i < burst.count(); ++i) {
    tap_->OnPacket(timer_queue_.now(), path, burst.PacketAt(i).Encode());
  }
}

void Forwarder::Carry(const Sender& sender, const Arrival& arrival, const ib::Burst& burst,
                      Packet packet) {
  const FabricPort& from = *sender.origin.end.fabric_port;
  const FabricPort& to = *arrival.fabric_port;
  const bool fits = FitsPort(burst, from) && FitsPort(burst, to);
  if (burst.count() > 1 && (!fits || wires_.IsFaulty(from, to, burst.largest_payload()))) {
    for (std::uint32_t i = 0; i < burst.count(); ++i) {
      const ib::Burst single = burst.PacketAt(i);
      Carry(sender, arrival, single, {.content = PacketBuffer(single.Encode())});
    }
    return;
  }
  if (!fits) return;

  packet.port = to.port->number;
  packet.path = arrival.path;
  const Duration now = timer_queue_.now();
  const Duration sent = wires_.Serialize(from, to, now, packet.content.size());
  for (const Duration at : wires_.Carry(from, to, sent, burst.largest_payload())) {
    const std::size_t weight = at > now ? sizeof packet + packet.content.size() : 0;
    if (weight > 0 && *sender.held_up > kMaxHeldUp) return;
    *sender.held_up += weight;
    timer_queue_.Post(at - now, [this, sender, &to, weight, packet]() mutable {
      *sender.held_up -= weight;
      if (to.host == kOutside) return external_->Send(std::move(packet), sender.charge);
      if (to.Works()) receiver_(sender.origin, to, std::move(packet));
    });
  }
}

}  // namespace portcap::fabric
