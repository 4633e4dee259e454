#include "portcap/consumer/events/group_state.h"

#include <array>
#include <cerrno>

namespace portcap {
namespace {

// How long completions may keep a group from its other events.
constexpr Duration kEventInterval = std::chrono::milliseconds(1);

constexpr int kFirstCqSize = 1023;

}  // namespace

Result<std::shared_ptr<GroupState>> GroupState::Create(const Environment& environment) {
  Poller poller = PORTCAP_TRY(Poller::Create());
  TimerFd timer = PORTCAP_TRY(TimerFd::Create());
  std::shared_ptr<GroupState> group(
      new GroupState(environment, std::move(poller), std::move(timer)));
  group->channel_ = PORTCAP_TRY(GroupChannel::Open(
      environment.channels, [&members = group->members_by_id_](std::uint32_t id) {
        if (const auto found = members.find(id); found != members.end()) found->second->Wake();
      }));
  PORTCAP_TRY(group->poller_.Add(group->timer_.fd()));
  PORTCAP_TRY(group->poller_.Add(group->channel_->ready_fd()));
  return group;
}

Result<void> GroupState::CheckIsOf(const Environment& environment) const {
  if (channels_ == environment.channels.get()) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = "the poll group is of another environment",
               .remedy = "make it with the environment of its members"};
}

Result<std::shared_ptr<CqSet>> GroupState::CqsOn(const std::shared_ptr<const Domain>& domain) {
  for (const Device& device : devices_) {
    if (!device.failed && device.cqs->context() == domain->pd()->context) return device.cqs;
  }
  return CqSet::Create(Domain::RootOf(domain), /*with_channel=*/true, kFirstCqSize);
}

Result<void> GroupState::Attach(const std::shared_ptr<CqSet>& cqs, std::uint32_t qp,
                                GroupMember& member) {
  auto device = std::ranges::find(devices_, cqs, &Device::cqs);
  if (device == devices_.end()) {
    PORTCAP_TRY(Watch(cqs->event_fd(), nullptr));
    device = devices_.insert(device, {cqs});
  }
  // rxe and siw leave a destroyed QP's completions behind. This QP may have its number or its room.
  PollCqsOf(*device);
  device->members[qp] = &member;
  return {};
}

// Some drivers cannot remove a device while it is open, so its queues go with the last member.
void GroupState::Detach(const CqSet& cqs, std::uint32_t qp) {
  const auto device =
      std::ranges::find(devices_, &cqs, [](const Device& each) { return each.cqs.get(); });
  if (device == devices_.end()) return;
  device->members.erase(qp);
  if (!device->members.empty()) return;
  Unwatch(cqs.event_fd(), nullptr);
  devices_.erase(device);
}

Result<void> GroupState::Watch(int fd, GroupMember* member) {
  if (fd < 0) return {};
  if (!watchers_.contains(fd)) PORTCAP_TRY(poller_.Add(fd));
  watchers_[fd].insert(member);
  return {};
}

void GroupState::Unwatch(int fd, GroupMember* member) {
  const auto found = watchers_.find(fd);
  if (found == watchers_.end() || found->second.erase(member) == 0 || !found->second.empty())
    return;
  watchers_.erase(found);
  poller_.Remove(fd);
}

Timer GroupState::At(TimePoint time, TimerQueue::Work work) {
  Timer timer =
      timers_.After(std::max(time - start_ - timers_.now(), Duration::zero()), std::move(work));
  if (armed_ && has_event_loop_) SetTimer();
  return timer;
}

void GroupState::SetTimer() {
  const std::optional<Duration> next = timers_.UntilNext();
  timer_.Set(next ? *next - (clock_->Now() - start_ - timers_.now()) : kForever);
}

void GroupState::AddReady(GroupMember& member) {
  if (member.next_ready_ != nullptr) return;
  if (first_ready_ == nullptr) {
    first_ready_ = member.next_ready_ = member.previous_ready_ = &member;
    if (armed_) WakeEventLoop();
    return;
  }
  member.next_ready_ = first_ready_;
  member.previous_ready_ = std::exchange(first_ready_->previous_ready_, &member);
  member.previous_ready_->next_ready_ = &member;
}

void GroupState::RemoveReady(GroupMember& member) {
  GroupMember* next = std::exchange(member.next_ready_, nullptr);
  if (first_ready_ == &member) first_ready_ = next != &member ? next : nullptr;
  if (next == &member) return;
  next->previous_ready_ = member.previous_ready_;
  member.previous_ready_->next_ready_ = next;
}

