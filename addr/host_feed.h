#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/latch.h"
#include "portcap/capabilities/diff.h"
#include "portcap/capabilities/events.h"

namespace portcap {

// What a changing HostSource keeps: the latest Host, the latch for the next, and the events since
// the oldest Host that someone still holds. Thread-safe.
class HostFeed {
 public:
  // It bounds what a reader that has stopped can cost. A change without events does not count.
  static constexpr std::size_t kChangesRemembered = 4096;

  // Null before the first is published.
  std::shared_ptr<const Host> host() const;

  // Returns the events that lead to it. A host that is like the last, with no event in `reports`,
  // is dropped and sets no latch.
  std::vector<PortEvent> Publish(std::shared_ptr<const Host> now,
                                 std::span<const PortReport> reports = {});

  Result<std::shared_ptr<const Latch>> NextChange();

  // The events between two results of host(). Empty if they are not remembered.
  std::optional<std::vector<PortEvent>> EventsBetween(
      const std::shared_ptr<const Host>& before, const std::shared_ptr<const Host>& after) const;

 private:
  struct Change {
    std::weak_ptr<const Host> result;
    std::vector<PortEvent> events;
  };

  mutable std::mutex mutex_;
  std::shared_ptr<const Host> host_;  // Guarded by mutex_, like all below.
  std::shared_ptr<Latch> next_;       // Null until someone asks.
  std::deque<Change> changes_;
};

}  // namespace portcap
