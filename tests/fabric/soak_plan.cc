#include <algorithm>

#include "portcap/base/rng.h"
#include "portcap/tests/fabric/soak.h"

namespace portcap::fabric::soak {
namespace {

using namespace std::chrono_literals;

class Planner {
 public:
  explicit Planner(std::uint64_t seed) : rng_(seed) {}

  Plan Draw(Description fabric) {
    fabric.seed = rng_.Next();
    for (Wire& wire : fabric.wires) wire.faults = DrawFaults();
    for (HostDescription& host : fabric.hosts) {
      host.settings.devices["iwarp0"].mpa = DrawMpa();
      host.settings.quirks.Set(cma::Quirk::kIwarpRefusalFailsCall, rng_.Bernoulli(0.5));
    }
    while (rng_.Bernoulli(0.35)) AddOutage(fabric);
    std::vector<CallPlan> calls(2 + rng_.Below(5));
    std::ranges::generate(calls, [this] { return DrawCall(); });
    return {std::move(fabric), std::move(calls)};
  }

 private:
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[rng_.Below(choices.size())];
  }

  // On the scale of a packet, a retry, or a whole time-out.
  Duration Span() { return rng_.UpTo(OneOf<Duration>({0s, 5ms, 200ms, 1s, 12s, 150s, 40min})); }
  Duration ShortSpan() { return rng_.UpTo(OneOf<Duration>({0s, 0s, 5ms, 200ms})); }

  Faults DrawFaults() {
    if (rng_.Bernoulli(0.2)) return {};
    return {.drop = OneOf({0.0, 0.0, 0.0, 0.1, 0.3, 0.6, 0.9}),
            .duplicate = OneOf({0.0, 0.2, 1.0}),
            .reorder = OneOf({0.0, 0.0, 0.2, 0.6}),
            .delay = OneOf<Duration>({0s, 2ms, 100ms, 100ms, 6s})};
  }

  iwarp::Settings DrawMpa() {
    const int revision = OneOf({1, 2, 2});
    return {.revision = revision,
            .peer_to_peer = rng_.Bernoulli(0.5) && revision == 2,
            .crc = rng_.Bernoulli(0.5)};
  }

  void AddOutage(Description& fabric) {
    using enum Change::Kind;
    const std::string host = *fabric.hosts[rng_.Below(2)].host.name;
    const auto port = OneOf<std::string_view>({"mixed0/1", "mixed0/2", "iwarp0/1"});
    const bool removal = rng_.Bernoulli(0.5);
    const std::string target(removal ? port.substr(0, port.find('/')) : port);
    const Duration at = Span();
    fabric.changes.push_back({at, {removal ? kRemoveDevice : kPortDown, host, target}});
    if (rng_.Bernoulli(0.3)) return;
    fabric.changes.push_back({at + Span(), {removal ? kRestoreDevice : kPortUp, host, target}});
  }

  Conduct DrawConduct(std::size_t host, double chance_of_accepting) {
    using enum Act;
    Conduct conduct{.host = host, .thinks = rng_.Bernoulli(0.15) ? Span() : ShortSpan()};
    if (!rng_.Bernoulli(chance_of_accepting)) conduct.answer = OneOf({kReject, kIgnore, kDestroy});
    if (rng_.Bernoulli(0.35)) conduct.disconnects_after = Span();
    if (rng_.Bernoulli(0.15)) conduct.leaves_after = Span();
    conduct.leaves_by = OneOf({kDestroy, kDie});
    return conduct;
  }

  CallPlan DrawCall() {
    using enum CallPlan::Listener;
    const std::size_t from = rng_.Below(2);
    const std::size_t to = rng_.Bernoulli(0.05) ? from : 1 - from;
    CallPlan call{.way = kWays[rng_.Below(kWays.size())],
                  .handshake = rng_.Bernoulli(0.2) ? Handshake::kLookup : Handshake::kIb,
                  .listener = rng_.Bernoulli(0.05) ? kNone : OneOf({kOnItsAddress, kOnAll}),
                  .start = rng_.Bernoulli(0.2) ? Span() : ShortSpan(),
                  .caller = DrawConduct(from, 0.9),
                  .callee = DrawConduct(to, 0.75)};
    if (call.way.name == "iwarp") call.handshake = Handshake::kIwarp;
    // So that the two disconnects cross.
    if (rng_.Bernoulli(0.2)) call.callee.disconnects_after = call.caller.disconnects_after;
    return call;
  }

  Rng rng_;
};

}  // namespace

Plan DrawPlan(const Description& builtin, std::uint64_t seed) {
  return Planner(seed).Draw(builtin);
}

}  // namespace portcap::fabric::soak
