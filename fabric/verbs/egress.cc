#include "portcap/fabric/verbs/egress.h"

#include <algorithm>

namespace portcap::fabric::verbs {
namespace {

using Way = link::Route::Way;

constexpr Duration kAskAgainAfter = std::chrono::milliseconds(1);
constexpr Duration kDatagramTimeout = std::chrono::milliseconds(20);
constexpr std::size_t kMaxTargets = 1 << 14;

}  // namespace

void Egress::Aim(const Destination& destination) {
  if (destination != peer_.destination) peer_ = {destination};
}

void Egress::ForgetRoutes() {
  peer_.route.reset();
  targets_.clear();
  stall_timer_.reset();
  stall_timer_expired_ = false;
}

Egress::Target& Egress::TargetOf(const SendWqe& datagram) {
  Destination wanted{peer_.destination.port, datagram.path, datagram.remote_qp,
                     peer_.destination.mtu};
  wanted.path.pkey = peer_.destination.path.pkey;
  if (targets_.size() >= kMaxTargets) targets_.clear();
  Target& target = targets_[{wanted.qp, wanted.path.remote_lid, wanted.path.remote_gid}];
  if (target.destination != wanted) target = {std::move(wanted)};
  return target;
}

const link::Route* Egress::RingTo(Target& target) {
  const link::Rings* rings = engine_.rings();
  if (rings == nullptr) return nullptr;
  std::optional<link::Route>& route = target.route;
  if (!route || route->epoch != rings->epoch() ||
      (route->way == Way::kHubForNow && engine_.Now() - target.found_at > kAskAgainAfter)) {
    route = engine_.uplink().FindRoute(qp_, target.destination);
    route->epoch = rings->EpochOf(*route);
    target.found_at = engine_.Now();
    target.last_place.reset();
  }
  return route->way == Way::kRing ? &*route : nullptr;
}

// A datagram waits only briefly, or a stopped receiver would hold up all the others. The hub then
// keeps that receiver's datagrams for it.
bool Egress::HasRoom(const SendWqe* datagram) {
  if (unreturned_ >= Credit::kWindow) return false;
  Target& target = datagram != nullptr ? TargetOf(*datagram) : peer_;
  const link::Route* ring = RingTo(target);
  link::Rings* rings = engine_.rings();
  const bool has_room = ring == nullptr || rings == nullptr || rings->HasRoom(*ring, qp_);
  if (datagram == nullptr) return has_room;

  if (ring != nullptr) target.stalled = !has_room && (target.stalled || stall_timer_expired_);
  if (has_room || target.stalled) {
    stall_timer_.reset();
    stall_timer_expired_ = false;
    return true;
  }
  if (!stall_timer_) {
    stall_timer_ = engine_.After(kDatagramTimeout, [this] {
      stall_timer_expired_ = true;
      engine_.qps().OnRoom(qp_);
    });
  }
  return false;
}

PacketBuffer Egress::Allocate(std::size_t size, const SendWqe* datagram) {
  target_ = datagram != nullptr ? &TargetOf(*datagram) : &peer_;
  const link::Route* ring = RingTo(*target_);
  reserved_in_ = ring != nullptr ? engine_.rings() : nullptr;
  if (reserved_in_ != nullptr) {
    const Memory room = reserved_in_->Reserve(*ring, size, /*may_use_reserve=*/datagram == nullptr);
    if (!room.empty()) return PacketBuffer::Unowned(room);
    // Only a new route can keep the ring from overtaking this packet.
    reserved_in_ = nullptr;
    target_->route->way = Way::kHubForNow;
    target_->found_at = engine_.Now();
  }
  return engine_.uplink().Allocate(size);
}

void Egress::Transmit(PacketBuffer content, const PacketDetails& details) {
  if (reserved_in_ != nullptr) {
    target_->last_place = reserved_in_->Commit(*target_->route, details);
    return;
  }
  unreturned_ += Credit::For(content.size());
  const Destination& to = target_->destination;
  engine_.uplink().Send({qp_, to.port, to.path, details.segment_size, std::move(content)});
}

bool Egress::IsBackedUp() {
  const link::Route* ring = RingTo(peer_);
  link::Rings* rings = engine_.rings();
  return ring != nullptr && rings != nullptr && peer_.last_place &&
         rings->IsWaiting(*ring, *peer_.last_place);
}

void Egress::OnCredit(Credit credit) {
  unreturned_ -= std::min<std::size_t>(credit.amount, unreturned_);
}

}  // namespace portcap::fabric::verbs
