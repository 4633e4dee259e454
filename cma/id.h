#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "portcap/cma/addressing.h"
#include "portcap/cma/event.h"
#include "portcap/cma/handshake.h"
#include "portcap/cma/host_context.h"
#include "portcap/cma/route.h"

namespace portcap::cma {

struct FirstHop;

// An rdma_cm id. A refused call has Linux's errno in `os_error`. Events come only from the timer
// queue and from the manager, never from inside a call. Must not outlive its manager.
class Id {
 public:
  enum class State {
    kIdle,
    kBound,
    kResolvingAddress,
    kAddressResolved,
    kResolvingRoute,
    kRouteResolved,
    kListening,
    kConnecting,  // And all that follows, which is the handshake's affair.
    kRemoved,     // Its device has gone.
  };

  // Takes a request's new id, which has no handler yet. Dropping that refuses the peer.
  using RequestHandler = std::function<void(std::unique_ptr<Id>, const Event&)>;

  Id(HostContext& context, Addressing ends);
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id();

  State state() const { return state_; }
  const Addressing& ends() const { return ends_; }
  const Port* port() const { return ends_.cm_port != nullptr ? &ends_.cm_port->port : nullptr; }

  // Must be called before the timer queue next moves.
  void SetHandler(Handler handler) { handler_ = std::move(handler); }
  void AllowLowPorts() { privileged_ = true; }

  void SetTypeOfService(std::uint8_t type) { traffic_.type_of_service = type; }
  Result<void> SetAckTimeout(std::uint8_t timeout);
  Result<void> SetReuseAddress(bool reuse);
  Result<void> SetOneFamily(bool one_family);

  Result<void> Bind(const SocketAddress& source);

  // These are answered by an event. A bound id ignores `source`.
  Result<void> ResolveAddress(const std::optional<SocketAddress>& source, SocketAddress destination,
                              Duration timeout);
  Result<void> ResolveRoute(Duration timeout);
  Result<void> Connect(const Parameters& parameters);

  // In place of ResolveRoute, and with no event.
  Result<void> SetRoute(const Route& route);

  // `backlog` is how many requests may be handed over before MakeRoom is called for one.
  Result<void> Listen(std::uint32_t backlog, RequestHandler on_request);
  void MakeRoom() { ++room_; }

  // A failure of either of these two rejects the peer.
  Result<void> Accept(const Parameters& parameters);
  Result<void> Confirm();  // Answers CONNECT_RESPONSE.

  Result<void> Reject(ib::RejectReason reason, ByteView private_data);
  Result<void> Disconnect();
  Result<void> Notify(QpEvent notice);

  // What to give ibv_modify_qp to reach an ibv_qp_state.
  Result<ib_uverbs_qp_attr> QpAttributes(std::uint32_t state);

  // Dropping it leaves the group, and withdraws an answer that has not come yet.
  struct Membership {
    Timer answer;
    std::shared_ptr<void> place;
  };
  Result<Membership> Join(const SocketAddress& group, Handler on_answer, bool send_only = false);

 private:
  friend class Manager;
  friend class RequestDispatcher;

  Result<void> Expect(State state) const;
  Result<Handshake*> CurrentHandshake() const;
  Handshake::Context LendToHandshake() { return {context_, ends_, handler_, first_psn_}; }
  Result<void> RejectOnFailure(Result<void> outcome);

  Result<void> BindFor(const SocketAddress& source, const SocketAddress& destination);
  Result<void> StartResolving(Duration timeout);
  void AwaitNeighbour(const FirstHop& hop, Duration waited, Duration timeout);
  void FinishResolving(const IpAddress& source);
  void Enter(State state, CmEventType type, int status = 0);

  // Gives up all that the id holds on its device.
  void Release();

  HostContext& context_;
  const std::uint64_t serial_;
  const std::uint32_t first_psn_;
  State state_ = State::kIdle;
  bool privileged_ = false;
  bool one_family_chosen_ = false;
  TrafficOptions traffic_;
  Addressing ends_;
  Handler handler_;

  std::unique_ptr<PortNumbers::Lease> lease_;
  Timer pending_;
  std::unique_ptr<Handshake> handshake_;

  RequestHandler on_request_;
  std::shared_ptr<void> tcp_listener_;
  std::uint32_t room_ = 0;
};

}  // namespace portcap::cma
