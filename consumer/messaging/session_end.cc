// The part of a SessionState that ends it, and says what is then in doubt.

#include <fmt/core.h>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/consumer/messaging/session_state.h"

namespace portcap::messaging {
namespace {

constexpr std::size_t kMaxReasonLength = 512;

std::string NameMessages(std::uint64_t after, std::uint64_t last) {
  return last == after + 1 ? fmt::format("message {}", last)
                           : fmt::format("messages {} to {}", after + 1, last);
}

}  // namespace

void SessionState::AdvanceClose() {
  if (closing_ && own_transfers_ == 0 && !outbox_.closed()) outbox_.AppendClose();
  const bool delivered = own_transfers_ == 0 && outbox_.all_arrived();
  const bool both_closed = delivered && outbox_.closed() && inbox_.close_arrived();
  if (both_closed && peer_said_goodbye_) {
    return End({ErrorCode::kDisconnected, "the session was closed", "open a new one"}, "");
  }
  // Until the peer is known to have the last acknowledgement, its messages are in doubt for it.
  if (both_closed && !std::exchange(said_goodbye_, true)) {
    for (const auto& rail : rails_) rail->Add(Goodbye{});
  }
  if (!leave_at_ || ((!delivered || both_closed) && Now() < *leave_at_)) return;
  End({.code = ErrorCode::kDisconnected,
       .cause = fmt::format("the session with {} was destroyed", peer_name_),
       .remedy = "call Close to learn the outcome, or Abort"},
      closing_ ? "its program closed, and left before this side had closed"
               : "its program left without a Close");
}

void SessionState::StartLeaving() {
  if (!leave_at_) leave_at_ = After(context_.options.close_timeout);
}

Result<void> SessionState::ReportOutcome() {
  reported_ = true;
  return outcome_.value_or(Result<void>());
}

void SessionState::Abort() {
  reported_ = true;
  End({.code = ErrorCode::kDisconnected,
       .cause = fmt::format("the session with {} was aborted", peer_name_),
       .remedy = "open a new one"},
      "its program called Abort");
}

void SessionState::OnPeerEnded(ByteView reason) {
  const std::string text = Printable(TextOf(reason).substr(0, kMaxReasonLength));
  End({.code = ErrorCode::kDisconnected,
       .cause = fmt::format("{} ended the session{}{}", peer_name_, text.empty() ? "" : ": ", text),
       .remedy = "look in the peer's log"},
      std::nullopt);
}

void SessionState::Break(const Error& cause) {
  if (outcome_) return;
  End(cause, "it says that " + cause.cause);
  if (outcome_.value_or(cause)) outcome_ = cause;  // It is no success, even if nothing was lost.
}

void SessionState::LoseForLackOfRails() {
  std::string cause = fmt::format("the session with {} has had no rail for {}", peer_name_,
                                  FormatDuration(context_.options.outage_timeout));
  if (last_rail_failure_) cause += "; the last failed because " + last_rail_failure_->cause;
  if (dialer_ && dialer_->last_failure())
    cause += "; the last attempt: " + dialer_->last_failure()->cause;
  End({ErrorCode::kUnreachable, cause,
       "check that the peer is alive and a link to it is up, or raise `outage_timeout`"},
      std::nullopt);
}

void SessionState::End(const Error& cause, std::optional<std::string_view> reason) {
  if (outcome_) return;
  outcome_.emplace();
  dialer_.reset();
  acceptor_.reset();
  stream_rail_ = nullptr;

  // The program's memory is let go of before it is told. Other rails stay until the peer has heard.
  regions_.Clear();
  std::erase_if(rails_, [&](const std::unique_ptr<Rail>& rail) {
    rail->RevokeAll();
    if (reason) rail->End(inbox_.ack(), *reason);
    return !reason || rail->chunks().has_in_flight();
  });
  lost_transfers_ = own_transfers_ > 0;
  const std::size_t transfers_in_doubt = transfers_.FailAll(cause);
  outcome_ = OutcomeOf(cause, transfers_in_doubt);
  for (const Offered& offered : std::exchange(offered_, {})) {
    const bool departed = offered.end <= outbox_.departed();
    offered.on_done(departed
                        ? Error{ErrorCode::kUnconfirmed,
                                "the message may not have arrived: " + cause.cause, cause.remedy}
                        : cause);
  }
  std::ignore = timer_.Watch({});
}

Result<void> SessionState::OutcomeOf(const Error& cause, std::size_t transfers_in_doubt) const {
  const std::uint64_t arrived = outbox_.messages_arrived();
  const std::uint64_t departed = outbox_.messages_departed();
  const std::uint64_t sent = outbox_.messages_sent();
  // Whatever became of the last frames, nothing is in doubt.
  if (inbox_.close_arrived() && !may_have_lost_data()) return {};

  Error error = cause;
  if (arrived < departed)
    error.cause += fmt::format("; {} may not have arrived", NameMessages(arrived, departed));
  if (departed < sent)
    error.cause += fmt::format("; {} did not arrive", NameMessages(departed, sent));
  if (sent > 0 && arrived == sent) error.cause += "; every message that this side sent has arrived";
  if (transfers_in_doubt > 0)
    error.cause += fmt::format("; transfers in doubt: {}", transfers_in_doubt);
  return error;
}

}  // namespace portcap::messaging
