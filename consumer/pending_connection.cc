#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/base/waiter.h"
#include "portcap/consumer/connection.h"
#include "portcap/consumer/task.h"

namespace portcap {
namespace {

Interest InterestOf(const Task& task) {
  Interest interest;
  task.AddTo(interest);
  return interest;
}

}  // namespace

PendingConnection::PendingConnection(std::unique_ptr<Task> task) : task_(std::move(task)) {}
PendingConnection::PendingConnection(PendingConnection&&) noexcept = default;
PendingConnection& PendingConnection::operator=(PendingConnection&&) noexcept = default;
PendingConnection::~PendingConnection() = default;

Result<std::optional<Connection>, ConnectError> PendingConnection::Poll() {
  if (!task_) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this pending connection has already given its outcome",
                 .remedy = "start another"};
  }
  Task::Progress progress = task_->Advance();
  if (progress && !*progress) {
    if (readiness_) PORTCAP_TRY(readiness_->WatchAnew(InterestOf(*task_)));
    return progress;
  }
  task_.reset();
  if (progress && readiness_) {
    PORTCAP_TRY(readiness_->WatchAnew({.wake_after = Duration::zero()}));
    (*progress)->readiness_ = std::move(readiness_);
  }
  return progress;
}

Result<int> PendingConnection::fd() { return Readiness::FdOf(readiness_); }

Result<Connection, ConnectError> PendingConnection::Await(const Wait& wait) {
  Waiter waiter(wait);
  while (true) {
    if (std::optional<Connection> connection = PORTCAP_TRY(Poll())) return *std::move(connection);
    const Interest interest = InterestOf(*task_);
    if (PORTCAP_TRY(waiter.Sleep(interest.fds, interest.wake_after))) continue;
    return Error{
        .code = ErrorCode::kTimedOut,
        .cause = fmt::format("still connecting after a wait of {}", FormatDuration(wait.timeout)),
        .remedy = "wait again"};
  }
}

}  // namespace portcap
