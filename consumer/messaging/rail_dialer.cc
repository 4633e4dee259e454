#include "portcap/consumer/messaging/rail_dialer.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/connect/path_cache.h"

namespace portcap::messaging {
namespace {

using namespace std::chrono_literals;

// Pauses between attempts double up to one of these.
constexpr Duration kFirstPause = 20ms;
constexpr Duration kMaxPauseWithoutRail = 500ms;
constexpr Duration kMaxPauseIfItHasWorked = 2s;
constexpr Duration kMaxPause = 1min;

// The pairs that are known have this long to themselves, before the given addresses are tried too.
constexpr Duration kHeadStart = 250ms;

bool Carries(const Rail& rail, const PortPair& pair) {
  const auto leads_to_peer = [&](const PortPair::Route& route) {
    return IsSame(route.peer.address, rail.peer().address);
  };
  return std::ranges::any_of(pair.routes, leads_to_peer) && rail.path().port.Name() == pair.port;
}

Error NotAMessenger(std::string cause) {
  return {ErrorCode::kUnsupported, std::move(cause) + ", and is not a portcap Messenger",
          "check the port number, or use Connect for other rdma_cm programs"};
}

// Why a messenger would not have the rail.
Error ExplainAnswer(const Hello& answer, std::string_view peer) {
  using enum Hello::Kind;
  if (answer.version != kVersion) {
    return {ErrorCode::kUnsupported,
            fmt::format("{} speaks version {} of the session protocol, and this side version {}",
                        peer, answer.version, kVersion),
            "use releases of portcap that speak the same version"};
  }
  if (answer.kind == kUnknownSession) {
    return {ErrorCode::kDisconnected,
            fmt::format("{} no longer knows the session: it has ended it, or was restarted", peer),
            "open a new session"};
  }
  if (answer.kind == kTooManySessions) {
    return {ErrorCode::kRejected, fmt::format("{} has as many sessions as it allows", peer),
            "try again later, or raise the peer's `max_sessions`"};
  }
  return {
      ErrorCode::kRejected,
      fmt::format("{} takes no more {}", peer, answer.kind == kTooManyRails ? "rails" : "sessions"),
      "try again later"};
}

}  // namespace

RailDialer::RailDialer(const Context& context, Tags& tags, std::string peer, Duration timeout)
    : context_(context), tags_(tags), peer_(std::move(peer)), first_timeout_(timeout) {}

ConnectionOptions RailDialer::OptionsFor(Dial& dial) {
  const bool joins = peer_max_message_size_.has_value();
  ConnectionOptions options = RailOptions(context_.options);
  options.private_data = Hello{.kind = joins ? Hello::Kind::kJoin : Hello::Kind::kOpen,
                               .max_message_size = context_.options.max_message_size,
                               .key = key_}
                             .Encode();
  if (!joins) options.timeout = first_timeout_;
  options.group = context_.group;
  options.group_tag = dial.tag = tags_.Next();
  return options;
}

TimePoint RailDialer::Advance(const Rails& rails) {
  const TimePoint now = context_.clock().Now();
  TimePoint next = TimePoint::max();
  const auto is_due = [&](const Dial& dial) {
    if (!dial.pending && now < dial.retry_at) next = std::min(next, dial.retry_at);
    return !dial.pending && now >= dial.retry_at;
  };
  if (!rails.empty()) {
    given_.pending.reset();
  } else if (is_due(given_)) {
    given_.pending = StartConnect(peer_, OptionsFor(given_), context_.environment);
  }

  std::ptrdiff_t count = std::ssize(rails) + std::ranges::count_if(dials_, [](const auto& dial) {
                           return dial.second.pending.has_value();
                         });
  for (const PortPair& pair : pairs_) {
    Dial& dial = DialOf(pair);
    if (std::ranges::any_of(rails, [&](const auto& rail) { return Carries(*rail, pair); })) {
      dial.has_worked = true;
      dial.pending.reset();
    } else if (rails.empty()
                   ? is_due(dial)
                   : pair.peer_is_active && count < context_.options.max_rails && is_due(dial)) {
      const PortPair::Route& route = pair.routes[dial.attempts % pair.routes.size()];
      ConnectionOptions options = OptionsFor(dial);
      options.source = route.source;
      dial.pending = StartConnect({&route.peer, 1}, options, context_.environment);
      ++count;
    }
  }
  return next;
}

Result<std::optional<NewRail>> RailDialer::OnReady(std::uint64_t tag, const Rails& rails) {
  Dial* dial = &given_;
  for (auto& [key, each] : dials_) {
    if (each.tag == tag) dial = &each;
  }
  if (dial->tag != tag || !dial->pending) return std::nullopt;
  Result<std::optional<Connection>, ConnectError> progress = dial->pending->Poll();
  if (progress && !*progress) return std::nullopt;
  dial->pending.reset();
  // Without a rail, every pair is tried at once.
  if (progress && std::ssize(rails) >= context_.options.max_rails) return std::nullopt;
  Result<NewRail, ConnectError> rail =
      progress ? TakeAnswer(**std::move(progress), tag) : progress.error();
  if (!rail) {
    PORTCAP_TRY(OnFailure(*dial, rail.error(), !rails.empty()));
    return std::nullopt;
  }
  dial->has_worked = true;
  return *std::move(rail);
}

Result<NewRail, ConnectError> RailDialer::TakeAnswer(Connection connection, std::uint64_t tag) {
  const std::string peer = connection.peer().ToString();
  const std::optional<Hello> answer = Hello::Decode(connection.private_data());
  // A program that echoes what it is sent gives the request back.
  if (!answer || (answer->version == kVersion && answer->kind != Hello::Kind::kAccepted)) {
    return NotAMessenger(peer + " accepted the connection");
  }
  if (answer->version != kVersion) return ExplainAnswer(*answer, peer);
  auto frames = std::make_unique<FrameQueue>(/*connects=*/true);
  // If the connection has ended already, the rail is lost like any other.
  const Result<void> started = frames->Start(connection);
  if (!started && !HasEnded(connection)) return started.error();
  if (!peer_max_message_size_) peer_max_message_size_ = answer->max_message_size;
  return NewRail{{answer->rail, tag}, std::move(connection), std::move(frames)};
}

Result<void> RailDialer::OnFailure(Dial& dial, const ConnectError& error, bool has_rail) {
  const std::optional<Hello> answer =
      error.event ? Hello::Decode(error.event->parameters.private_data) : std::nullopt;
  last_failure_ = answer ? ExplainAnswer(*answer, peer_) : Error(error);
  if (!answer && error.code == ErrorCode::kRejected) {
    last_failure_->remedy =
        "check that the peer is a portcap Messenger, with locked memory (ulimit -l) to spare";
  }
  // An address that has never worked may be another host's.
  const bool is_forgotten =
      dial.has_worked && !has_rail && answer &&
      (answer->version != kVersion || answer->kind == Hello::Kind::kUnknownSession);
  if (!peer_max_message_size_ || is_forgotten) return *last_failure_;

  ++dial.attempts;
  const Duration most = !has_rail         ? kMaxPauseWithoutRail
                        : dial.has_worked ? kMaxPauseIfItHasWorked
                                          : kMaxPause;
  dial.pause = std::clamp(2 * dial.pause, kFirstPause, most);
  dial.retry_at = context_.clock().Now() + dial.pause / 2 + jitter_.UpTo(dial.pause / 2);
  return {};
}

// Old ones are kept: the address of a device that has gone may be the only way back.
void RailDialer::OnAddresses(const std::vector<ListenAddress>& addresses) {
  std::vector<ListenAddress> all = addresses;
  for (ListenAddress old : addresses_) {
    const auto is_same = [&](const ListenAddress& other) {
      return other.address == old.address && other.port_id == old.port_id;
    };
    old.active = false;
    if (all.size() < 2 * kMaxAddresses && std::ranges::none_of(addresses, is_same))
      all.push_back(old);
  }
  if (std::exchange(addresses_, all) != all) Replan();
}

void RailDialer::Replan() {
  pairs_ = PlanRails(context_.watch.host(), addresses_);
  std::map<PairKey, Dial> old = std::exchange(dials_, {});
  for (const PortPair& pair : pairs_) {
    Dial& dial = DialOf(pair) = std::move(old[{pair.port, pair.peer_port}]);
    const bool has_returned = pair.peer_is_active && !dial.peer_was_active;
    if (has_returned) dial = {.has_worked = dial.has_worked};
    dial.peer_was_active = pair.peer_is_active;
  }
  given_.retry_at = std::min(given_.retry_at, context_.clock().Now() + kHeadStart);
}

void RailDialer::OnRailLost(const Rail& rail, bool was_last) {
  const TimePoint now = context_.clock().Now();
  const Duration timeout = context_.options.rail_timeout;
  const bool short_lived = now - rail.up_since() < 10 * timeout;
  for (const PortPair& pair : pairs_) {
    Dial& dial = DialOf(pair);
    if (Carries(rail, pair)) {
      // Each time that such a rail returns, it holds up the work that it is given.
      const bool flaps = short_lived && rail.failure()->code == ErrorCode::kUnreachable;
      dial.penalty = flaps ? std::min(2 * dial.penalty + timeout, kMaxPause) : Duration::zero();
      dial.pause = Duration::zero();
      dial.retry_at = now + std::max(dial.penalty, kFirstPause);
    }
    if (was_last) dial.retry_at = std::min(dial.retry_at, now + kFirstPause);
  }
  given_.retry_at = now + (pairs_.empty() ? kFirstPause : kHeadStart);
}

}  // namespace portcap::messaging
