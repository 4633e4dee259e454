// An id's way from unbound to a resolved route.

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/attach.h"
#include "portcap/cma/id.h"

namespace portcap::cma {
namespace {

// A silent neighbour is asked three times, a second apart, and once more when time is up.
Duration NextProbe(Duration waited, Duration timeout) {
  constexpr Duration kInterval = std::chrono::seconds(1);
  return waited < 2 * kInterval ? std::min(waited + kInterval, timeout) : timeout;
}

// The wildcard that stands in for a source that was not given.
SocketAddress SourceFor(const SocketAddress& destination) {
  SocketAddress source = SocketAddress::Any(destination.family());
  if (destination.Is(Family::kInet6)) source.SetScope(destination.scope());
  if (destination.Is(Family::kIb)) source.SetPkey(destination.ib().pkey);
  return source;
}

bool IsLinkLocal(const SocketAddress& address) {
  return address.Is(Family::kInet6) && address.ip().IsLinkLocal();
}

}  // namespace

Result<void> Id::Bind(const SocketAddress& source) { return BindFor(source, ends_.destination); }

// The destination counts, since ids with different ones may share an ephemeral port number.
Result<void> Id::BindFor(const SocketAddress& source, const SocketAddress& destination) {
  PORTCAP_TRY(Expect(State::kIdle));
  if (IsLinkLocal(source)) {
    if (source.scope() == 0) return ErrnoError(EINVAL, "a link-local address needs a scope");
    ends_.link = source.ip().scope;
  }
  ends_.source = source;
  if (!source.IsUnspecific()) {
    PORTCAP_TRY(LocateSource(*context_.host, ends_));
    PORTCAP_TRY(AttachBySource(context_, ends_));
  }
  if (!one_family_chosen_ && !source.Is(Family::kIb)) ends_.one_family = source.Is(Family::kInet);
  ends_.destination.CopyAs(source.family(), destination);

  auto lease = context_.numbers.Take(ends_, privileged_);
  if (!lease) {
    ends_.cm_port = nullptr;
    return lease.error();
  }
  lease_ = *std::move(lease);
  state_ = State::kBound;
  return {};
}

Result<void> Id::ResolveAddress(const std::optional<SocketAddress>& source,
                                SocketAddress destination, Duration timeout) {
  if (state_ == State::kBound) {
    ends_.destination = destination;
  } else {
    // As on Linux, even if the id is then refused for its state.
    if (!source && IsLinkLocal(destination)) ends_.link = destination.ip().scope;
    PORTCAP_TRY(BindFor(source.value_or(SourceFor(destination)), destination));
  }
  if (!ends_.source.Is(destination.family())) {
    return ErrnoError(EINVAL, "the source and the destination are of different families");
  }
  PORTCAP_TRY(StartResolving(timeout));
  state_ = State::kResolvingAddress;
  return {};
}

Result<void> Id::StartResolving(Duration timeout) {
  SocketAddress& destination = ends_.destination;
  const bool ip = !destination.Is(Family::kIb);
  if (ip && destination.IsUnspecific() && !context_.Has(Quirk::kNoLoopbackAddress)) {
    const auto own = port() ? ends_.source.ip() : FirstOwnAddress(context_, destination.family());
    if (!own) return ErrnoError(ENODEV, "no active RDMA port has an address of that family");
    ends_.source.SetIp(*own);
    destination.SetIp(*own);
  }

  if (destination.IsUnspecific()) {
    if (port() == nullptr) PORTCAP_TRY(AttachToAny(context_, ends_));
    ends_.remote_gid = ends_.local_gid;
  } else if (!ip) {
    if (port() == nullptr) PORTCAP_TRY(AttachByDestination(context_, ends_));
    ends_.remote_gid = destination.ib().gid;
  } else {
    const FirstHop hop = PORTCAP_TRY(FindFirstHop(*context_.host, ends_));
    pending_ = context_.timer_queue.After({}, [=, this] { AwaitNeighbour(hop, {}, timeout); });
    return {};
  }
  pending_ = context_.timer_queue.After(
      {}, [this] { Enter(State::kAddressResolved, CmEventType::kAddrResolved); });
  return {};
}

void Id::AwaitNeighbour(const FirstHop& hop, Duration waited, Duration timeout) {
  std::optional<Gid> gid = hop.gid;
  if (const Link* link = FindLink(context_.host->links, ends_.link); link != nullptr && !gid) {
    if (const auto answer = context_.network.FindNeighbour(*link, hop.neighbour))
      gid = GidOf(*answer);
  }
  if (gid) {
    ends_.remote_gid = *gid;
    FinishResolving(hop.source);
  } else if (waited >= timeout) {
    Enter(State::kBound, CmEventType::kAddrError, -ETIMEDOUT);
  } else {
    const Duration next = NextProbe(waited, timeout);
    pending_ = context_.timer_queue.After(next - waited,
                                          [=, this] { AwaitNeighbour(hop, next, timeout); });
  }
}

void Id::FinishResolving(const IpAddress& source) {
  const SocketAddress bound = ends_.source;
  ends_.source.SetIp(source);
  const Result<void> attached =
      port() != nullptr ? Result<void>() : AttachBySource(context_, ends_);
  if (attached) return Enter(State::kAddressResolved, CmEventType::kAddrResolved);
  ends_.source = bound;
  Enter(State::kBound, CmEventType::kAddrError, -attached.error().os_error);
}

Result<void> Id::ResolveRoute(Duration timeout) {
  if (timeout <= Duration::zero()) return ErrnoError(EINVAL, "the time limit is zero");
  PORTCAP_TRY(Expect(State::kAddressResolved));

  int failure = 0;
  if (port()->Has(Cap::kIbSa)) {
    if (port()->sm_lid.value_or(0) == 0)
      return ErrnoError(EAGAIN, "the port has no subnet manager");
    const Result<Route> route = AskForRoute(context_.network, ends_, traffic_);
    if (route) ends_.route = *route;
    failure = route ? 0 : route.error().os_error;
  } else if (port()->Has(Cap::kEthAh)) {
    ends_.route = PORTCAP_TRY(BuildRoute(*context_.host, ends_, traffic_));
  }

  state_ = State::kResolvingRoute;
  pending_ =
      context_.timer_queue.After(failure == ETIMEDOUT ? timeout : Duration{}, [this, failure] {
        if (failure != 0) return Enter(State::kAddressResolved, CmEventType::kRouteError, -failure);
        Enter(State::kRouteResolved, CmEventType::kRouteResolved);
      });
  return {};
}

Result<void> Id::SetRoute(const Route& route) {
  PORTCAP_TRY(Expect(State::kAddressResolved));
  ends_.route = PORTCAP_TRY(AdoptRoute(*context_.host, ends_, route));
  state_ = State::kRouteResolved;
  return {};
}

}  // namespace portcap::cma
