// Seeded runs of a session under faults, on a virtual clock. PORTCAP_SEED gives the first seed, and
// PORTCAP_RUNS how many follow from it.

#include <fmt/core.h>

#include <map>

#include "player.h"
#include "portcap/base/test_setting.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tests/messaging/stepped_hosts.h"

namespace portcap::messaging {
namespace {

using namespace std::chrono_literals;
using fabric::Change;

constexpr MessengerOptions kOptions{.rail_timeout = 600ms, .keepalive = 2s, .outage_timeout = 8s};

// A fault that is shorter cannot cost the session, and one that is longer does.
constexpr Duration kShortFault = 1500ms;
constexpr Duration kLongFault = 20s;

fabric::Description DescribeFabric(Rng& rng) {
  static const fabric::Description builtin = fabric::BuiltinFabric();
  fabric::Description description = builtin;
  description.seed = rng.Next();
  // So that there is a moment at which a fault finds data on the wire.
  for (fabric::Wire& wire : description.wires) wire.gbps = rng.Pick(std::array{0.05, 0.2, 1.0});
  // Enough for rails, but not for all that they carry.
  for (fabric::HostDescription& host : description.hosts) {
    if (rng.OneIn(6)) host.memory_lock = (512 << 10) + rng.Below(1 << 20);
  }
  return description;
}

struct Tally {
  std::uint64_t closed = 0;
  std::uint64_t lost = 0;
  std::uint64_t never_opened = 0;
  std::uint64_t with_failover = 0;

  bool operator==(const Tally&) const = default;
};

class FaultRun {
 public:
  explicit FaultRun(std::uint64_t seed)
      : rng_(seed),
        hosts_(DescribeFabric(rng_)),
        players_{Player(hosts_.MakeMessenger(0, kOptions), rng_.Next()),
                 Player(hosts_.MakeMessenger(1, kOptions), rng_.Next())} {
    players_[0].SetPeer(players_[1]);
    players_[1].SetPeer(players_[0]);
    players_[1].Connect(
        rng_.Pick(std::array{"192.0.2.1:7000", "198.51.100.1:7000", "203.0.113.1:7000",
                             "203.0.113.1:7000,[2001:db8::1]:7000"}));
    for (std::size_t count = 1 + rng_.Below(5); count > 0; --count) PlanFault();
    if (rng_.OneIn(12)) PlanLoss();
  }
  FaultRun(const FaultRun&) = delete;
  FaultRun& operator=(const FaultRun&) = delete;

  // A session that has not ended would wait for a clock that stands still.
  ~FaultRun() {
    for (const Player& player : players_) player.Abort();
  }

  void Play(Tally& tally) {
    Player& client = players_[1];
    const auto is_over = [](const Player& player) { return player.outcome() || !player.opened(); };
    const auto is_done = [&](const Player& player) {
      return player.has_played_all() || player.outcome();
    };
    // Sometimes the close too is under faults. Otherwise late writes have time to land.
    const bool closes_early = rng_.OneIn(2);
    PlayUntil([&] {
      return client.outcome() ||
             (client.opened() && players_[0].opened() && std::ranges::all_of(players_, is_done) &&
              (closes_early || plan_.empty()));
    });
    const std::uint64_t closers = 1 + rng_.Below(3);
    for (const std::size_t side : {0U, 1U}) {
      if ((closers >> side & 1) != 0 && players_.at(side).opened()) players_.at(side).Close();
    }
    PlayUntil([&] {
      return client.outcome() && std::ranges::all_of(players_, is_over) && plan_.empty();
    });

    if (!client.opened()) {
      ++tally.never_opened;
      return;
    }
    for (const Player& player : players_) {
      player.CheckAtEnd();
      if (!may_be_lost_) Must(player.outcome().value());
    }
    ++(client.outcome().value() ? tally.closed : tally.lost);
    if (client.rail_failures() > 0) ++tally.with_failover;
  }

  Duration now() const { return hosts_.now(); }

 private:
  Duration AnyMoment() {
    return rng_.UpTo(rng_.Pick(std::array<Duration, 4>{2ms, 20ms, 60ms, 1s}));
  }

  void PlanChange(Duration from, Duration length, Change change, Change::Kind undo) {
    const auto apply = [this](const Change& each) {
      return [this, each] { Must(hosts_.fabric().Apply(each)); };
    };
    plan_.emplace(from, apply(change));
    change.kind = undo;
    plan_.emplace(from + length, apply(change));
  }

