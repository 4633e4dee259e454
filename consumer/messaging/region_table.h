#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "portcap/consumer/messaging/held_slice.h"
#include "portcap/consumer/messaging/protocol.h"
#include "portcap/consumer/session.h"

namespace portcap::messaging {

// What one side of a session has exposed. It also carries out the peer's atomics: iWARP has none,
// and those of two devices are not atomic with respect to each other.
class RegionTable {
 public:
  struct Entry {
    bool may_read() const { return access != Access::kWrite; }
    bool may_write() const { return access != Access::kRead; }
    bool is_message() const { return retention != nullptr; }

    HeldSlice memory;
    Access access;
    BufferState::Retention retention;  // Only a large message outlasts its Buffer.
  };

  RegionTable();

  Result<Region> Add(Slice memory, Access access, bool is_message = false);
  void Remove(std::uint64_t id) { entries_.erase(id); }
  void Clear() { entries_.clear(); }

  // Null if there is none, or its buffer has gone.
  const Entry* Find(std::uint64_t id) const;

  // Those whose buffers have gone. It gives nothing until the table has doubled since it last
  // looked.
  std::vector<std::uint64_t> FindDead();

  // A request that comes again gets its first answer, and one that is older gets none.
  Result<std::optional<AtomicAnswer>> Answer(const AtomicRequest& request);

 private:
  AtomicAnswer CarryOut(const AtomicRequest& request) const;

  std::unordered_map<std::uint64_t, Entry> entries_;
  std::uint64_t next_id_;
  std::size_t look_at_ = 0;
  AtomicAnswer last_answer_;
};

}  // namespace portcap::messaging
