#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "portcap/base/io/poller.h"
#include "portcap/consumer/data/cq_set.h"
#include "portcap/consumer/events/group_member.h"
#include "portcap/consumer/events/timer_fd.h"

namespace portcap {

// The state of a PollGroup. What it does at each poll depends on how many members have something
// to report, and not on how many there are.
class GroupState {
 public:
  static Result<std::shared_ptr<GroupState>> Create(const Environment& environment);

  static const std::shared_ptr<GroupState>& Of(const PollGroup& group) { return group.state_; }

  Result<void> CheckIsOf(const Environment& environment) const;

  const Clock& clock() const { return *clock_; }
  const GroupChannel& channel() const { return *channel_; }

  // For a new QP on that domain's device, which then has to be attached.
  Result<std::shared_ptr<CqSet>> CqsOn(const std::shared_ptr<const Domain>& domain);
  Result<void> Attach(const std::shared_ptr<CqSet>& cqs, std::uint32_t qp, GroupMember& member);
  void Detach(const CqSet& cqs, std::uint32_t qp);

  // Hands all completions to their members. False if there was none.
  bool PollCqs();

  // As PollGroup's. Await gives zero when the time is up.
  Result<std::size_t> Poll(std::span<GroupEvent> events);
  Result<std::size_t> Await(std::span<GroupEvent> events, Waiter& waiter);

  // Poll's first half: it makes a system call at most once a millisecond.
  Result<std::size_t> Look(std::span<GroupEvent> events);

  TimePoint looked_at() const { return looked_at_; }

  // Its second half. If that gives nothing, fd() is unreadable until there is more.
  Result<std::size_t> LookBeforeSleep(std::span<GroupEvent> events);

  int fd() const { return poller_.fd(); }

  // From now on, fd() is also made readable by what the program's own calls leave to report.
  int StartEventLoop();
  void WakeEventLoop();

 private:
  friend class GroupMember;

  struct Device {
    std::shared_ptr<CqSet> cqs;
    std::unordered_map<std::uint32_t, GroupMember*> members;  // By QP number.
    bool failed = false;
  };

  GroupState(const Environment& environment, Poller poller, TimerFd timer)
      : clock_(environment.clock),
        channels_(environment.channels.get()),
        poller_(std::move(poller)),
        timer_(std::move(timer)) {}

  // The member is null for a completion channel.
  Result<void> Watch(int fd, GroupMember* member);
  void Unwatch(int fd, GroupMember* member);
  Timer At(TimePoint time, TimerQueue::Work work);
  void AddReady(GroupMember& member);
  void RemoveReady(GroupMember& member);

  bool PollCqsOf(Device& device);
  void Fail(Device& device, int os_error);
  Result<void> HandleEvents(TimePoint now);
  std::size_t Collect(std::span<GroupEvent> events);
  std::size_t Arm(std::span<GroupEvent> events);
  void SetTimer();

  const Clock* const clock_;
  const ChannelSource* const channels_;
  const TimePoint start_ = clock_->Now();  // Of timers_.
  Poller poller_;
  TimerFd timer_;
  TimerQueue timers_;
  std::optional<GroupChannel> channel_;
  std::vector<Device> devices_;
  std::map<int, std::set<GroupMember*>> watchers_;  // By descriptor.
  std::unordered_map<std::uint32_t, GroupMember*> members_by_id_;
  GroupMember* first_ready_ = nullptr;
  TimePoint looked_at_;
  TimePoint handled_at_;
  bool was_empty_ = false;  // The CQs, at the last look.
  bool has_event_loop_ = false;
  bool armed_ = false;  // The last poll gave nothing, and an event loop may be asleep.
};

}  // namespace portcap
