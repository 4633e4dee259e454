// What each message does on arrival. One that does not fit its id's state is dropped. A handler may
// destroy anything, so calling it is always the last step.

#include "portcap/cma/ib/agent.h"
#include "portcap/cma/ib/agent_state.h"
#include "portcap/wire/ib/info.h"

namespace portcap::ib {
namespace {

Connection* Find(const AgentState::ByPeer& table, Guid guid, std::uint32_t number) {
  const auto found = table.find({guid, number});
  return found == table.end() ? nullptr : found->second;
}

// A REJ that offers the sender another GID.
Rej OfferGid(RejectReason reason, const Gid& gid) {
  return {.reason = reason, .additional_info = *EncodeInfo(InfoKindOf(reason), gid)};
}

class Arrival {
 public:
  Arrival(AgentState& board, const PathRecord& way_back, const Message& message)
      : board_(board), way_back_(way_back), message_(message) {}

  void operator()(const Req& req) const {
    if (const Connection* known = Find(board_.by_peer_id, req.ca_guid, message_.local_id)) {
      if (known->In(State::kMraReqSent)) Reply(known->Following(known->LastMra()));
      return;
    }
    if (RefuseStale(req.ca_guid, req.qp_number, Answered::kReq)) return;

    auto [id, connection] = board_.Create();
    Adopt(req, connection);
    const std::optional<Rej> bad_path = TakePaths(req, connection);
    const auto heard = board_.listeners.Find(req.service_id);
    if (heard && !bad_path) return (*heard)({std::move(id), req, connection.route.path});
    (void)id->SendRej(heard ? *bad_path : Rej{.reason = RejectReason::kInvalidServiceId});
  }

  void operator()(const Mra& mra) const {
    Connection* connection = mra.answered == Answered::kReq ? Addressee(0) : Addressee();
    if (connection == nullptr) return;
    if (mra.answered == Answered::kReq && connection->In(State::kReqSent)) {
      connection->state = State::kMraReqReceived;
    } else if (mra.answered == Answered::kRep && connection->In(State::kRepSent)) {
      connection->state = State::kMraRepReceived;
    } else if (mra.answered == Answered::kOther && connection->InLap(LapState::kSent)) {
      connection->lap_state = LapState::kMraReceived;
    } else {
      return;
    }
    connection->WaitLonger(TimeOf(mra.service_timeout) + TimeOf(connection->route.ack_timeout));
    connection->Notify(mra);
  }

  void operator()(const Rej& rej) const {
    Connection* connection = Rejected(rej);
    if (connection == nullptr) return;
    const bool early = connection->AwaitsRep() || connection->OwesRep() || connection->AwaitsRtu();
    const bool late = connection->OwesRtu() || connection->In(State::kDreqSent) ||
                      connection->InLap(LapState::kUnused, LapState::kSent);
    if (!early && !late) return;
    if (late || rej.reason == RejectReason::kStaleConnection) {
      connection->EnterTimewait();
    } else {
      connection->EnterIdle();
    }
    connection->Notify(rej);
  }

  void operator()(Rep rep) const {
    Connection* connection = Addressee(0);
    if (connection == nullptr) return RepeatAnswerToRep();
    if (!connection->AwaitsRep()) return;
    if (connection->terms.xrc_initiator()) rep.qp_number = rep.ee_context;
    if (Find(board_.by_peer_id, rep.ca_guid, message_.local_id) != nullptr) return;
    if (RefuseStale(rep.ca_guid, rep.qp_number, Answered::kRep)) return;
    Adopt(rep, *connection);
    connection->Notify(std::move(rep));
  }

  void operator()(const Rtu& rtu) const {
    Connection* connection = Addressee();
    if (connection == nullptr || !connection->AwaitsRtu()) return;
    connection->StopRetrying();
    connection->state = State::kEstablished;
    connection->Notify(rtu);
  }

  void operator()(const Dreq& dreq) const {
    Connection* connection = Addressee();
    if (connection == nullptr) return Reply(Drep{});
    if (dreq.remote_qp_number != connection->terms.local_qp) return;
    if (connection->In(State::kTimewait)) {
      return Reply(connection->Following(Drep{connection->last_private_data}));
    }
    if (!connection->AwaitsRtu() && !connection->In(State::kEstablished, State::kDreqSent)) return;
    connection->StopRetrying();
    connection->state = State::kDreqReceived;
    connection->transaction = message_.transaction;
    connection->Notify(dreq);
  }

