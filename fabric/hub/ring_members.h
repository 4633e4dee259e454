#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <variant>
#include <vector>

#include "portcap/fabric/data_plane.h"
#include "portcap/fabric/link/shared_memory.h"

namespace portcap::fabric::hub {

// The hub's record of the processes that have rings: their places in the shared memory, who may be
// sending to whom, and what their counters stand for. Use it only in a turn of the fabric.
class RingMembers {
 public:
  // A process. It must not call back.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual std::uint32_t messages_sent() const = 0;
    virtual void OnMemberGone(link::MemberId member) = 0;  // Release is to follow.
  };

  struct Place {
    link::MemberId id = 0;
    std::uint32_t lease = 0;
  };

  // Empty if there is no shared memory, or no free place in it.
  std::optional<Place> Add(Owner& owner);
  void Open(link::MemberId member, const DataPlane::PacketSink& sink);  // To senders.
  int fd() const { return memory_->fd(); }

  // Its place is reused once all that have talked to it have released it.
  void Remove(link::MemberId member, TrafficCounter& traffic);
  void Release(link::MemberId member, link::MemberId gone);

  using Found = std::variant<DataPlane::DirectRoute, link::Route::Way>;
  void Answer(link::MemberId sender, const Found& found);
  void RevokeRoutes(link::MemberId sender) { ++memory_->control(sender).epoch; }

  // Adds what has crossed the rings since the last time.
  void CountTraffic(TrafficCounter& traffic);

 private:
  struct Flow {
    TrafficCounter::End from;
    TrafficCounter::End to;
    std::uint64_t packets = 0;  // So far.
    std::uint64_t bytes = 0;
  };

  struct Member {
    const DataPlane::PacketSink* sink = nullptr;  // Null unless it is open.
    Owner* owner = nullptr;                       // Null once it has gone.
    std::set<link::MemberId> peers;
    std::vector<Flow> flows;  // By counter.
    std::map<std::tuple<const FabricPort*, const FabricPort*, bool>, std::uint16_t> counters;
  };

  link::Route RingFor(link::MemberId sender, const DataPlane::DirectRoute& direct);
  void CountTraffic(link::MemberId member, TrafficCounter& traffic);
  void FreeIfReleased(link::MemberId gone);

  const std::unique_ptr<link::SharedMemory> memory_ = link::SharedMemory::Create();
  std::map<link::MemberId, Member> members_;
  std::map<const DataPlane::PacketSink*, link::MemberId> by_sink_;
  std::size_t next_ = 0;
};

}  // namespace portcap::fabric::hub
