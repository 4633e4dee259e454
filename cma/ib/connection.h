#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>

#include "portcap/cma/ib/agent.h"
#include "portcap/cma/ib/listeners.h"
#include "portcap/cma/ib/route.h"

namespace portcap::ib {

// What the handshake settles for the QP, from this side.
struct Terms {
  Transport transport = Transport::kRc;
  bool connector = false;  // This side sent the REQ.
  std::uint8_t mtu = 0;
  std::uint8_t responder_resources = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t retry_count = 0;
  std::uint8_t rnr_retry_count = 0;
  std::uint8_t peer_ack_delay = 0;
  std::uint32_t local_qp = 0;
  std::uint32_t remote_qp = 0;
  std::uint32_t receive_psn = 0;
  std::uint32_t send_psn = 0;

  bool xrc_initiator() const { return transport == Transport::kXrc && connector; }
  bool xrc_target() const { return transport == Transport::kXrc && !connector; }
};

// How long to wait for an answer, and how often to ask again.
struct RetryPolicy {
  Duration timeout{};
  int retries = 0;
};

// All that an agent knows of one id. It outlives the Id for the rest of its timewait.
struct Connection {
  // A message that awaits its answer.
  struct PendingRequest {
    Mad mad;
    RetryPolicy retry_policy;  // What is left of it.
    TimedOut failure;
  };

  // Tells one peer's SIDR_REQ from all others.
  using LookupKey = std::tuple<std::uint32_t, std::uint16_t, Gid>;

  template <std::same_as<State>... States>
  bool In(States... states) const {
    return ((state == states) || ...);
  }
  template <std::same_as<LapState>... States>
  bool InLap(States... states) const {
    return state == State::kEstablished && ((lap_state == states) || ...);
  }
  bool AwaitsRep() const { return In(State::kReqSent, State::kMraReqReceived); }
  bool OwesRep() const { return In(State::kReqReceived, State::kMraReqSent); }
  bool AwaitsRtu() const { return In(State::kRepSent, State::kMraRepReceived); }
  bool OwesRtu() const { return In(State::kRepReceived, State::kMraRepSent); }
  bool AwaitsApr() const { return InLap(LapState::kSent, LapState::kMraReceived); }
  bool OwesApr() const { return InLap(LapState::kReceived, LapState::kMraSent); }
  bool BetweenLaps() const { return InLap(LapState::kUnused, LapState::kIdle); }

  // The peer's message that this side has yet to answer.
  Answered Unanswered() const;

  // The error for a call that the state does not allow. `action` completes "cannot ...".
  Error Cannot(std::string_view action) const;

  // The one that is proposed, else the one that is agreed, else one that does not exist.
  Route Alternate() const;

  // A message that starts a transaction, and one within the peer's or the last.
  Message Opening(Body body) const;
  Message Following(Body body) const;
  Mra LastMra() const;

  void Send(const Mad& mad) const;
  Result<void> Send(const Message& message) const;

  // Sends the message until `StopRetrying`, or until the retries run out and the handler hears
  // `failure`.
  void SendRequest(const Mad& mad, TimedOut failure);
  void WaitLonger(Duration timeout);  // From now, and for each remaining try.
  void StopRetrying();

  // Makes this the one connection of the peer's id and QP; neither may have another.
  void Claim(Guid guid, std::uint32_t id, std::uint32_t qp_number);

  // Leaves nothing of an earlier use behind.
  void StartOver(Route new_route, RetryPolicy new_policy);

  void EndLap(bool accepted);
  void EnterIdle();
  void EnterTimewait();

  // The connection may be gone afterwards.
  void Notify(const Event& event) const;

  AgentState& board;
  const std::uint32_t local_id;
  std::uint32_t remote_id = 0;
  Id* owner = nullptr;  // Null once destroyed.
  std::shared_ptr<Handler> handler;

  State state = State::kIdle;
  LapState lap_state = LapState::kUnused;
  Services services;  // A listener's, or the one that a SIDR_REQ asked for.
  std::uint64_t transaction = 0;
  std::optional<Guid> claimed;  // The peer's device, while the agent finds this by it.
  std::optional<LookupKey> lookup;
  Terms terms;

  Route route;
  std::unique_ptr<Route> alternate;
  std::unique_ptr<Route> proposed;  // By a LAP that has no APR yet.

  // Of the last MRA, RTU or DREP, to answer a duplicate with.
  Bytes last_private_data;
  std::uint8_t service_timeout = 0;

  RetryPolicy retry_policy;
  std::unique_ptr<PendingRequest> pending_request;
  Timer timer;   // For the question, or for timewait.
  Timer notice;  // For the event that follows NotifyEstablished.
};

}  // namespace portcap::ib