  void operator()(const Drep& drep) const {
    Connection* connection = Addressee();
    if (connection == nullptr || !connection->In(State::kDreqSent, State::kDreqReceived)) return;
    connection->EnterTimewait();
    connection->Notify(drep);
  }

  void operator()(const Lap& lap) const {
    Connection* connection = Addressee();
    if (connection == nullptr || board_.port.Has(Cap::kEthAh)) return;
    if (connection->InLap(LapState::kMraSent)) {
      return Reply(connection->Following(connection->LastMra()));
    }
    if (!connection->BetweenLaps()) return;
    if (lap.remote_qp_number != connection->terms.local_qp) {
      return Reply(Apr{.status = AprStatus::kInvalidQpNumber});
    }
    auto route = RouteOf(lap.alternate, connection->route.path.pkey, connection->terms.mtu);
    if (!route) return Reply(Apr{.status = AprStatus::kInvalidGid});
    connection->proposed = std::make_unique<Route>(*std::move(route));
    connection->lap_state = LapState::kReceived;
    connection->transaction = message_.transaction;
    connection->Notify(lap);
  }

  void operator()(const Apr& apr) const {
    Connection* connection = Addressee();
    if (connection == nullptr || !connection->AwaitsApr()) return;
    connection->EndLap(apr.status == AprStatus::kSuccess);
    connection->Notify(apr);
  }

  void operator()(const SidrReq& req) const {
    const Connection::LookupKey key{message_.local_id, way_back_.remote_lid, way_back_.remote_gid};
    if (!board_.lookups.insert(key).second) return;
    auto [id, connection] = board_.Create();
    connection.state = State::kSidrReqReceived;
    connection.lookup = key;
    connection.remote_id = message_.local_id;
    connection.transaction = message_.transaction;
    connection.services.id = req.service_id;
    connection.route = RouteBack();
    const auto heard = board_.listeners.Find(req.service_id);
    if (heard) return (*heard)({std::move(id), req, way_back_});
    (void)id->SendSidrRep({.status = SidrStatus::kUnsupported});
  }

  void operator()(const SidrRep& rep) const {
    Connection* connection = Live(message_.local_id);
    if (connection == nullptr || !connection->In(State::kSidrReqSent)) return;
    connection->EnterIdle();
    connection->Notify(rep);
  }

 private:
  Connection* Live(std::uint32_t local_id) const {
    const auto found = board_.connections.find(local_id);
    if (found == board_.connections.end() || found->second.owner == nullptr) return nullptr;
    return &found->second;
  }

  // The id that the message names, if it knows its peer by `peer_id`: 0 before it has a REP.
  Connection* Addressee(std::uint32_t peer_id) const {
    Connection* connection = Live(message_.remote_id);
    return connection != nullptr && connection->remote_id == peer_id ? connection : nullptr;
  }
  Connection* Addressee() const { return Addressee(message_.local_id); }

  Connection* Rejected(const Rej& rej) const {
    if (rej.reason != RejectReason::kTimeout) {
      return rej.answered == Answered::kReq ? Addressee(0) : Addressee();
    }
    // A peer that gives up may never have learnt our id.
    const Info guid = DecodeInfo(InfoKind::kCaGuid, rej.additional_info).value_or(Guid{});
    return Find(board_.by_peer_id, std::get<Guid>(guid), message_.local_id);
  }

  // Replies hold only data that has fitted a message before.
  void Reply(const Message& reply) const { board_.Send(way_back_, *Encode(reply)); }
  void Reply(Body body) const {
    Reply({message_.transaction, message_.remote_id, message_.local_id, std::move(body)});
  }

  // A peer that offers a QP which is still connected here has forgotten that connection.
  bool RefuseStale(Guid guid, std::uint32_t qp_number, Answered answered) const {
    const Connection* old = Find(board_.by_peer_qp, guid, qp_number);
    if (old == nullptr) return false;
    Reply(Rej{.reason = RejectReason::kStaleConnection, .answered = answered});
    if (old->In(State::kEstablished)) (void)old->owner->SendDreq();
    return true;
  }

