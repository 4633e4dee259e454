#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/base/waiter.h"
#include "portcap/consumer/connection.h"
#include "portcap/consumer/readiness.h"
#include "portcap/consumer/task.h"

namespace portcap {
namespace {

// As far as it can go. If it is still under way, `interest` is what it waits for.
Task::Progress Drive(Task& task, Interest& interest) {
  do {
    Task::Progress progress = task.Advance();
    if (!progress || *progress) return progress;
    interest.Clear();
    task.AddTo(interest);
  } while (PORTCAP_TRY(Mailbox::Fetch(interest.mailboxes)));
  return std::nullopt;
}

}  // namespace

PendingConnection::PendingConnection(std::unique_ptr<Task> task) : task_(std::move(task)) {}
PendingConnection::PendingConnection(PendingConnection&&) noexcept = default;
PendingConnection& PendingConnection::operator=(PendingConnection&&) noexcept = default;
PendingConnection::~PendingConnection() = default;

Result<std::optional<Connection>, ConnectError> PendingConnection::Poll() {
  Interest interest;
  return Advance(interest);
}

Result<std::optional<Connection>, ConnectError> PendingConnection::Advance(Interest& interest) {
  if (!task_) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this pending connection has already given its outcome",
                 .remedy = "start another"};
  }
  Task::Progress progress = Drive(*task_, interest);
  if (progress && !*progress) {
    if (readiness_) PORTCAP_TRY(readiness_->WatchAnew(interest));
    return progress;
  }
  task_.reset();
  if (progress && readiness_) {
    interest = {.wake_after = Duration::zero()};
    PORTCAP_TRY(readiness_->WatchAnew(interest));
    (*progress)->readiness_ = std::move(readiness_);
  }
  return progress;
}

Result<int> PendingConnection::fd() { return Readiness::FdOf(readiness_); }

Result<Connection, ConnectError> PendingConnection::Await(const Wait& wait) {
  Waiter waiter(wait);
  Interest interest;
  while (true) {
    if (std::optional<Connection> connection = PORTCAP_TRY(Advance(interest)))
      return *std::move(connection);
    if (PORTCAP_TRY(interest.Sleep(waiter))) continue;
    return Error{
        .code = ErrorCode::kTimedOut,
        .cause = fmt::format("still connecting after a wait of {}", FormatDuration(wait.timeout)),
        .remedy = "wait again"};
  }
}

}  // namespace portcap
