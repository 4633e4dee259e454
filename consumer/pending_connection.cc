#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/base/waiter.h"
#include "portcap/consumer/connect/connect_operation.h"
#include "portcap/consumer/connection.h"
#include "portcap/consumer/events/group_state.h"
#include "portcap/consumer/events/wait_set_fd.h"

namespace portcap {
namespace {

// As far as it can go. If it is still under way, `wait_set` is what it waits for.
ConnectOperation::Progress Drive(ConnectOperation& task, WaitSet& wait_set) {
  do {
    ConnectOperation::Progress progress = task.Advance();
    if (!progress || *progress) return progress;
    wait_set.Clear();
    task.AddTo(wait_set);
  } while (PORTCAP_TRY(IdEventQueue::Fetch(wait_set.event_queues)));
  return std::nullopt;
}

}  // namespace

PendingConnection::PendingConnection(std::unique_ptr<ConnectOperation> task,
                                     const ConnectionOptions& options)
    : operation_(std::move(task)) {
  if (!options.group) return;
  member_ = std::make_unique<GroupMember>(GroupState::Of(*options.group), options.group_tag);
}
PendingConnection::PendingConnection(PendingConnection&&) noexcept = default;
PendingConnection& PendingConnection::operator=(PendingConnection&&) noexcept = default;
PendingConnection::~PendingConnection() = default;

Result<std::optional<Connection>, ConnectError> PendingConnection::Poll() {
  WaitSet wait_set;
  return Advance(wait_set);
}

Result<std::optional<Connection>, ConnectError> PendingConnection::Advance(WaitSet& wait_set) {
  if (!operation_) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this pending connection has already given its outcome",
                 .remedy = "start another"};
  }
  ConnectOperation::Progress progress = Drive(*operation_, wait_set);
  if (progress && !*progress) {
    if (wait_set_fd_) PORTCAP_TRY(wait_set_fd_->Watch(wait_set));
    if (member_) PORTCAP_TRY(member_->Watch(wait_set));
    return progress;
  }
  member_.reset();
  operation_.reset();
  wait_set.Clear();
  if (!wait_set_fd_) return progress;
  PORTCAP_TRY(wait_set_fd_->Watch(wait_set));
  if (progress) {
    wait_set_fd_->Wake();
    (*progress)->wait_set_fd_ = std::move(wait_set_fd_);
  }
  return progress;
}

Result<int> PendingConnection::fd() {
  if (member_) return PolledByGroup();
  return WaitSetFd::FdOf(wait_set_fd_);
}

Result<Connection, ConnectError> PendingConnection::Await(const Wait& wait) {
  Waiter waiter(wait);
  WaitSet wait_set;
  while (true) {
    if (std::optional<Connection> connection = PORTCAP_TRY(Advance(wait_set)))
      return *std::move(connection);
    if (PORTCAP_TRY(wait_set.Sleep(waiter))) continue;
    return Error{
        .code = ErrorCode::kTimedOut,
        .cause = fmt::format("still connecting after a wait of {}", FormatDuration(wait.timeout)),
        .remedy = "wait again"};
  }
}

}  // namespace portcap