  void RepeatAnswerToRep() const {
    const Connection* connection = Addressee();
    if (connection == nullptr) return;
    if (connection->In(State::kEstablished)) {
      Reply(connection->Following(Rtu{connection->last_private_data}));
    } else if (connection->In(State::kMraRepSent)) {
      Reply(connection->Following(connection->LastMra()));
    }
  }

  void Adopt(const Req& req, Connection& connection) const {
    connection.StartOver(RouteBack(), {TimeOf(req.local_response_timeout), req.max_cm_retries});
    connection.state = State::kReqReceived;
    connection.transaction = message_.transaction;
    connection.terms = {.transport = req.transport,
                        .mtu = req.mtu,
                        .responder_resources = req.initiator_depth,
                        .initiator_depth = req.responder_resources,
                        .retry_count = req.retry_count,
                        .rnr_retry_count = req.rnr_retry_count,
                        .send_psn = req.starting_psn};
    connection.Claim(req.ca_guid, message_.local_id, req.qp_number);
  }

  void Adopt(const Rep& rep, Connection& connection) const {
    connection.StopRetrying();
    connection.state = State::kRepReceived;
    connection.terms.responder_resources = rep.initiator_depth;
    connection.terms.initiator_depth = rep.responder_resources;
    connection.terms.rnr_retry_count = rep.rnr_retry_count;
    connection.terms.peer_ack_delay = rep.target_ack_delay;
    connection.terms.send_psn = rep.starting_psn;
    connection.route.AllowFor(rep.target_ack_delay);
    if (connection.alternate) connection.alternate->AllowFor(rep.target_ack_delay);
    connection.Claim(rep.ca_guid, message_.local_id, rep.qp_number);
  }

  // Good for answers, but not for a QP.
  Route RouteBack() const {
    return {.path = way_back_, .port_number = static_cast<std::uint8_t>(board_.port.number)};
  }

  Result<Route> RouteOf(const WirePath& wire, Pkey pkey, std::uint8_t mtu) const {
    PathRecord path = FromWire(board_.port, wire, way_back_);
    path.pkey = pkey;
    path.mtu = mtu;
    return FindRoute(board_.port, path);
  }

  // Or says why not. Linux blames the GID for an unknown pkey too.
  std::optional<Rej> TakePaths(const Req& req, Connection& connection) const {
    const Port& port = board_.port;
    auto primary = RouteOf(req.primary, req.pkey, req.mtu);
    if (!primary) {
      if (port.gids.empty()) return Rej{.reason = RejectReason::kInvalidGid};
      return OfferGid(RejectReason::kInvalidGid, port.gids.front().gid);
    }
    connection.route = *std::move(primary);
    connection.route.path.hop_limit = HopLimitBack();
    if (!req.alternate) return std::nullopt;
    auto alternate = RouteOf(*req.alternate, req.pkey, req.mtu);
    if (!alternate) {
      return OfferGid(RejectReason::kInvalidAlternateGid, connection.route.path.local_gid);
    }
    connection.alternate = std::make_unique<Route>(*std::move(alternate));
    return std::nullopt;
  }

  std::uint8_t HopLimitBack() const {
    constexpr std::uint8_t kUnlimited = 255;
    constexpr std::uint64_t kLinkLocal = 0xfe80ULL << 48;
    if (!board_.port.Has(Cap::kEthAh)) return way_back_.hop_limit > 0 ? kUnlimited : 0;
    // Such a GID holds its MAC, so Linux looks at no route.
    const bool unrouted = way_back_.gid_type == GidType::kRoceV1 &&
                          way_back_.remote_gid.subnet_prefix() == kLinkLocal;
    return unrouted ? kUnlimited : board_.options.ip_hop_limit;
  }

  AgentState& board_;
  const PathRecord& way_back_;
  const Message& message_;
};

}  // namespace

void Agent::Receive(const Datagram& datagram) {
  const Result<Message> message = Decode(datagram.mad);
  if (message) std::visit(Arrival(*board_, datagram.path, *message), message->body);
}

}  // namespace portcap::ib
