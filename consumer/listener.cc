#include "portcap/consumer/listener.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/lookup.h"
#include "portcap/base/text.h"
#include "portcap/consumer/connect/bind.h"
#include "portcap/consumer/connect/candidates.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/data/connection_state.h"
#include "portcap/consumer/events/group_state.h"
#include "portcap/consumer/events/resource_cache.h"
#include "portcap/consumer/events/wait_set_fd.h"

namespace portcap {
namespace {

Address WildcardFor(const Address& address) { return IpAddress{.family = FamilyOf(address)}; }

// Whether the host may yet come to serve it.
bool IsTransient(const Error& error) {
  return error.code == ErrorCode::kNoRdmaPort || error.code == ErrorCode::kAddressNotLocal;
}

}  // namespace

class Listener::State {
 public:
  State(Environment environment, HostWatch watch, std::shared_ptr<Channel> channel)
      : environment_(std::move(environment)),
        watch_(std::move(watch)),
        channel_(std::move(channel)) {}

  Result<void> Open(std::span<const Endpoint> locals) {
    for (const Endpoint& local : locals) {
      bound_ids_.push_back({{AsLocalIp(watch_.host(), local.address), local.port}});
    }
    Error failure{.code = ErrorCode::kInvalidArgument,
                  .cause = "there is no address to listen on",
                  .remedy = "give at least one"};
    for (BoundId& bound_id : bound_ids_) {
      const Result<void> opened = Open(bound_id);
      if (opened) continue;
      failure = opened.error();
      if (!IsTransient(failure)) return failure;
    }
    if (endpoints().empty()) return failure;
    return {};
  }

  std::vector<Endpoint> endpoints() const {
    std::vector<Endpoint> served;
    for (const BoundId& bound_id : bound_ids_) {
      if (bound_id.id) served.push_back(bound_id.local);
    }
    return served;
  }

  Result<std::optional<Request>> Poll() {
    if (watch_.needs_refresh()) watch_.Refresh();
    if (looked_at_ != watch_.generation()) {
      looked_at_ = watch_.generation();
      for (BoundId& bound_id : bound_ids_) std::ignore = Open(bound_id);  // Or at the next change.
    }
    while (const std::optional<CmEvent> event = PORTCAP_TRY(TakeEvent(*channel_))) {
      if (event->type == CmEventType::kDeviceRemoval) PORTCAP_TRY(Close(event->id));
      if (event->type != CmEventType::kConnectRequest) continue;
      Result<Request> request = TakeRequest(*event);
      if (request && !Admits(*request)) continue;
      if (request) return *std::move(request);
      Error error = request.error();
      error.code = ErrorCode::kRejected;
      error.cause = "a request had to be refused: " + error.cause;
      return error;
    }
    return std::nullopt;
  }

  WaitSet wait_set() const {
    WaitSet wait_set;
    wait_set.fds.Add(channel_->ready_fd(), channel_);
    watch_.AddTo(wait_set);
    if (looked_at_ != watch_.generation()) wait_set.WakeAfter(Duration::zero());
    return wait_set;
  }

  const Environment& environment() const { return environment_; }

 private:
  struct BoundId {
    Endpoint local;
    std::shared_ptr<CmId> id;  // Null while it is not served.
  };

  // No request ever arrives at a loopback address. It takes a wildcard, and so do those beside it.
  Endpoint BoundFor(const Endpoint& local) const {
    const bool wide = std::ranges::any_of(bound_ids_, [&](const BoundId& other) {
      return IsLoopback(other.local.address) && other.local.port == local.port &&
             FamilyOf(other.local.address) == FamilyOf(local.address);
    });
    return {wide ? WildcardFor(local.address) : local.address, local.port};
  }

  Result<void> Open(BoundId& bound_id) {
    const Endpoint bound = BoundFor(bound_id.local);
    for (const BoundId& other : bound_ids_) {
      if (other.id && BoundFor(other.local) == bound) bound_id.id = other.id;
    }
    if (bound_id.id) return {};
    CmId id = PORTCAP_TRY(CmId::Create(channel_));
    // One id for each family: siw cannot take IPv4 requests on an IPv6 wildcard.
    PORTCAP_TRY(id.RestrictToFamily());
    PORTCAP_TRY(Bind(id, bound, watch_.host()));
    PORTCAP_TRY(Listen(id, bound, watch_.host()));
    const CmBinding binding = PORTCAP_TRY(id.QueryBinding());
    for (BoundId& each : bound_ids_) {
      if (each.local.port != 0) continue;
      each.local.port = Endpoint::FromSockaddr(binding.source).value_or(bound).port;
    }
    bound_id.id = std::make_shared<CmId>(std::move(id));
    return {};
  }

  Result<void> Close(std::uint32_t id) {
    const auto bound_id = std::ranges::find_if(
        bound_ids_, [&](const BoundId& each) { return each.id && each.id->number() == id; });
    if (bound_id == bound_ids_.end()) return {};
    bound_id->id.reset();
    looked_at_.reset();  // Another device may serve it already.
    return Error{
        .code = ErrorCode::kDeviceRemoved,
        .cause = fmt::format("the device behind {} was removed", bound_id->local.ToString()),
        .remedy = "keep waiting: the listener takes the address up again when it can"};
  }

