#include "portcap/consumer/listener.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/lookup.h"
#include "portcap/base/text.h"
#include "portcap/consumer/bind.h"
#include "portcap/consumer/candidates.h"
#include "portcap/consumer/commons.h"
#include "portcap/consumer/explain.h"
#include "portcap/consumer/readiness.h"
#include "portcap/consumer/session.h"

namespace portcap {
namespace {

Address WildcardFor(const Address& address) { return IpAddress{.family = FamilyOf(address)}; }

// Whether the host may yet come to serve it.
bool IsPassing(const Error& error) {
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
      doors_.push_back({{AsLocalIp(watch_.host(), local.address), local.port}});
    }
    Error failure{.code = ErrorCode::kInvalidArgument,
                  .cause = "there is no address to listen on",
                  .remedy = "give at least one"};
    for (Door& door : doors_) {
      const Result<void> opened = Open(door);
      if (opened) continue;
      failure = opened.error();
      if (!IsPassing(failure)) return failure;
    }
    if (endpoints().empty()) return failure;
    return {};
  }

  std::vector<Endpoint> endpoints() const {
    std::vector<Endpoint> served;
    for (const Door& door : doors_) {
      if (door.id) served.push_back(door.local);
    }
    return served;
  }

  Result<std::optional<Request>> Poll() {
    if (watch_.needs_refresh()) watch_.Refresh();
    if (looked_at_ != watch_.generation()) {
      looked_at_ = watch_.generation();
      for (Door& door : doors_) std::ignore = Open(door);  // Or at the next change.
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

  Interest interest() const {
    Interest interest{.fds = {channel_->ready_fd()}};
    watch_.AddTo(interest);
    if (looked_at_ != watch_.generation()) interest.WakeAfter(Duration::zero());
    return interest;
  }

  const Clock& clock() const { return *environment_.clock; }

 private:
  struct Door {
    Endpoint local;
    std::shared_ptr<CmId> id;  // Null while it is not served.
  };

  // No request ever arrives at a loopback address. It takes a wildcard, and so do those beside it.
  Endpoint BoundFor(const Endpoint& local) const {
    const bool wide = std::ranges::any_of(doors_, [&](const Door& other) {
      return IsLoopback(other.local.address) && other.local.port == local.port &&
             FamilyOf(other.local.address) == FamilyOf(local.address);
    });
    return {wide ? WildcardFor(local.address) : local.address, local.port};
  }

  Result<void> Open(Door& door) {
    const Endpoint bound = BoundFor(door.local);
    for (const Door& other : doors_) {
      if (other.id && BoundFor(other.local) == bound) door.id = other.id;
    }
    if (door.id) return {};
    CmId id = PORTCAP_TRY(CmId::Create(channel_));
    // One id for each family: siw cannot take IPv4 requests on an IPv6 wildcard.
    PORTCAP_TRY(id.RestrictToFamily());
    PORTCAP_TRY(Bind(id, bound, watch_.host()));
    PORTCAP_TRY(Listen(id, bound, watch_.host()));
    const CmBinding binding = PORTCAP_TRY(id.QueryBinding());
    for (Door& each : doors_) {
      if (each.local.port != 0) continue;
      each.local.port = Endpoint::FromSockaddr(binding.source).value_or(bound).port;
    }
    door.id = std::make_shared<CmId>(std::move(id));
    return {};
  }

  Result<void> Close(std::uint32_t id) {
    const auto door = std::ranges::find_if(
        doors_, [&](const Door& each) { return each.id && each.id->number() == id; });
    if (door == doors_.end()) return {};
    door->id.reset();
    looked_at_.reset();  // Another device may serve it already.
    return Error{.code = ErrorCode::kDeviceRemoved,
                 .cause = fmt::format("the device behind {} was removed", door->local.ToString()),
                 .remedy = "keep waiting: the listener takes the address up again when it can"};
  }

  // A wildcard that stands in for a loopback address lets in more than was asked for.
  bool Admits(const Request& request) const {
    const Address& local = request.path().source;
    return std::ranges::any_of(doors_, [&](const Door& door) {
      const Address& wanted = door.local.address;
      if (FamilyOf(wanted) != FamilyOf(local)) return false;
      if (IsLoopback(wanted)) return IsOwnAddress(watch_.host(), request.peer().address);
      return BoundFor(door.local) == door.local || IsSame(wanted, local);
    });
  }

  Result<Request> TakeRequest(const CmEvent& event) {
    Mailbox mailbox = PORTCAP_TRY(Mailbox::Adopt(environment_, CmId::Adopt(channel_, event)));
    const CmBinding binding = PORTCAP_TRY(mailbox.id().QueryBinding());
    const auto find = [&] {
      return environment_.commons->PathsOn(watch_.shared_host())->Of(binding);
    };
    Result<SharedPath> path = find();
    // A request may come over a device or a GID before we have heard of it.
    if (!path || !(*path)->gid) {
      watch_.Refresh();
      path = find();
    }
    SessionParts parts{environment_, watch_, std::move(mailbox), PORTCAP_TRY(path),
                       *Endpoint::FromSockaddr(binding.destination)};
    parts.local_port = Endpoint::FromSockaddr(binding.source).value_or(Endpoint{}).port;
    CmParameters offer = Trimmed(event, parts.path->port).parameters;
    if (parts.path->port.Has(Cap::kIwCm)) {
      parts.peer_probe_byte = ProbeByte::RemoveOffer(offer.private_data);
    }
    return Request(std::make_unique<Session>(std::move(parts)), std::move(offer));
  }

  Environment environment_;
  HostWatch watch_;
  std::optional<std::uint64_t> looked_at_ = watch_.generation();  // For doors that could open.
  std::shared_ptr<Channel> channel_;
  std::vector<Door> doors_;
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
  Waiter waiter(wait, state_->clock());
  while (true) {
    if (std::optional<Request> request = PORTCAP_TRY(PollRequest())) return *std::move(request);
    if (PORTCAP_TRY(state_->interest().Sleep(waiter))) continue;
    return Error{.code = ErrorCode::kTimedOut,
                 .cause = fmt::format("no request came within {}", FormatDuration(wait.timeout)),
                 .remedy = "start a client, or wait longer"};
  }
}

Result<std::optional<Request>> Listener::PollRequest() {
  Result<std::optional<Request>> request = state_->Poll();
  if (!readiness_) return request;
  Interest interest = state_->interest();
  PORTCAP_TRY(readiness_->Watch(interest));
  return request;
}

Result<int> Listener::fd() { return Readiness::FdOf(readiness_); }

}  // namespace portcap
