#include "portcap/consumer/events/id_event_queue.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "portcap/consumer/events/resource_cache.h"

namespace portcap {

class EventChannel {
 public:
  EventChannel(std::shared_ptr<ChannelSource> source, std::shared_ptr<Channel> channel, bool shared)
      : source_(std::move(source)), ucma_(std::move(channel)) {
    if (shared) reader_ = std::this_thread::get_id();
  }

  bool IsOurs() const { return !reader_ || reader_ == std::this_thread::get_id(); }

  Result<void> Fetch() {
    const std::scoped_lock lock(mutex_);
    return TakeEvents(*ucma_, [this](CmEvent event) {
      // An id that is being destroyed has no queue.
      const auto queue = reader_ || on_event_ ? queues_.find(event.id) : queues_.begin();
      if (queue == queues_.end()) return;
      if (on_event_) on_event_(event.id);
      queue->second.push_back(std::move(event));
    });
  }

 private:
  friend class GroupChannel;
  friend class IdEventQueue;

  const std::shared_ptr<ChannelSource> source_;
  const std::shared_ptr<Channel> ucma_;
  std::optional<std::thread::id> reader_;        // Empty if one id or a group has it to itself.
  std::function<void(std::uint32_t)> on_event_;  // A group's.
  ThreadPool thread_pool_;

  std::mutex mutex_;  // Held from when an event leaves the channel until it is in its queue.
  std::unordered_map<std::uint32_t, std::vector<CmEvent>> queues_;
};

Result<std::shared_ptr<EventChannel>> OpenEventChannel(std::shared_ptr<ChannelSource> source,
                                                       bool shared) {
  std::shared_ptr<Channel> channel = PORTCAP_TRY(source->Open());
  return std::make_shared<EventChannel>(std::move(source), std::move(channel), shared);
}

Result<GroupChannel> GroupChannel::Open(std::shared_ptr<ChannelSource> source,
                                        std::function<void(std::uint32_t)> on_event) {
  std::shared_ptr<EventChannel> channel = PORTCAP_TRY(OpenEventChannel(std::move(source), false));
  channel->on_event_ = std::move(on_event);
  return GroupChannel(std::move(channel));
}

int GroupChannel::ready_fd() const { return channel_->ucma_->ready_fd(); }
Result<void> GroupChannel::Fetch() const { return channel_->Fetch(); }

IdEventQueue::IdEventQueue(const Environment& environment, std::shared_ptr<EventChannel> channel,
                           CmId id)
    : resource_cache_(environment.resource_cache.get()),
      channel_(std::move(channel)),
      id_(std::move(id)) {
  const std::scoped_lock lock(channel_->mutex_);
  channel_->queues_.try_emplace(id_.number());
}

IdEventQueue::~IdEventQueue() {
  if (!channel_) return;
  const std::scoped_lock lock(channel_->mutex_);
  channel_->queues_.erase(id_.number());
}

template <typename MakeId>
Result<IdEventQueue> IdEventQueue::OnThisThread(const Environment& environment, MakeId make_id) {
  for (bool anew = false;; anew = true) {
    auto channel = PORTCAP_TRY(environment.resource_cache->ChannelOfThisThread(
        environment.channels, environment.linger, anew));
    Result<CmId> id = make_id(channel->ucma_);
    if (id) return IdEventQueue(environment, std::move(channel), *std::move(id));
    // Linux shuts a channel to a process whose credentials have changed since it was opened.
    if (anew || id.error().os_error != EACCES) return id.error();
  }
}

Result<IdEventQueue> IdEventQueue::Create(const Environment& environment, PortSpace space) {
  return OnThisThread(environment,
                      [&](const auto& channel) { return CmId::Create(channel, space); });
}

Result<IdEventQueue> IdEventQueue::Create(const Environment& environment,
                                          const GroupChannel& group) {
  return IdEventQueue(environment, group.channel_,
                      PORTCAP_TRY(CmId::Create(group.channel_->ucma_)));
}

Result<IdEventQueue> IdEventQueue::Adopt(const Environment& environment, CmId id) {
  return OnThisThread(environment, [&](const auto& channel) -> Result<CmId> {
    PORTCAP_TRY(id.MigrateTo(channel));
    return std::move(id);
  });
}

ThreadPool& IdEventQueue::thread_pool() { return channel_->thread_pool_; }

bool IdEventQueue::has_event() const {
  const std::scoped_lock lock(channel_->mutex_);
  return !channel_->queues_[id_.number()].empty();
}

std::optional<CmEvent> IdEventQueue::Take() {
  const std::scoped_lock lock(channel_->mutex_);
  std::vector<CmEvent>& queue = channel_->queues_[id_.number()];
  if (queue.empty()) return std::nullopt;
  CmEvent event = std::move(queue.front());
  queue.erase(queue.begin());
  if (queue.empty()) queue.shrink_to_fit();  // Most connections are idle, and there may be many.
  return event;
}

Result<void> IdEventQueue::MigrateToThisThread() {
  if (channel_->IsOurs()) return {};
  return MoveTo(
      PORTCAP_TRY(resource_cache_->ChannelOfThisThread(channel_->source_, Duration::zero())));
}

Result<void> IdEventQueue::UsePrivateChannel() {
  if (!channel_->reader_) return {};
  return MoveTo(PORTCAP_TRY(OpenEventChannel(channel_->source_, false)));
}

Result<void> IdEventQueue::UseChannelOf(const GroupChannel& group) {
  return channel_ == group.channel_ ? Result<void>() : MoveTo(group.channel_);
}

Result<void> IdEventQueue::MoveTo(std::shared_ptr<EventChannel> channel) {
  {
    const std::scoped_lock lock(channel_->mutex_, channel->mutex_);
    Result<void> moved = id_.MigrateTo(channel->ucma_);
    if (!moved) {
      if (moved.error().os_error != ENXIO) return moved;
      // An id whose device is gone cannot move. The event that says so is another's to fetch.
      channel_->queues_[id_.number()].push_back({CmEventType::kDeviceRemoval, id_.number()});
      return {};
    }
    channel->queues_.insert(channel_->queues_.extract(id_.number()));
  }
  channel_ = std::move(channel);
  return {};
}

Result<bool> IdEventQueue::Fetch(std::span<IdEventQueue* const> queues) {
  for (IdEventQueue* queue : queues) PORTCAP_TRY(queue->MigrateToThisThread());
  const EventChannel* fetched = nullptr;
  for (const IdEventQueue* queue : queues) {
    EventChannel& channel = *queue->channel_;
    if (std::exchange(fetched, &channel) != &channel && channel.IsOurs())
      PORTCAP_TRY(channel.Fetch());
  }
  return std::ranges::any_of(queues, &IdEventQueue::has_event);
}

}  // namespace portcap
