#pragma once

#include <memory>

#include "portcap/consumer/events/host_watch.h"
#include "portcap/consumer/messenger.h"
#include "portcap/consumer/poll_group.h"

namespace portcap::messaging {

// What the sessions of a messenger share.
struct Context {
  const Clock& clock() const { return *environment.clock; }

  // Large messages are then copied for a while, which leaves locked memory for rails and regions.
  void OnShortOfLockedMemory() { copies_until = clock().Now() + std::chrono::seconds(10); }
  bool copies_messages() const { return clock().Now() < copies_until; }

  MessengerOptions options;
  Environment environment;
  PollGroup group;
  HostWatch watch;
  std::shared_ptr<const Bytes> addresses;  // Those that it listens on, encoded. May be null.
  TimePoint copies_until{};
};

// A member's tag in the poll group is its session's id, and a number within that session. Number 0
// is the session itself.
class Tags {
 public:
  static std::uint64_t SessionOf(std::uint64_t tag) { return tag >> kNumberBits; }

  explicit Tags(std::uint64_t session) : own_(session << kNumberBits) {}

  std::uint64_t own() const { return own_; }
  std::uint64_t Next() {
    last_ = last_ % ((1U << kNumberBits) - 1) + 1;
    return own_ | last_;
  }

 private:
  static constexpr int kNumberBits = 24;

  std::uint64_t own_;
  std::uint32_t last_ = 0;
};

}  // namespace portcap::messaging
