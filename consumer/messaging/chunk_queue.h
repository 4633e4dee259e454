#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/data/fifo.h"
#include "portcap/consumer/messaging/batch.h"
#include "portcap/consumer/messaging/context.h"
#include "portcap/consumer/messaging/copy_client.h"
#include "portcap/consumer/messaging/pace.h"

namespace portcap::messaging {

// The reads and writes that have been given to one rail, and the keys that they need on it.
class ChunkQueue {
 public:
  // Of the connection's queue depth.
  static constexpr std::size_t kMaxRequests = 32;

  // What was on a rail that failed.
  struct Remains {
    std::vector<Chunk> writes_in_flight;  // They may yet land.
    std::vector<Chunk> others;
    std::uint64_t bytes_in_flight = 0;
  };

  struct Moved {
    std::uint64_t written = 0;
    std::uint64_t read = 0;
  };

  ChunkQueue(Context& context, bool iwarp) : context_(context), iwarp_(iwarp) {}

  const Pace& pace() const { return pace_; }
  std::uint64_t backlog() const { return backlog_; }  // Bytes that wait or are in flight.
  std::size_t size() const { return waiting_.size() + in_flight_.size() + copies_.chunks().size(); }
  bool has_waiting() const {
    return !waiting_.empty() || (!copies_.chunks().empty() && !copies_.started());
  }
  bool has_in_flight() const { return !in_flight_.empty(); }

  // A key that is not known yet is asked for at once, by adding to `controls`.
  void Add(Chunk chunk, Fifo<Control>& controls);

  Result<void> OnGrant(const KeyGrant& grant);
  void OnRevoked(std::uint64_t region);

  // Posts what it can. It fails only if the rail is at fault.
  Result<void> Post(Connection& connection, Fifo<Control>& controls);

  // The completion that had this number in its tag.
  Moved OnPlaced(std::uint64_t number);

  CopyClient& copies() { return copies_; }
  Result<std::uint64_t> OnCopyDone(Refusal refusal);  // Gives its length.

  Remains remains() const;

 private:
  // Chunks that were posted with one doorbell, and have one completion.
  struct Doorbell {
    std::uint64_t number = 0;
    std::size_t chunks = 0;
    std::size_t requests = 0;
  };

  const KeyGrant* KeyFor(const Chunk& chunk, Fifo<Control>& controls);
  void FailFirst(const Error& error);
  bool is_busy() const { return !in_flight_.empty() || copies_.started(); }
  Result<bool> PostFirst(Connection& connection, Fifo<Control>& controls);

  void OnMoved(std::uint64_t bytes);

  Context& context_;
  const bool iwarp_;
  std::unordered_map<std::uint64_t, std::optional<KeyGrant>> keys_;  // Empty while it is asked for.
  std::list<Chunk> waiting_;
  std::list<Chunk> in_flight_;
  CopyClient copies_;
  Fifo<Doorbell> doorbells_;
  std::uint64_t next_number_ = 0;
  std::size_t requests_ = 0;
  std::uint64_t backlog_ = 0;
  TimePoint busy_since_;  // Or since the last completion.
  Pace pace_;
};

bool HasEnded(Connection& connection);

// Whether a call failed because the connection or its device has gone, and not for its memory.
bool IsRailFault(Connection& connection, const Error& error);

}  // namespace portcap::messaging