int GroupState::StartEventLoop() {
  if (!std::exchange(has_event_loop_, true)) WakeEventLoop();
  return fd();
}

void GroupState::WakeEventLoop() {
  armed_ = false;
  if (has_event_loop_) timer_.Expire();
}

bool GroupState::PollCqsOf(Device& device) {
  std::array<ibv_wc, 32> polled;  // NOLINT(*-member-init): the device fills it.
  bool any = false;
  for (CqSet::Cq& cq : device.cqs->cqs()) {
    for (int count = polled.size(); !device.failed && count == std::ssize(polled);) {
      count = cq.Poll(polled);
      if (count < 0) Fail(device, EIO);
      if (count <= 0) break;
      any = true;
      for (ibv_wc& completion : std::span(polled).first(static_cast<std::size_t>(count))) {
        const auto member = device.members.find(completion.qp_num);
        if (member == device.members.end()) continue;
        member->second->OnCompletion(completion);
        AddReady(*member->second);
      }
    }
  }
  return any;
}

bool GroupState::PollCqs() {
  bool any = false;
  for (Device& device : devices_) any = PollCqsOf(device) || any;
  return any;
}

// The channel of a device that has gone stays readable.
void GroupState::Fail(Device& device, int os_error) {
  device.failed = true;
  Unwatch(device.cqs->event_fd(), nullptr);
  for (const auto& [qp, member] : device.members) {
    member->OnCqFailure(os_error);
    member->Wake();
  }
}

Result<void> GroupState::HandleEvents(TimePoint now) {
  handled_at_ = now;
  timers_.Advance(now - start_ - timers_.now());
  std::array<epoll_event, 16> ready{};
  for (const epoll_event& event : poller_.Poll(ready)) {
    const int fd = event.data.fd;
    if (fd == channel_->ready_fd()) PORTCAP_TRY(channel_->Fetch());
    for (const Device& device : devices_) {
      if (fd == device.cqs->event_fd()) device.cqs->ExpectEvents();
    }
    const auto watchers = watchers_.find(fd);
    if (watchers == watchers_.end()) continue;
    for (GroupMember* member : watchers->second) {
      if (member != nullptr) member->Wake();
    }
  }
  return {};
}

std::size_t GroupState::Collect(std::span<GroupEvent> events) {
  std::size_t count = 0;
  while (first_ready_ != nullptr && count < events.size()) {
    GroupMember& member = *first_ready_;
    count += member.Report(events.subspan(count), member.woken_);
    member.woken_ = false;  // It has seen to whatever woke it meanwhile.
    RemoveReady(member);
    if (count == events.size()) AddReady(member);
  }
  return count;
}

Result<std::size_t> GroupState::Look(std::span<GroupEvent> events) {
  armed_ = false;
  const bool any = PollCqs();
  // What a spinning caller has been waiting for goes ahead of even a look at the clock.
  if (!std::exchange(was_empty_, !any) || !any) {
    looked_at_ = clock_->Now();
    if (looked_at_ - handled_at_ >= kEventInterval) PORTCAP_TRY(HandleEvents(looked_at_));
  }
  return Collect(events);
}

std::size_t GroupState::Arm(std::span<GroupEvent> events) {
  for (Device& device : devices_) {
    if (device.failed) continue;
    const Result<void> armed = device.cqs->Arm();
    if (!armed) Fail(device, armed.error().os_error);
  }
  PollCqs();  // A completion that came just before raises no event.
  const std::size_t count = Collect(events);
  armed_ = count == 0;
  if (armed_) SetTimer();
  return count;
}

Result<std::size_t> GroupState::LookBeforeSleep(std::span<GroupEvent> events) {
  armed_ = false;
  PORTCAP_TRY(HandleEvents(clock_->Now()));
  return Arm(events);
}

Result<std::size_t> GroupState::Poll(std::span<GroupEvent> events) {
  const std::size_t count = PORTCAP_TRY(Look(events));
  return count > 0 || !has_event_loop_ ? count : LookBeforeSleep(events);
}

Result<std::size_t> GroupState::Await(std::span<GroupEvent> events, Waiter& waiter) {
  std::size_t count = PORTCAP_TRY(Look(events));
  for (bool in_time = true; count == 0 && in_time;) {
    count = Arm(events);
    if (count > 0) break;
    in_time = PORTCAP_TRY(waiter.Sleep(std::array{fd()}));
    armed_ = false;
    // Most often it was a completion, and then it takes no system call to find that out.
    if (!PollCqs()) PORTCAP_TRY(HandleEvents(clock_->Now()));
    count = Collect(events);
  }
  return count;
}

}  // namespace portcap