  void PlanFault() {
    using enum Change::Kind;
    const Duration from = AnyMoment();
    const Duration length = rng_.UpTo(rng_.OneIn(2) ? 30ms : kShortFault);
    const std::size_t side = rng_.Below(2);
    const std::string host = side == 0 ? "a" : "b";
    const std::uint64_t kind = rng_.Below(8);
    if (kind < 2) {
      PlanChange(from, length,
                 {kPortDown, host, rng_.Pick(std::array{"mixed0/1", "mixed0/2", "iwarp0/1"})},
                 kPortUp);
    } else if (kind == 2) {
      PlanChange(from, length, {kRemoveDevice, host, rng_.OneIn(2) ? "mixed0" : "iwarp0"},
                 kRestoreDevice);
    } else if (kind == 3) {
      PlanChange(from, length, {kSilenceHost, host}, kResumeHost);
    } else if (kind == 4) {
      plan_.emplace(from, [=, this] { players_.at(side).StayBusyUntil(from + length); });
    } else {
      PlanWireFault(from, length, side);
    }
  }

  void PlanWireFault(Duration from, Duration length, std::size_t side) {
    const std::string wire = rng_.Pick(std::array{"ib", "roce", "iwarp"});
    // A delay that outlasts the rail is what makes a write late.
    fabric::Faults faults =
        rng_.Pick(std::array<fabric::Faults, 4>{{{.drop = 1},
                                                 {.drop = 0.05, .duplicate = 0.05, .reorder = 0.05},
                                                 {.delay = kShortFault},
                                                 {.delay = kShortFault, .larger_than = 300}}});
    if (rng_.OneIn(2)) faults.from = side == 0 ? "a" : "b";
    plan_.emplace(from, [=, this] { Must(hosts_.fabric().SetFaults(wire, faults)); });
    plan_.emplace(from + length, [=, this] { Must(hosts_.fabric().SetFaults(wire, {})); });
    plan_.emplace(from + length + faults.delay, [] {});
    // A write needs no program at its target, but a fence does.
    if (rng_.OneIn(3)) {
      plan_.emplace(from + 10ms,
                    [=, this] { players_.at(1 - side).StayBusyUntil(from + kShortFault); });
    }
  }

  void PlanLoss() {
    may_be_lost_ = true;
    const std::size_t side = rng_.Below(2);
    if (rng_.OneIn(3)) {
      plan_.emplace(AnyMoment(), [=, this] { players_.at(side).Abort(); });
    } else {
      PlanChange(AnyMoment(), kLongFault, {Change::Kind::kSilenceHost, "a"},
                 Change::Kind::kResumeHost);
    }
  }

  template <typename Done>
  void PlayUntil(const Done& done) {
    // The messengers' timers cannot be seen from here, so steps grow while nothing happens.
    for (Duration step = 50us; !done();) {
      if (now() > 3 * kLongFault) throw std::runtime_error("the run does not end");
      bool busy = false;
      for (; !plan_.empty() && plan_.begin()->first <= now(); busy = true)
        plan_.extract(plan_.begin()).mapped()();
      for (Player& player : players_) busy = player.Play(now()) || busy;
      busy =
          hosts_.Step(plan_.empty() ? step : std::min(step, plan_.begin()->first - now())) || busy;
      step = busy ? 200us : std::min<Duration>(3 * step, kOptions.rail_timeout / 6);
    }
  }

  Rng rng_;
  SteppedHosts hosts_;
  std::array<Player, 2> players_;
  std::multimap<Duration, std::function<void()>> plan_;
  bool may_be_lost_ = false;
};

TEST(FaultTest, NothingIsLostRepeatedReorderedOrLate) {
  const auto first = Setting<std::uint64_t>("PORTCAP_SEED", 0);
  const auto runs = Setting<std::uint64_t>("PORTCAP_RUNS", 1000);
  Tally tally;
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + runs && failures < 10; ++seed) {
    try {
      FaultRun(seed).Play(tally);
    } catch (const std::exception& broken) {
      ADD_FAILURE() << "PORTCAP_SEED=" << seed << ": " << broken.what();
      ++failures;
    }
  }
  fmt::print("{} closed in order, {} lost, {} never opened; {} had a failover\n", tally.closed,
             tally.lost, tally.never_opened, tally.with_failover);
  // Otherwise the faults have missed.
  if (runs < 1000) return;
  EXPECT_GT(tally.with_failover, runs / 3);
  EXPECT_GT(tally.lost, runs / 100);
}

TEST(FaultTest, ASeedGivesTheSameRunEachTime) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    std::array<Tally, 2> tallies;
    std::array<Duration, 2> ends{};
    for (const std::size_t i : {0U, 1U}) {
      FaultRun run(seed);
      run.Play(tallies.at(i));
      ends.at(i) = run.now();
    }
    EXPECT_TRUE(tallies[0] == tallies[1] && ends[0] == ends[1]) << seed;
  }
}

}  // namespace
}  // namespace portcap::messaging
