#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "portcap/base/io/timer_queue.h"
#include "portcap/consumer/events/wait_set.h"
#include "portcap/consumer/poll_group.h"

namespace portcap {

// Something that a poll group waits for. As it stands it reports kReady when what it waits for has
// come. It starts out ready.
class GroupMember {
 public:
  GroupMember(std::shared_ptr<GroupState> group, std::uint64_t tag);
  GroupMember(const GroupMember&) = delete;
  GroupMember& operator=(const GroupMember&) = delete;
  virtual ~GroupMember();

  GroupState& group() const { return *group_; }
  std::uint64_t tag() const { return tag_; }

  // Replaces what it waits for. Costs no system call if the descriptors are the same.
  Result<void> Watch(const WaitSet& wait_set);

  // As if what it waits for had come: now, or by then at the latest.
  void Wake();
  void WakeBy(TimePoint time);

 private:
  friend class GroupState;

  // Gives how many events it has filled in. If that is all of them, it is asked again. Unless it
  // has been woken, it is asked only because it has had a completion.
  virtual std::size_t Report(std::span<GroupEvent> events, bool woken);

  // For a member with a QP.
  virtual void OnCompletion(ibv_wc& /*completion*/) {}
  virtual void OnCqFailure(int /*os_error*/) {}

  void ForgetIds();

  const std::shared_ptr<GroupState> group_;
  const std::uint64_t tag_;
  FdSet fds_;
  std::vector<std::uint32_t> ids_;
  TimePoint due_ = TimePoint::max();
  Timer timer_;

  bool woken_ = false;
  GroupMember* next_ready_ = nullptr;  // In a ring, while it is to be asked.
  GroupMember* previous_ready_ = nullptr;
};

// For the fd() of a member.
Error PolledByGroup();

}  // namespace portcap
