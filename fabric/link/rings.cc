#include "portcap/fabric/link/rings.h"

#include <sched.h>
#include <unistd.h>

#include <utility>

namespace portcap::fabric::link {
namespace {

constexpr std::size_t kMaxInline = sizeof(Descriptor::content);

// It has no other writer.
void Add(std::atomic<std::uint64_t>& count, std::uint64_t more) {
  count.store(count.load(std::memory_order_relaxed) + more, std::memory_order_relaxed);
}

}  // namespace

struct Rings::Peer {
  std::uint32_t in_flight() const { return produced - reclaimed; }
  Descriptor& next() const { return out.descriptors[produced % Ring::kSize]; }

  const MemberId id;
  Ring& out;
  const Ring& in;

  std::uint32_t produced = 0;
  std::uint32_t reclaimed = 0;  // Of those.
  std::uint32_t consumed = 0;
  std::uint32_t common_slots = 0;  // That it holds.
  bool holds_own_slot = false;
  std::uint32_t woken = 0;

  // The QPs that wait for room, each once and in the order of their turns.
  std::list<QpName> queue;
  std::set<QpName> queued;
  bool blocked = false;
};

Rings::Rings(std::shared_ptr<const Membership> membership, Receiver& receiver)
    : membership_(std::move(membership)),
      own_(membership_->memory().segment(membership_->id())),
      receiver_(receiver) {
  for (std::uint16_t slot = Segment::kCommonSlots; slot > 0;) free_slots_.push_back(--slot);
}

Rings::~Rings() = default;

Rings::Peer& Rings::PeerAt(MemberId member) {
  if (member >= peers_.size()) peers_.resize(member + 1U);
  std::unique_ptr<Peer>& peer = peers_[member];
  if (!peer) {
    const Ring& in = membership_->memory().segment(member).receivers[membership_->id()].ring;
    peer = std::make_unique<Peer>(Peer{member, own_.receivers[member].ring, in});
    if (member != membership_->id()) ++other_members_;
  }
  return *peer;
}

// As in a switch with a shared buffer, nobody gets more than is left for the others.
bool Rings::HasSlotFor(const Peer& peer) const { return peer.common_slots < free_slots_.size(); }

bool Rings::MayUseOwnSlot(const Peer& peer) const { return slots_stuck_ && !peer.holds_own_slot; }

bool Rings::HasRoomFor(const Peer& peer) const {
  return peer.in_flight() < kMaxInFlight && (HasSlotFor(peer) || MayUseOwnSlot(peer));
}

// Receivers that have nothing to send make room without a word. Once QPs wait, they come first.
bool Rings::FindRoomFor(Peer& peer) {
  const auto look_at = [this](Peer& each) {
    const std::uint32_t consumed = each.in.consumed;
    if (each.in.produced == each.consumed) Reclaim(each, consumed);
  };
  if (!HasRoomFor(peer) && blocked_.empty()) look_at(peer);
  if (!HasSlotFor(peer) && blocked_.empty()) {
    for (const std::unique_ptr<Peer>& each : peers_) {
      if (each && each->common_slots > 0) look_at(*each);
    }
  }
  return HasRoomFor(peer);
}

bool Rings::HasRoom(const Route& route, QpName qp) {
  Peer& peer = PeerAt(route.receiver);
  if (FindRoomFor(peer)) return true;
  if (peer.queued.insert(qp).second) peer.queue.push_back(qp);
  if (!std::exchange(peer.blocked, true)) blocked_.push_back(&peer);
  AskForRoom();
  return false;
}

void Rings::AskForRoom() {
  if (free_slots_.empty() && !slots_stuck_ && !slot_timer_) {
    slot_timer_ = receiver_.After(kSlotTimeout, [this] {
      slots_stuck_ = true;
      if (membership_->IsHeld()) HandOutRoom();
    });
  }
  Doorbell& doorbell = membership_->doorbell();
  if (doorbell.wants_room != 0) return;
  doorbell.wants_room = 1;
  // A receiver may have looked just before.
  bool any = false;
  for (const std::unique_ptr<Peer>& peer : peers_) {
    if (!peer || peer->in.consumed == peer->reclaimed) continue;
    doorbell.Mark(peer->id);
    any = true;
  }
  if (any && doorbell.attention == Doorbell::Attention::kNone) doorbell.Wake();
}

void Rings::HandOutRoom() {
  if (blocked_.empty()) return;
  for (std::size_t turns = blocked_.size(); turns > 0; --turns) {
    Peer& peer = *blocked_.front();
    while (!peer.queue.empty() && HasRoomFor(peer)) {
      const QpName qp = peer.queue.front();
      peer.queue.pop_front();
      peer.queued.erase(qp);
      receiver_.OnRoom(qp);
    }
    peer.blocked = !peer.queue.empty();
    peer.blocked ? blocked_.splice(blocked_.end(), blocked_, blocked_.begin())
                 : blocked_.pop_front();
    if (free_slots_.empty() && !slots_stuck_) break;
  }
  blocked_.empty() ? void(membership_->doorbell().wants_room = 0) : AskForRoom();
}

std::span<std::byte> Rings::Reserve(const Route& route, std::size_t size, bool may_use_reserve) {
  Peer& peer = PeerAt(route.receiver);
  const bool has_room = may_use_reserve ? peer.in_flight() < Ring::kSize : FindRoomFor(peer);
  if (!has_room || size > sizeof(Segment::Slot)) return {};
  Descriptor& next = peer.next();
  next.size = static_cast<std::uint32_t>(size);
  if (size <= kMaxInline) return std::span(next.content).first(size);
  if (HasSlotFor(peer)) {
    next.slot = free_slots_.back();
    free_slots_.pop_back();
    ++peer.common_slots;
  } else if (MayUseOwnSlot(peer)) {
    next.slot = Segment::kOwnSlot;
    peer.holds_own_slot = true;
  } else {
    return {};
  }
  return std::span(own_.slot(next.slot, peer.id)).first(size);
}

std::uint32_t Rings::Commit(const Route& route, const PacketDetails& details) {
  using enum Doorbell::Attention;
  Peer& peer = PeerAt(route.receiver);
  Descriptor& next = peer.next();
  next.address = route.address;
  next.fence = route.fence;
  next.segment_size = static_cast<std::uint16_t>(details.segment_size);
  Counter& counter = own_.counters.at(route.counter);
  Add(counter.packets, details.packets);
  Add(counter.bytes, next.size);
  peer.out.cpu.store(sched_getcpu(), std::memory_order_relaxed);
  peer.out.produced.store(++peer.produced, std::memory_order_release);

  Doorbell& doorbell = membership_->memory().doorbell(peer.id);
  doorbell.Mark(membership_->id());
  if (doorbell.attention < (details.one_sided ? kPolling : kBetweenPolls))
    doorbell.Wake(peer.woken);
  return peer.produced - 1;
}

bool Rings::IsWaiting(const Route& route, std::uint32_t place) {
  const Peer& peer = PeerAt(route.receiver);
  const std::uint32_t consumed = peer.in.consumed;
  return place - consumed < peer.produced - consumed;
}

void Rings::Receive() {
  if (!membership_->IsHeld()) return;
  membership_->doorbell().TakeMarks([this](MemberId member) { Serve(PeerAt(member)); });
  HandOutRoom();
}

bool Rings::LeavesCoresForPeers() const {
  static const long cores = sysconf(_SC_NPROCESSORS_CONF);
  return sender_cpu_ && *sender_cpu_ != sched_getcpu() && other_members_ < cores;
}

void Rings::ReceiveAfter(std::uint32_t messages) {
  messages_ = messages;
  if (!membership_->IsHeld()) return;
  for (const MemberId member : std::exchange(fenced_, {})) membership_->doorbell().Mark(member);
  Receive();
}

// Room counts as free only once all is taken that the peer sent before it made that room. So no
// more acknowledgements can wait for this process than it may have packets in flight.
void Rings::Serve(Peer& peer) {
  const std::uint32_t consumed = peer.in.consumed.load(std::memory_order_acquire);
  Consume(peer);
  Reclaim(peer, consumed);
}

void Rings::Consume(Peer& peer) {
  const std::uint32_t first = peer.consumed;
  const std::uint32_t end = peer.in.produced.load(std::memory_order_acquire);
  if (end - first > Ring::kSize) return;
  while (peer.consumed != end) {
    Descriptor copy = peer.in.descriptors[peer.consumed % Ring::kSize];
    if (static_cast<std::int32_t>(copy.fence - messages_) > 0) {
      fenced_.insert(peer.id);
      break;
    }
    sender_cpu_ = peer.in.cpu.load(std::memory_order_relaxed);
    Deliver(peer, copy);
    peer.out.consumed = ++peer.consumed;
  }
  Doorbell& doorbell = membership_->memory().doorbell(peer.id);
  if (peer.consumed == first || doorbell.wants_room == 0) return;
  doorbell.Mark(membership_->id());
  if (doorbell.attention == Doorbell::Attention::kNone) doorbell.Wake(peer.woken);
}

void Rings::Deliver(const Peer& peer, Descriptor& copy) {
  std::optional<Packet> packet = copy.address.ToPacket();
  const bool in_slot = copy.size > kMaxInline;
  if (!packet || copy.size > sizeof(Segment::Slot) || (in_slot && copy.slot > Segment::kOwnSlot)) {
    return;
  }
  Segment& senders = membership_->memory().segment(peer.id);
  std::byte* const content =
      in_slot ? senders.slot(copy.slot, membership_->id()).data() : copy.content.data();
  packet->segment_size = copy.segment_size;
  packet->content = PacketBuffer::Unowned({content, copy.size});
  receiver_.OnRingPacket(*packet);
}

void Rings::Reclaim(Peer& peer, std::uint32_t consumed) {
  if (consumed - peer.reclaimed > peer.in_flight()) return;
  for (; peer.reclaimed != consumed; ++peer.reclaimed) {
    const Descriptor& done = peer.out.descriptors[peer.reclaimed % Ring::kSize];
    if (done.size <= kMaxInline) continue;
    if (done.slot == Segment::kOwnSlot) {
      peer.holds_own_slot = false;
    } else {
      free_slots_.push_back(done.slot);
      --peer.common_slots;
      slots_stuck_ = false;
      slot_timer_.reset();
    }
  }
}

void Rings::Forget(MemberId member) {
  if (member >= kMaxMembers || !membership_->IsHeld()) return;
  ++departures_;
  Receive();
  Consume(PeerAt(member));  // It may have died before it could leave a mark.
  const std::unique_ptr<Peer> peer = std::move(peers_[member]);
  Reclaim(*peer, peer->produced);
  own_.receivers[member].Reset();
  blocked_.remove(peer.get());
  --other_members_;
  fenced_.erase(member);
  membership_->doorbell().Unmark(member);
  for (const QpName qp : peer->queue) receiver_.OnRoom(qp);
  HandOutRoom();
}

}  // namespace portcap::fabric::link
