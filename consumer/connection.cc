#include "portcap/consumer/connection.h"

#include <fmt/core.h>

#include "portcap/base/fd.h"
#include "portcap/base/text.h"
#include "portcap/consumer/explain.h"

namespace portcap {
namespace {

Error TimedOut(std::string_view what, const Endpoint& peer, Duration timeout) {
  return {.code = ErrorCode::kTimedOut,
          .cause = fmt::format("no {} from {} within {}", what, peer.ToString(),
                               FormatDuration(timeout)),
          .remedy = "check that the peer is alive and its link is up, or wait longer"};
}

}  // namespace

Result<ibv_wc> Connection::AwaitCompletion(Duration timeout) {
  const Deadline deadline(timeout, *clock_);
  const int cm_fd = id_.channel().ready_fd();
  while (true) {
    const Result<std::optional<ibv_wc>> polled = queue_pair_->PollOrArm();
    if (!polled) return Blame(polled.error(), /*consequence=*/true);
    if (const std::optional<ibv_wc>& completion = *polled) {
      if (completion->status == IBV_WC_SUCCESS) return *completion;
      return Blame(ExplainCompletion(*completion, peer_),
                   completion->status == IBV_WC_WR_FLUSH_ERR);
    }
    if (ended_) return *ended_;

    const std::optional<int> ready =
        PORTCAP_TRY(WaitReadable({cm_fd, queue_pair_->event_fd()}, deadline));
    if (!ready) return TimedOut("completion", peer_, timeout);
    if (ready == cm_fd) {
      PORTCAP_TRY(HandleEvent(Deadline({}, *clock_)));
    } else {
      PORTCAP_TRY(queue_pair_->ConsumeEvent());
    }
  }
}

Error Connection::Blame(const Error& failure, bool consequence) {
  while (!ended_ && HandleEvent(Deadline({}, *clock_)).value_or(false)) {
  }
  return ended_ && consequence ? *ended_ : failure;
}

Result<void> Connection::AwaitDisconnect(Duration timeout) {
  const Deadline deadline(timeout, *clock_);
  while (!ended_) {
    if (!PORTCAP_TRY(HandleEvent(deadline))) return TimedOut("disconnect", peer_, timeout);
  }
  if (ended_->code != ErrorCode::kDisconnected) return *ended_;
  return {};
}

Result<void> Connection::Disconnect(Duration timeout) {
  const Result<void> asked = ShutDown();
  // If the command failed because the connection had just ended, its event is already queued.
  const Result<void> ended = AwaitDisconnect(asked ? timeout : Duration::zero());
  return asked || ended_ ? ended : asked;
}

Result<bool> Connection::HandleEvent(const Deadline& deadline) {
  const std::optional<CmEvent> event = PORTCAP_TRY(AwaitEvent(id_.channel(), deadline));
  if (!event) return false;
  // After these two the QP still works: the first is a bond's failover, the second a change of the
  // peer's MAC. Whether packets still arrive shows in the completions.
  const bool advisory =
      event->type == CmEventType::kAddrChange || event->type == CmEventType::kUnreachable;
  if (!advisory && !ended_) {
    ended_ = ExplainEvent(*event, path_.port, peer_);
    (void)ShutDown();  // The peer is waiting for our half; if that fails, it times out.
  }
  return true;
}

Result<void> Connection::ShutDown() {
  if (std::exchange(shut_down_, true)) return {};
  // The iWARP CM moves the QP itself.
  if (path_.port.Has(Cap::kIbCm)) {
    PORTCAP_TRY(queue_pair_->Modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
  }
  return id_.Disconnect();
}

}  // namespace portcap
