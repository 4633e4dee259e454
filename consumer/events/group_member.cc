#include "portcap/consumer/events/group_member.h"

#include "portcap/consumer/events/group_state.h"

namespace portcap {

GroupMember::GroupMember(std::shared_ptr<GroupState> group, std::uint64_t tag)
    : group_(std::move(group)), tag_(tag) {
  Wake();
}

GroupMember::~GroupMember() {
  for (const int fd : fds_.numbers()) group_->Unwatch(fd, this);
  ForgetIds();
  if (next_ready_ != nullptr) group_->RemoveReady(*this);
}

std::size_t GroupMember::Report(std::span<GroupEvent> events, bool woken) {
  if (!woken) return 0;
  events.front() = {GroupEvent::Kind::kReady, tag_};
  return 1;
}

void GroupMember::Wake() {
  woken_ = true;
  group_->AddReady(*this);
}

void GroupMember::WakeBy(TimePoint time) {
  if (time >= due_) return;
  due_ = time;
  timer_ = group_->At(time, [this] {
    due_ = TimePoint::max();
    Wake();
  });
}

Result<void> GroupMember::Watch(const WaitSet& wait_set) {
  PORTCAP_TRY(fds_.Update(
      wait_set.fds, [this](int fd) { return group_->Watch(fd, this); },
      [this](int fd) { group_->Unwatch(fd, this); }));
  Duration delay = wait_set.wake_after;
  ForgetIds();
  for (IdEventQueue* queue : wait_set.event_queues) {
    PORTCAP_TRY(queue->UseChannelOf(group_->channel()));
    group_->members_by_id_[ids_.emplace_back(queue->id().number())] = this;
    if (queue->has_event()) delay = Duration::zero();
  }
  due_ = TimePoint::max();
  timer_ = {};
  WakeBy(TimeAfter(group_->clock().Now(), delay));
  return {};
}

// An id passes from a pending connection to the connection.
void GroupMember::ForgetIds() {
  for (const std::uint32_t id : ids_) {
    const auto found = group_->members_by_id_.find(id);
    if (found != group_->members_by_id_.end() && found->second == this) {
      group_->members_by_id_.erase(found);
    }
  }
  ids_.clear();
}

Error PolledByGroup() {
  return {ErrorCode::kInvalidArgument, "a member of a poll group has no descriptor of its own",
          "watch the group's fd()"};
}

}  // namespace portcap
