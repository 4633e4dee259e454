// An id's life, its options, and the calls that it passes to its handshake.

#include "portcap/cma/id.h"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/multicast.h"
#include "portcap/cma/request_dispatcher.h"

namespace portcap::cma {

// Not in the anonymous namespace, where NameOf would not look.
static constexpr auto NamesOf(Id::State) {
  using enum Id::State;
  return std::to_array<Named<Id::State>>({{kIdle, "unbound"},
                                          {kBound, "bound"},
                                          {kResolvingAddress, "resolving an address"},
                                          {kAddressResolved, "resolved to an address"},
                                          {kResolvingRoute, "resolving a route"},
                                          {kRouteResolved, "resolved to a route"},
                                          {kListening, "listening"},
                                          {kConnecting, "connecting"},
                                          {kRemoved, "without its device"}});
}

Id::Id(HostContext& context, Addressing ends)
    : context_(context),
      serial_(context.ids_made++),
      first_psn_(context.random() & 0xffffff),
      ends_(std::move(ends)) {
  context_.ids.emplace(serial_, this);
}

Id::~Id() {
  Release();
  context_.ids.erase(serial_);
}

void Id::Release() {
  if (on_request_) {
    auto entry = context_.listeners.lower_bound(ends_.source.port());
    while (entry->second != this) ++entry;
    context_.listeners.erase(entry);
    on_request_ = nullptr;
    tcp_listener_.reset();
  }
  pending_ = {};
  handshake_.reset();
  lease_.reset();
  ends_.cm_port = nullptr;
}

Result<void> Id::Expect(State state) const {
  if (state_ == state) return {};
  return ErrnoError(EINVAL, fmt::format("the id is {}, and this call is for one that is {}",
                                        NameOf(state_), NameOf(state)));
}

void Id::Enter(State state, CmEventType type, int status) {
  state_ = state;
  handler_({.type = type, .status = status});
}

Result<void> Id::SetAckTimeout(std::uint8_t timeout) {
  if (ends_.qp_type != QpType::kRc && ends_.qp_type != QpType::kXrcSend) {
    return ErrnoError(EINVAL, "only RC and sending XRC QPs have an ACK time-out");
  }
  traffic_.ack_timeout = timeout;
  return {};
}

Result<void> Id::SetReuseAddress(bool reuse) {
  if (!reuse || state_ == State::kListening) PORTCAP_TRY(Expect(State::kIdle));
  ends_.reuse_address = reuse;
  return {};
}

Result<void> Id::SetOneFamily(bool one_family) {
  if (state_ != State::kIdle) PORTCAP_TRY(Expect(State::kBound));
  ends_.one_family = one_family;
  one_family_chosen_ = true;
  return {};
}

Result<void> Id::Listen(std::uint32_t backlog, RequestHandler on_request) {
  room_ = backlog;
  if (state_ == State::kIdle) PORTCAP_TRY(Bind(SocketAddress::Any(Family::kInet)));
  PORTCAP_TRY(Expect(State::kBound));
  if (ends_.reuse_address) PORTCAP_TRY(lease_->CheckExclusive());
  ends_.reuse_address = false;
  PORTCAP_TRY(CheckTcpBind(context_, ends_));
  if (UsesTcp(context_, ends_)) {
    tcp_listener_ = PORTCAP_TRY(context_.network.Listen(ends_.source.endpoint(), ends_.one_family));
  }

  const std::uint16_t number = ends_.source.port();
  const auto [first, last] = context_.listeners.equal_range(number);
  const auto older = std::find_if(
      first, last, [&](const auto& other) { return lease_->IsNewerThan(*other.second->lease_); });
  context_.listeners.emplace_hint(older, number, this);
  on_request_ = std::move(on_request);
  state_ = State::kListening;
  return {};
}

Result<void> Id::Connect(const Parameters& parameters) {
  PORTCAP_TRY(Expect(State::kRouteResolved));
  const auto connect = port()->Has(Cap::kIbCm) ? ConnectOverIb : ConnectOverIwarp;
  handshake_ = PORTCAP_TRY(connect(LendToHandshake(), parameters));
  state_ = State::kConnecting;
  return {};
}

Result<Handshake*> Id::CurrentHandshake() const {
  PORTCAP_TRY(Expect(State::kConnecting));
  return handshake_.get();
}

Result<void> Id::RejectOnFailure(Result<void> outcome) {
  if (!outcome) std::ignore = Reject(ib::RejectReason::kConsumerDefined, {});
  return outcome;
}

Result<void> Id::Accept(const Parameters& parameters) {
  return RejectOnFailure(PORTCAP_TRY(CurrentHandshake())->Accept(parameters));
}

Result<void> Id::Confirm() { return RejectOnFailure(PORTCAP_TRY(CurrentHandshake())->Confirm()); }

Result<void> Id::Reject(ib::RejectReason reason, ByteView private_data) {
  return PORTCAP_TRY(CurrentHandshake())->Reject(reason, private_data);
}

// Here and in Notify, Linux lets a listener pass where its CM has nothing to do.
Result<void> Id::Disconnect() {
  if (state_ == State::kListening && port() != nullptr && port()->Has(Cap::kIbCm)) return {};
  return PORTCAP_TRY(CurrentHandshake())->Disconnect();
}

Result<void> Id::Notify(QpEvent notice) {
  if (state_ == State::kListening && port() != nullptr && !port()->Has(Cap::kIbCm)) return {};
  return PORTCAP_TRY(CurrentHandshake())->Notify(notice);
}

Result<ib_uverbs_qp_attr> Id::QpAttributes(std::uint32_t state) {
  if (port() == nullptr) return ErrnoError(EINVAL, "the id is on no port yet");
  const bool ib_cm = port()->Has(Cap::kIbCm);
  if (state_ == State::kListening && (!ib_cm || ends_.qp_type != QpType::kUd)) {
    return ErrnoError(EINVAL, "a listener has no QP");
  }
  ib_uverbs_qp_attr attributes = PORTCAP_TRY(handshake_ ? handshake_->QpAttributes(state)
                                                        : InitialQpAttributes(context_, ends_));
  attributes.qp_state = state;
  if (ib_cm && state == IBV_QPS_RTR) attributes.rq_psn = first_psn_;
  if ((attributes.qp_attr_mask & IBV_QP_TIMEOUT) != 0) {
    attributes.timeout = traffic_.ack_timeout.value_or(attributes.timeout);
  }
  return attributes;
}

Result<Id::Membership> Id::Join(const SocketAddress& group, Handler on_answer, bool send_only) {
  if (state_ != State::kBound) PORTCAP_TRY(Expect(State::kAddressResolved));
  if (port() == nullptr || ends_.qp_type != QpType::kUd) {
    return ErrnoError(EINVAL, "only a datagram id that is on a port can join a group");
  }
  auto [event, place] = PORTCAP_TRY(JoinGroup(context_, ends_, group, send_only));
  return Membership{
      context_.timer_queue.After({}, std::bind_front(std::move(on_answer), std::move(event))),
      std::move(place)};
}

}  // namespace portcap::cma
