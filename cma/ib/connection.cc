#include "portcap/cma/ib/connection.h"

#include <fmt/format.h>

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/ib/agent_state.h"

namespace portcap::ib {
namespace {

void GiveUp(Connection& connection) {
  const TimedOut failure = connection.pending_request->failure;
  if (failure == TimedOut::kDreq) {
    connection.EnterTimewait();
  } else if (failure == TimedOut::kLap) {
    connection.EndLap(/*accepted=*/false);
  } else {
    connection.EnterIdle();
  }
  connection.Notify(failure);
}

void AwaitAnswer(Connection& connection) {
  const Duration timeout = connection.pending_request->retry_policy.timeout;
  connection.timer = connection.board.timer_queue.After(timeout, [&connection] {
    if (connection.pending_request->retry_policy.retries <= 0) return GiveUp(connection);
    --connection.pending_request->retry_policy.retries;
    connection.Send(connection.pending_request->mad);
    AwaitAnswer(connection);
  });
}

// From here on, a request with the same ids counts as a new one.
void ForgetPeer(Connection& connection) {
  AgentState& board = connection.board;
  if (const auto guid = std::exchange(connection.claimed, std::nullopt)) {
    board.by_peer_id.erase({*guid, connection.remote_id});
    board.by_peer_qp.erase({*guid, connection.terms.remote_qp});
  }
  if (const auto key = std::exchange(connection.lookup, std::nullopt)) board.lookups.erase(*key);
}

void Close(Connection& connection, State next) {
  connection.StopRetrying();
  ForgetPeer(connection);
  connection.last_private_data = {};
  connection.state = next;
}

}  // namespace

Answered Connection::Unanswered() const {
  if (OwesRep()) return Answered::kReq;
  return OwesRtu() ? Answered::kRep : Answered::kOther;
}

Error Connection::Cannot(std::string_view action) const {
  std::string cause = fmt::format("cannot {} in state {}", action, NameOf(state));
  if (In(State::kEstablished)) cause += fmt::format(" and LAP state {}", NameOf(lap_state));
  return ErrnoError(EINVAL, cause);
}

Route Connection::Alternate() const {
  if (proposed) return *proposed;
  if (alternate) return *alternate;
  // Linux adds the peer's delay even to a path that is not there, and the sum overflows.
  return {.ack_timeout = terms.connector ? kMaxTimeCode : std::uint8_t{0}};
}

Message Connection::Opening(Body body) const {
  const std::uint64_t own = std::uint64_t{board.transaction_prefix} << 32 | local_id;
  return {own, local_id, remote_id, std::move(body)};
}

Message Connection::Following(Body body) const {
  return {transaction, local_id, remote_id, std::move(body)};
}

Mra Connection::LastMra() const { return {service_timeout, last_private_data, Unanswered()}; }

void Connection::Send(const Mad& mad) const {
  if (route.exists()) board.Send(route.path, mad);
}

Result<void> Connection::Send(const Message& message) const {
  Send(PORTCAP_TRY(Encode(message)));
  return {};
}

void Connection::SendRequest(const Mad& mad, TimedOut failure) {
  pending_request = std::make_unique<PendingRequest>(PendingRequest{mad, retry_policy, failure});
  Send(mad);
  AwaitAnswer(*this);
}

void Connection::WaitLonger(Duration timeout) {
  pending_request->retry_policy.timeout = timeout;
  AwaitAnswer(*this);
}

void Connection::StopRetrying() {
  pending_request.reset();
  timer = {};
}

void Connection::Claim(Guid guid, std::uint32_t id, std::uint32_t qp_number) {
  claimed = guid;
  remote_id = id;
  terms.remote_qp = qp_number;
  board.by_peer_id[{guid, id}] = this;
  board.by_peer_qp[{guid, qp_number}] = this;
}

void Connection::StartOver(Route new_route, RetryPolicy new_policy) {
  route = std::move(new_route);
  retry_policy = new_policy;
  remote_id = 0;
  lap_state = LapState::kUnused;
  terms = {};
  alternate.reset();
  proposed.reset();
}

void Connection::EndLap(bool accepted) {
  StopRetrying();
  if (accepted) alternate = std::move(proposed);
  proposed.reset();
  lap_state = LapState::kIdle;
}

void Connection::EnterIdle() { Close(*this, State::kIdle); }

void Connection::EnterTimewait() {
  Close(*this, State::kTimewait);
  timer = board.timer_queue.After(TimeOf(route.ack_timeout), [this] {
    if (owner == nullptr) {
      --board.lingering;
      board.connections.erase(std::uint32_t{local_id});
      return;
    }
    EnterIdle();
    Notify(TimewaitExit{});
  });
}

void Connection::Notify(const Event& event) const {
  // A share of its own keeps the handler alive if it replaces itself or destroys the id.
  if (const std::shared_ptr<Handler> running = handler) (*running)(event);
}

}  // namespace portcap::ib
