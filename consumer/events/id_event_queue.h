#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "portcap/base/thread/thread_pool.h"
#include "portcap/consumer/environment.h"
#include "portcap/ucma/cm_id.h"

// Ids share channels, which spares a descriptor each and lets one call fetch events for many. Each
// channel has one reader, so none can take an event while another sleeps for it: an id moves to the
// channel of whichever thread waits for it, to one of its own for an event loop, or to its poll
// group's.
namespace portcap {

// A channel, and the events from it that have not been asked for yet.
class EventChannel;
Result<std::shared_ptr<EventChannel>> OpenEventChannel(std::shared_ptr<ChannelSource> source,
                                                       bool shared);

// The channel of a poll group, which is read by whichever thread uses the group.
class GroupChannel {
 public:
  // `on_event` is told the id of each event that any reader fetches. It must not call back.
  static Result<GroupChannel> Open(std::shared_ptr<ChannelSource> source,
                                   std::function<void(std::uint32_t id)> on_event);

  int ready_fd() const;
  Result<void> Fetch() const;

 private:
  friend class IdEventQueue;

  explicit GroupChannel(std::shared_ptr<EventChannel> channel) : channel_(std::move(channel)) {}

  std::shared_ptr<EventChannel> channel_;
};

// An id and its events. It must not outlive its environment. For one thread at a time.
class IdEventQueue {
 public:
  static Result<IdEventQueue> Create(const Environment& environment,
                                     PortSpace space = PortSpace::kTcp);

  static Result<IdEventQueue> Create(const Environment& environment, const GroupChannel& group);

  // Takes an id off the channel that it was made on.
  static Result<IdEventQueue> Adopt(const Environment& environment, CmId id);

  IdEventQueue(IdEventQueue&&) noexcept = default;
  ~IdEventQueue();

  CmId& id() { return id_; }
  const std::shared_ptr<EventChannel>& channel() const { return channel_; }

  // For commands that block. Linux takes them only with the credentials that opened the channel, so
  // each channel has threads of its own.
  ThreadPool& thread_pool();

  // From what has been fetched. These make no system call.
  bool has_event() const;
  std::optional<CmEvent> Take();

  // Makes the calling thread its reader, unless it has a channel to itself.
  Result<void> MigrateToThisThread();

  // Gives it a channel to itself, for good. Only then does it get a multicast group's events, which
  // do not name the id.
  Result<void> UsePrivateChannel();

  // For good, too.
  Result<void> UseChannelOf(const GroupChannel& group);

  // After any of those: readable when there may be something to fetch. Check has_event() before a
  // sleep.
  int ready_fd() const { return id_.channel().ready_fd(); }

  // Moves them all to this thread, and reads each channel once. True if any of them has an event.
  static Result<bool> Fetch(std::span<IdEventQueue* const> queues);
  Result<bool> Fetch() { return Fetch(std::array{this}); }

 private:
  IdEventQueue(const Environment& environment, std::shared_ptr<EventChannel> channel, CmId id);

  template <typename MakeId>
  static Result<IdEventQueue> OnThisThread(const Environment& environment, MakeId make_id);

  Result<void> MoveTo(std::shared_ptr<EventChannel> channel);

  ResourceCache* resource_cache_;
  std::shared_ptr<EventChannel> channel_;  // Null once moved from.
  CmId id_;
};

}  // namespace portcap
