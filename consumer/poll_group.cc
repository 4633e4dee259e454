#include "portcap/consumer/poll_group.h"

#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/consumer/events/group_state.h"

namespace portcap {
namespace {

Error NoRoomForEvents() {
  return {ErrorCode::kInvalidArgument, "the span has no room for an event", "give a longer one"};
}

}  // namespace

Result<PollGroup> PollGroup::Create(const Environment& environment) {
  return PollGroup(PORTCAP_TRY(GroupState::Create(environment)));
}

Result<std::size_t> PollGroup::Poll(std::span<GroupEvent> events) {
  if (events.empty()) return NoRoomForEvents();
  return state_->Poll(events);
}

Result<std::size_t> PollGroup::Await(std::span<GroupEvent> events, const Wait& wait) {
  if (events.empty()) return NoRoomForEvents();
  Waiter waiter(wait, state_->clock());
  Result<std::size_t> count = state_->Await(events, waiter);
  state_->WakeEventLoop();
  if (!count || *count > 0) return count;
  return Error{
      .code = ErrorCode::kTimedOut,
      .cause = fmt::format("no event of the group within {}", FormatDuration(wait.timeout)),
      .remedy = "wait longer"};
}

int PollGroup::fd() { return state_->StartEventLoop(); }

}  // namespace portcap
