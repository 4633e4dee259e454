#include <algorithm>

#include "portcap/fabric/rng.h"
#include "portcap/tests/fabric/soak.h"

namespace portcap::fabric::soak {
namespace {

using namespace std::chrono_literals;

class Planner {
 public:
  explicit Planner(std::uint64_t seed) : chance_(seed) {}

  Plan Draw(Description fabric) {
    fabric.seed = chance_.Next();
    for (Wire& wire : fabric.wires) wire.faults = DrawFaults();
    for (HostDescription& host : fabric.hosts) {
      host.settings.devices["iwarp0"].mpa = DrawMpa();
      host.settings.quirks.Set(cma::Quirk::kIwarpRefusalFailsCall, chance_.Bernoulli(0.5));
    }
    while (chance_.Bernoulli(0.35)) AddOutage(fabric);
    std::vector<CallPlan> calls(2 + chance_.Below(5));
    std::ranges::generate(calls, [this] { return DrawCall(); });
    return {std::move(fabric), std::move(calls)};
  }

 private:
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[chance_.Below(choices.size())];
  }

  // On the scale of a packet, a retry, or a whole time-out.
  Duration Span() { return chance_.UpTo(OneOf<Duration>({0s, 5ms, 200ms, 1s, 12s, 150s, 40min})); }
  Duration ShortSpan() { return chance_.UpTo(OneOf<Duration>({0s, 0s, 5ms, 200ms})); }

  Faults DrawFaults() {
    if (chance_.Bernoulli(0.2)) return {};
    return {.drop = OneOf({0.0, 0.0, 0.0, 0.1, 0.3, 0.6, 0.9}),
            .duplicate = OneOf({0.0, 0.2, 1.0}),
            .reorder = OneOf({0.0, 0.0, 0.2, 0.6}),
            .delay = OneOf<Duration>({0s, 2ms, 100ms, 100ms, 6s})};
  }

  iwarp::Settings DrawMpa() {
    const int revision = OneOf({1, 2, 2});
    return {.revision = revision,
            .peer_to_peer = chance_.Bernoulli(0.5) && revision == 2,
            .crc = chance_.Bernoulli(0.5)};
  }

  void AddOutage(Description& fabric) {
    using enum Change::Kind;
    const std::string host = *fabric.hosts[chance_.Below(2)].host.name;
    const auto port = OneOf<std::string_view>({"mixed0/1", "mixed0/2", "iwarp0/1"});
    const bool removal = chance_.Bernoulli(0.5);
    const std::string target(removal ? port.substr(0, port.find('/')) : port);
    const Duration at = Span();
    fabric.changes.push_back({at, {removal ? kRemoveDevice : kPortDown, host, target}});
    if (chance_.Bernoulli(0.3)) return;
    fabric.changes.push_back({at + Span(), {removal ? kRestoreDevice : kPortUp, host, target}});
  }

  Conduct DrawConduct(std::size_t host, double chance_of_accepting) {
    using enum Act;
    Conduct conduct{.host = host, .thinks = chance_.Bernoulli(0.15) ? Span() : ShortSpan()};
    if (!chance_.Bernoulli(chance_of_accepting))
      conduct.answer = OneOf({kReject, kIgnore, kDestroy});
    if (chance_.Bernoulli(0.35)) conduct.disconnects_after = Span();
    if (chance_.Bernoulli(0.15)) conduct.leaves_after = Span();
    conduct.leaves_by = OneOf({kDestroy, kDie});
    return conduct;
  }

  CallPlan DrawCall() {
    using enum CallPlan::Listener;
    const std::size_t from = chance_.Below(2);
    const std::size_t to = chance_.Bernoulli(0.05) ? from : 1 - from;
    CallPlan call{.way = kWays[chance_.Below(kWays.size())],
                  .handshake = chance_.Bernoulli(0.2) ? Handshake::kLookup : Handshake::kIb,
                  .listener = chance_.Bernoulli(0.05) ? kNone : OneOf({kOnItsAddress, kOnAll}),
                  .start = chance_.Bernoulli(0.2) ? Span() : ShortSpan(),
                  .caller = DrawConduct(from, 0.9),
                  .callee = DrawConduct(to, 0.75)};
    if (call.way.name == "iwarp") call.handshake = Handshake::kIwarp;
    // So that the two disconnects cross.
    if (chance_.Bernoulli(0.2)) call.callee.disconnects_after = call.caller.disconnects_after;
    return call;
  }

  Rng chance_;
};

}  // namespace

Plan DrawPlan(const Description& builtin, std::uint64_t seed) {
  return Planner(seed).Draw(builtin);
}

}  // namespace portcap::fabric::soak
