#pragma once

#include <rdma/rdma_user_cm.h>

#include <cstdint>
#include <map>
#include <set>

#include "portcap/base/bytes.h"

namespace portcap::fabric::hub {

// Follows a process's ucma commands closely enough to stand in for a hub that has gone. A channel
// is known by its handle. Not thread-safe.
class IdLedger {
 public:
  // A command that succeeded.
  void Note(std::uint32_t channel, ByteView request, ByteView reply);
  bool Close(std::uint32_t channel);  // Whether it had any id.

  // Queues DEVICE_REMOVAL for each id that could be waiting for an event.
  void RemoveDevices();

  // For the time after that. Execute is as Channel's.
  bool HasEvent(std::uint32_t channel) const { return removals_.contains(channel); }
  int Execute(std::uint32_t channel, ByteView request, std::span<std::byte> reply);

 private:
  struct Id {
    std::uint32_t channel = 0;
    std::uint64_t uid = 0;
    std::uint32_t events_read = 0;
    bool bound_to_device = false;
    bool active = false;  // It listens, or has or is resolving a peer.
    std::set<std::uint32_t> groups;
  };

  struct Group {
    std::uint32_t member = 0;
    std::uint32_t events_read = 0;
  };

  void NoteEvent(std::uint32_t channel, const rdma_ucm_event_resp& event);
  void NoteJoin(std::uint32_t member, std::uint32_t group);

  // Each returns the count of events read.
  std::uint32_t Destroy(std::uint32_t number);
  std::uint32_t Leave(std::uint32_t group);

  void Withdraw(std::uint32_t channel, std::uint32_t number);
  int GetEvent(std::uint32_t channel, std::span<std::byte> reply);

  std::map<std::uint32_t, Id> ids_;
  std::map<std::uint32_t, Group> groups_;
  std::set<std::uint32_t> listeners_;
  std::map<std::uint32_t, std::set<std::uint32_t>> removals_;  // By channel. No set is empty.
};

}  // namespace portcap::fabric::hub
