// What the calls on an id do.

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/ib/agent.h"
#include "portcap/cma/ib/agent_state.h"
#include "portcap/wire/ib/info.h"

namespace portcap::ib {
namespace {

constexpr std::uint32_t k24Bits = 0xff'ffff;

Error NoWayLeft() {
  return ErrnoError(EINVAL, "the id has migrated to an alternate path that it never had");
}

Result<void> CheckReq(const Req& req, const PathRecord& path,
                      const std::optional<PathRecord>& alternate) {
  if (req.transport != Transport::kRc && req.transport != Transport::kUc &&
      req.transport != Transport::kXrc) {
    return ErrnoError(EINVAL, "only RC, UC and XRC QPs connect with a REQ");
  }
  if (alternate && (alternate->pkey != path.pkey || alternate->mtu != path.mtu)) {
    return ErrnoError(EINVAL, "the alternate path differs from the primary in pkey or MTU");
  }
  return {};
}

Req CompleteReq(Req req, const AgentState& board, const PathRecord& path,
                const std::optional<PathRecord>& alternate) {
  req.ca_guid = board.guid();
  req.pkey = path.pkey;
  req.mtu = path.mtu;
  req.primary = ToWire(path, board.options.ack_delay);
  req.alternate.reset();
  if (alternate) req.alternate = ToWire(*alternate, board.options.ack_delay);
  if (req.transport == Transport::kXrc) {
    // An XRC initiator only sends.
    req.responder_resources = req.retry_count = req.rnr_retry_count = 0;
    req.srq = false;
  }
  return req;
}

Rep CompleteRep(Rep rep, const Connection& connection) {
  rep.ca_guid = connection.board.guid();
  rep.target_ack_delay = connection.board.options.ack_delay;
  rep.ee_context = 0;
  if (connection.terms.xrc_target()) {
    // An XRC target only receives.
    rep.ee_context = std::exchange(rep.qp_number, 0);
    rep.initiator_depth = 0;
    rep.flow_control = false;
    rep.srq = true;
  }
  return rep;
}

// Tells the peer that the id goes. Each call is allowed in its state, and nobody is left to hear of
// a path that leads nowhere.
void TakeLeave(Id& id, Connection& connection) {
  if (connection.AwaitsRep()) {
    const Bytes guid = *EncodeInfo(InfoKind::kCaGuid, connection.board.guid());
    (void)id.SendRej({.reason = RejectReason::kTimeout, .additional_info = guid});
  } else if (connection.OwesRep() || connection.AwaitsRtu() || connection.OwesRtu()) {
    (void)id.SendRej({.reason = RejectReason::kConsumerDefined});
  } else if (connection.In(State::kSidrReqReceived)) {
    (void)id.SendSidrRep({.status = SidrStatus::kReject});
  } else if (connection.In(State::kDreqReceived)) {
    (void)id.SendDrep();
  } else if (connection.In(State::kEstablished) && !connection.terms.xrc_target()) {
    // An XRC target's QP is shared, and may serve on without this id.
    (void)id.SendDreq();
  }
  if (connection.In(State::kDreqSent)) connection.EnterTimewait();
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only reading the absent side of a Result throws.
Id::~Id() {
  AgentState& board = connection_.board;
  const auto handler = std::move(connection_.handler);  // Freed last: it may own other ids.
  TakeLeave(*this, connection_);
  connection_.owner = nullptr;
  if (connection_.In(State::kTimewait) && board.lingering < Agent::kMaxLingering) {
    ++board.lingering;
    return;
  }
  if (connection_.In(State::kListen)) board.listeners.Remove(connection_.services);
  connection_.EnterIdle();
  board.connections.erase(std::uint32_t{connection_.local_id});
}

State Id::state() const { return connection_.state; }

LapState Id::lap_state() const { return connection_.lap_state; }

void Id::SetHandler(Handler handler) {
  connection_.handler = handler ? std::make_shared<Handler>(std::move(handler)) : nullptr;
}

Result<std::uint64_t> Id::Listen(std::uint64_t service_id, std::uint64_t mask,
                                 RequestHandler heard) {
  if (!connection_.In(State::kIdle)) return connection_.Cannot("listen");
  if (!heard) return ErrnoError(EINVAL, "a listener needs a handler for its requests");
  connection_.services =
      PORTCAP_TRY(connection_.board.listeners.Add({service_id, mask}, std::move(heard)));
  connection_.state = State::kListen;
  return connection_.services.id;
}

Result<void> Id::SendReq(Req req, const PathRecord& path,
                         const std::optional<PathRecord>& alternate) {
  if (!connection_.In(State::kIdle)) return connection_.Cannot("send a REQ");
  PORTCAP_TRY(CheckReq(req, path, alternate));
  const AgentState& board = connection_.board;
  const Terms terms{.transport = req.transport,
                    .connector = true,
                    .mtu = path.mtu,
                    .responder_resources = req.responder_resources,
                    .initiator_depth = req.initiator_depth,
                    .retry_count = req.retry_count,
                    .local_qp = req.qp_number & k24Bits,
                    .receive_psn = req.starting_psn & k24Bits};
  const RetryPolicy retry_policy{
      2 * TimeOf(path.packet_lifetime) + TimeOf(req.remote_response_timeout), req.max_cm_retries};
  const Message message = connection_.Opening(CompleteReq(std::move(req), board, path, alternate));
  const Mad mad = PORTCAP_TRY(Encode(message));
  Route route = PORTCAP_TRY(FindRoute(board.port, path));
  std::unique_ptr<Route> second;
  if (alternate) second = std::make_unique<Route>(PORTCAP_TRY(FindRoute(board.port, *alternate)));

  connection_.StartOver(std::move(route), retry_policy);
  connection_.alternate = std::move(second);
  connection_.terms = terms;
  connection_.transaction = message.transaction;
  connection_.state = State::kReqSent;
  connection_.SendRequest(mad, TimedOut::kReq);
  return {};
}

Result<void> Id::SendRep(Rep rep) {
  if (!connection_.OwesRep()) return connection_.Cannot("send a REP");
  Terms terms = connection_.terms;
  terms.responder_resources = rep.responder_resources;
  terms.initiator_depth = rep.initiator_depth;
  terms.local_qp = rep.qp_number & k24Bits;
  terms.receive_psn = rep.starting_psn & k24Bits;
  const Mad mad =
      PORTCAP_TRY(Encode(connection_.Following(CompleteRep(std::move(rep), connection_))));
  connection_.terms = terms;
  connection_.state = State::kRepSent;
  connection_.SendRequest(mad, TimedOut::kRep);
  return {};
}

Result<void> Id::SendRtu(Rtu rtu) {
  if (!connection_.OwesRtu()) return connection_.Cannot("send an RTU");
  PORTCAP_TRY(connection_.Send(connection_.Following(rtu)));
  connection_.last_private_data = std::move(rtu.private_data);
  connection_.state = State::kEstablished;
  return {};
}

Result<void> Id::SendRej(Rej rej) {
  if (!connection_.AwaitsRep() && !connection_.OwesRep() && !connection_.AwaitsRtu() &&
      !connection_.OwesRtu()) {
    return connection_.Cannot("send a REJ");
  }
  rej.answered = connection_.Unanswered();
  Message message = connection_.Following(std::move(rej));
  if (connection_.In(State::kReqReceived)) message.local_id = 0;  // The peer has not heard of it.
  PORTCAP_TRY(connection_.Send(message));
  if (connection_.AwaitsRtu()) {
    connection_.EnterTimewait();  // The peer's QP may be sending already.
  } else {
    connection_.EnterIdle();
  }
  return {};
}

Result<void> Id::SendDreq(Dreq dreq) {
  if (!connection_.In(State::kEstablished)) return connection_.Cannot("send a DREQ");
  dreq.remote_qp_number = connection_.terms.remote_qp;
  const Mad mad = PORTCAP_TRY(Encode(connection_.Opening(std::move(dreq))));
  if (!connection_.route.exists()) {
    connection_.EnterTimewait();
    return NoWayLeft();
  }
  connection_.state = State::kDreqSent;
  connection_.SendRequest(mad, TimedOut::kDreq);
  return {};
}

Result<void> Id::SendDrep(Drep drep) {
  if (!connection_.In(State::kDreqReceived)) return connection_.Cannot("send a DREP");
  PORTCAP_TRY(connection_.Send(connection_.Following(drep)));
  connection_.EnterTimewait();
  connection_.last_private_data = std::move(drep.private_data);
  if (!connection_.route.exists()) return NoWayLeft();
  return {};
}

Result<void> Id::SendLap(Lap lap, const PathRecord& alternate) {
  if (!connection_.BetweenLaps()) return connection_.Cannot("send a LAP");
  if (!connection_.route.exists()) return NoWayLeft();
  const AgentState& board = connection_.board;
  lap.remote_qp_number = connection_.terms.remote_qp;
  lap.remote_response_timeout = TimeCodeWithin(connection_.retry_policy.timeout);
  lap.alternate = ToWire(alternate, board.options.ack_delay);
  const Mad mad = PORTCAP_TRY(Encode(connection_.Opening(std::move(lap))));
  PathRecord path = alternate;
  path.pkey = connection_.route.path.pkey;  // A LAP cannot change it.
  connection_.proposed = std::make_unique<Route>(PORTCAP_TRY(FindRoute(board.port, path)));
  connection_.proposed->AllowFor(connection_.terms.peer_ack_delay);
  connection_.lap_state = LapState::kSent;
  connection_.SendRequest(mad, TimedOut::kLap);
  return {};
}

Result<void> Id::SendApr(Apr apr) {
  if (!connection_.OwesApr()) return connection_.Cannot("send an APR");
  const bool accepted = apr.status == AprStatus::kSuccess;
  PORTCAP_TRY(connection_.Send(connection_.Following(std::move(apr))));
  connection_.EndLap(accepted);
  return {};
}

Result<void> Id::SendSidrReq(SidrReq req, const PathRecord& path, Duration timeout, int retries) {
  if (!connection_.In(State::kIdle)) return connection_.Cannot("send a SIDR_REQ");
  req.pkey = path.pkey;
  const Mad mad = PORTCAP_TRY(Encode(connection_.Opening(std::move(req))));
  connection_.StartOver(PORTCAP_TRY(FindRoute(connection_.board.port, path)), {timeout, retries});
  connection_.state = State::kSidrReqSent;
  connection_.SendRequest(mad, TimedOut::kSidrReq);
  return {};
}

Result<void> Id::SendSidrRep(SidrRep rep) {
  if (!connection_.In(State::kSidrReqReceived)) return connection_.Cannot("send a SIDR_REP");
  rep.service_id = connection_.services.id;
  PORTCAP_TRY(connection_.Send({.transaction = connection_.transaction,
                                .local_id = connection_.remote_id,
                                .body = std::move(rep)}));
  connection_.EnterIdle();
  return {};
}

Result<void> Id::SendMra(Mra mra, When when) {
  const bool of_lap = connection_.InLap(LapState::kReceived);
  if (!of_lap && !connection_.In(State::kReqReceived, State::kRepReceived)) {
    return connection_.Cannot("send an MRA");
  }
  mra.answered = connection_.Unanswered();
  const Mad mad = PORTCAP_TRY(Encode(connection_.Following(mra)));
  if (when == When::kNow) connection_.Send(mad);
  connection_.service_timeout = mra.service_timeout;
  connection_.last_private_data = std::move(mra.private_data);
  if (of_lap) {
    connection_.lap_state = LapState::kMraSent;
  } else {
    connection_.state = connection_.OwesRep() ? State::kMraReqSent : State::kMraRepSent;
  }
  return {};
}

Result<void> Id::NotifyEstablished() {
  if (connection_.In(State::kEstablished))
    return ErrnoError(EISCONN, "the id is established already");
  if (!connection_.AwaitsRtu()) return connection_.Cannot("become established");
  connection_.StopRetrying();
  connection_.state = State::kEstablished;
  connection_.notice = connection_.board.timer_queue.After({}, [&connection = connection_] {
    if (connection.In(State::kEstablished)) connection.Notify(Established{});
  });
  return {};
}

Result<void> Id::NotifyMigrated() {
  if (!connection_.BetweenLaps()) return connection_.Cannot("migrate");
  connection_.route = connection_.Alternate();
  connection_.lap_state = LapState::kIdle;
  return {};
}

void Id::Ignore() {
  if (connection_.OwesRep()) connection_.EnterIdle();
}

}  // namespace portcap::ib