  // A wildcard that stands in for a loopback address lets in more than was asked for.
  bool Admits(const Request& request) const {
    const Address& local = request.path().source;
    return std::ranges::any_of(bound_ids_, [&](const BoundId& bound_id) {
      const Address& wanted = bound_id.local.address;
      if (FamilyOf(wanted) != FamilyOf(local)) return false;
      if (IsLoopback(wanted)) return IsOwnAddress(watch_.host(), request.peer().address);
      return BoundFor(bound_id.local) == bound_id.local || IsSame(wanted, local);
    });
  }

  Result<Request> TakeRequest(const CmEvent& event) {
    IdEventQueue cm_events =
        PORTCAP_TRY(IdEventQueue::Adopt(environment_, CmId::Adopt(channel_, event)));
    const CmBinding binding = PORTCAP_TRY(cm_events.id().QueryBinding());
    const auto find = [&] {
      return environment_.resource_cache->PathsOn(watch_.shared_host())->Of(binding);
    };
    Result<SharedPath> path = find();
    // A request may come over a device or a GID before we have heard of it.
    if (!path || !(*path)->gid) {
      watch_.Refresh();
      path = find();
    }
    ConnectionParts parts{environment_, watch_, std::move(cm_events), PORTCAP_TRY(path),
                          *Endpoint::FromSockaddr(binding.destination)};
    parts.local_port = Endpoint::FromSockaddr(binding.source).value_or(Endpoint{}).port;
    CmParameters offer = Trimmed(event, parts.path->port).parameters;
    if (parts.path->port.Has(Cap::kIwCm)) {
      parts.peer_probe_byte = ProbeByte::RemoveOffer(offer.private_data);
    }
    return Request(std::make_unique<ConnectionState>(std::move(parts)), std::move(offer));
  }

  Environment environment_;
  HostWatch watch_;
  std::optional<std::uint64_t> looked_at_ =
      watch_.generation();  // For addresses that could be bound.
  std::shared_ptr<Channel> channel_;
  std::vector<BoundId> bound_ids_;
};

Listener::Listener(std::unique_ptr<State> state) : state_(std::move(state)) {}
Listener::Listener(Listener&&) noexcept = default;
Listener& Listener::operator=(Listener&&) noexcept = default;
Listener::~Listener() = default;

Result<Listener> Listener::Open(std::string_view local, const Environment& environment) {
  const HostWatch watch = PORTCAP_TRY(HostWatch::Start(environment.host));
  return Open(PORTCAP_TRY(LookUpEndpoint(local, watch.host().links)), environment);
}

Result<Listener> Listener::Open(std::span<const Endpoint> locals, const Environment& environment) {
  const HostWatch watch = PORTCAP_TRY(HostWatch::Start(environment.host));
  // The number that the first address is given may be taken for another, or in TCP, which siw
  // needs.
  const int tries = std::ranges::count(locals, 0, &Endpoint::port) == std::ssize(locals) ? 16 : 1;
  for (int i = 1;; ++i) {
    auto state =
        std::make_unique<State>(environment, watch, PORTCAP_TRY(environment.channels->Open()));
    const Result<void> opened = state->Open(locals);
    if (opened) return Listener(std::move(state));
    if (opened.error().code != ErrorCode::kAddressInUse || i == tries) return opened.error();
  }
}

std::vector<Endpoint> Listener::endpoints() const { return state_->endpoints(); }

Result<Request> Listener::AwaitRequest(const Wait& wait) {
  Waiter waiter(wait, *state_->environment().clock);
  while (true) {
    if (std::optional<Request> request = PORTCAP_TRY(PollRequest())) return *std::move(request);
    if (PORTCAP_TRY(state_->wait_set().Sleep(waiter))) continue;
    return Error{.code = ErrorCode::kTimedOut,
                 .cause = fmt::format("no request came within {}", FormatDuration(wait.timeout)),
                 .remedy = "start a client, or wait longer"};
  }
}

Result<std::optional<Request>> Listener::PollRequest() {
  Result<std::optional<Request>> request = state_->Poll();
  if (member_) PORTCAP_TRY(member_->Watch(state_->wait_set()));
  if (!wait_set_fd_) return request;
  WaitSet wait_set = state_->wait_set();
  PORTCAP_TRY(wait_set_fd_->Watch(wait_set));
  return request;
}

Result<int> Listener::fd() {
  if (member_) return PolledByGroup();
  return WaitSetFd::FdOf(wait_set_fd_);
}

Result<void> Listener::JoinGroup(const PollGroup& group, std::uint64_t tag) {
  PORTCAP_TRY(GroupState::Of(group)->CheckIsOf(state_->environment()));
  member_ = std::make_unique<GroupMember>(GroupState::Of(group), tag);
  return {};
}

}  // namespace portcap
