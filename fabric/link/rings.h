#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/link/shared_memory.h"

namespace portcap::fabric::link {

// One process's ends of its rings: a pair for each process that it talks to, itself included.
// Nothing here waits for another process, or trusts what that has written. Not thread-safe.
class Rings {
 public:
  // These may send.
  class Receiver {
   public:
    virtual ~Receiver() = default;
    virtual void OnRingPacket(const Packet& packet) = 0;  // Its content lasts only for the call.
    virtual void OnRoom(QpName qp) = 0;
    virtual Timer After(Duration delay, TimerQueue::Work work) = 0;
  };

  // A process takes all that comes, whether or not it can send. The peer has at most this many
  // packets out, so the rest of a ring is room enough for their acknowledgements.
  static constexpr std::uint32_t kMaxInFlight = Ring::kSize / 2 - 4;

  // Once all common slots have been held for so long, receivers get their own.
  static constexpr Duration kSlotTimeout = std::chrono::milliseconds(250);

  Rings(std::shared_ptr<const Membership> membership, Receiver& receiver);
  ~Rings();

  // It changes whenever a route that was found earlier may be wrong.
  std::uint32_t epoch() const { return membership_->control().epoch + departures_; }
  std::uint32_t EpochOf(const Route& found_now) const { return found_now.epoch + departures_; }

  // Whether there is room for a packet of any size. If not, the QP is told when there may be.
  bool HasRoom(const Route& route, QpName qp);

  // Room for the content of the next packet, which Commit then sends. Empty if there is none. The
  // reserve is the part of the ring that is kept for acknowledgements.
  std::span<std::byte> Reserve(const Route& route, std::size_t size, bool may_use_reserve);

  // Returns the packet's place in its ring.
  std::uint32_t Commit(const Route& route, const PacketDetails& details);
  bool IsWaiting(const Route& route, std::uint32_t place);  // For its receiver to take it.

  // Takes what has come, and hands out the room that has come free.
  void Receive();

  // Whether the last sender can run while this thread spins: it was on another core, and there are
  // enough cores for every peer.
  bool LeavesCoresForPeers() const;

  // As Receive, once the process has taken that many messages from the hub.
  void ReceiveAfter(std::uint32_t messages);

  // A process has ended. This takes what it left, and touches its place no more.
  void Forget(MemberId member);

 private:
  struct Peer;

  Peer& PeerAt(MemberId member);
  bool HasSlotFor(const Peer& peer) const;
  bool MayUseOwnSlot(const Peer& peer) const;
  bool HasRoomFor(const Peer& peer) const;
  bool FindRoomFor(Peer& peer);
  void AskForRoom();
  void HandOutRoom();
  void Serve(Peer& peer);
  void Consume(Peer& peer);
  void Deliver(const Peer& peer, Descriptor& copy);
  void Reclaim(Peer& peer, std::uint32_t consumed);

  const std::shared_ptr<const Membership> membership_;
  Segment& own_;
  Receiver& receiver_;
  std::vector<std::unique_ptr<Peer>> peers_;  // By member.
  std::vector<std::uint16_t> free_slots_;     // The last is used first, while it is in the cache.
  std::list<Peer*> blocked_;  // Those for which QPs wait, in the order of their turns.
  std::optional<Timer> slot_timer_;
  bool slots_stuck_ = false;
  std::set<MemberId> fenced_;  // Their next packets wait for the hub's messages.
  long other_members_ = 0;     // Among the peers.
  std::optional<int> sender_cpu_;
  std::uint32_t messages_ = 0;
  std::uint32_t departures_ = 0;
};

}  // namespace portcap::fabric::link
