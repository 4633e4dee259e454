// Seeded random posts, tags, revocations, closes and faults, from both ends of a connection.
// PORTCAP_SEED is the first seed, and PORTCAP_RUNS their number.

#include <algorithm>
#include <set>

#include "portcap/base/rng.h"
#include "portcap/base/test_setting.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using namespace std::chrono_literals;

// Memory is in cells. Each request has its own, so the bytes show which were carried out.
constexpr std::size_t kCell = 6000;  // More than one packet, and no multiple of a page.
constexpr std::size_t kMaxSteps = 24;
constexpr std::size_t kExposures = 4;
constexpr std::size_t kCellsPerExposure = 4;
constexpr std::size_t kStride = (kCellsPerExposure + 1) * kCell;  // With a closed cell before each.

// Bytes that one request is to copy.
struct Copy {
  ByteView from;
  ByteView to;

  bool Done() const { return std::memcmp(from.data(), to.data(), from.size()) == 0; }
};

struct Window {
  Access access = Access::kNone;
  RemoteAddress place;
  std::optional<Exposure> scope;
  std::size_t used_cells = 0;
};

struct Totals {
  std::size_t requests = 0;
  std::size_t confirmed = 0;  // Found delivered after a flush or a disconnect that succeeded.
  std::size_t failed = 0;
  std::size_t trespasses = 0;
};

// One end, with all that it has posted and been told.
struct Side {
  explicit Side(unsigned seed) {
    FillWithPattern(source, seed);
    FillWithPattern(arena, seed + 100);
    closed = ToBytes(arena.bytes());
  }

  Buffer source{kMaxSteps * kCell};
  Buffer sink{kMaxSteps * kCell};
  Buffer inbox{kMaxSteps * kCell};
  Buffer arena{kExposures * kStride + kCell, Access::kReadWrite};
  Bytes closed;  // What the arena must hold wherever the peer may not write.
  std::array<Window, kExposures> windows;

  std::size_t receives = 0;
  std::size_t sends = 0;
  std::size_t messages_heard = 0;
  std::size_t messages_confirmed = 0;
  std::vector<Copy> unconfirmed;
  bool trespassed = false;
  std::multiset<std::pair<std::uint64_t, ibv_wc_opcode>> in_flight;
  std::optional<Connection> connection;
};

class Run {
 public:
  Run(std::uint64_t seed, Testbed& testbed, Totals& totals)
      : rng_(seed), testbed_(testbed), totals_(totals) {}

  ConnectionOptions OptionsFor(std::size_t index) {
    return {.queue_depth = static_cast<int>(kMaxSteps + rng_.Below(8)),
            .retries = {.ack_timeout = lossy_ && !testbed_.emulated ? 2ms : 500ms},
            .prepare = [this, index](Connection& end) { return Prepare(sides_[index], end); },
            .first_request_delay = testbed_.emulated ? std::nullopt : std::optional(5ms),
            .close_timeout = 1ms,
            .confirm_each_request = !rng_.OneIn(4)};
  }

  void Play(Ends ends) {
    sides_[0].connection = std::move(ends.client);
    sides_[1].connection = std::move(ends.server);
    testbed_.SetLossy(lossy_);
    for (std::size_t step = 0, steps = 1 + rng_.Below(kMaxSteps); step < steps; ++step) {
      const std::size_t actor = rng_.Below(2);
      Step(sides_[actor], sides_[1 - actor], step * kCell);
    }
    const std::size_t first = rng_.Below(2);
    Close(sides_[first]);
    Close(sides_[1 - first]);
    testbed_.SetLossy(false);
    if (cut_) testbed_.Heal();

    for (Side& side : sides_) TakeAll(side);
    for (Side& side : sides_) side.connection.reset();
    EXPECT_GE(sides_[0].messages_heard, sides_[1].messages_confirmed);
    EXPECT_GE(sides_[1].messages_heard, sides_[0].messages_confirmed);
    for (Side& side : sides_) {
      for (std::size_t i = 0; i < kExposures; ++i) Freeze(side, i);
      EXPECT_TRUE((Copy{side.closed, side.arena.bytes()}.Done())) << "a closed byte has changed";
    }
  }

 private:
  Duration timeout() const {
    if (!harmed_) return kLongWait;
    return testbed_.emulated ? 300ms : 25ms;
  }

  Result<void> Prepare(Side& side, Connection& end) {
    for (std::size_t i = 0; i < kExposures; ++i) {
      Window& window = side.windows[i];
      const Slice cells = side.arena.slice(i * kStride + kCell, kCellsPerExposure * kCell);
      window.access = rng_.OneIn(3) ? Access::kRead : Access::kReadWrite;
      if (window.access == Access::kReadWrite && rng_.OneIn(2)) {
        window.place = PORTCAP_TRY(end.Expose(cells));
        continue;
      }
      window.scope = PORTCAP_TRY(end.ExposeScoped(cells, window.access));
      window.place = window.scope->region().start();
    }
    for (std::size_t count = rng_.Below(12); count > 0; --count) PostReceive(side, end);
    return {};
  }

  void Step(Side& side, Side& peer, std::size_t offset) {
    Connection& end = *side.connection;
    const std::size_t roll = rng_.Below(100);
    if (roll < 20) return PostSend(side, peer, offset);
    if (roll < 55) return PostOneSided(side, peer, offset, /*writes=*/roll < 45);
    if (roll < 63) return PostReceive(side, end);
    if (roll < 75) return TakeSome(side);
    if (roll < 88) return Confirm(side, end.Flush(timeout()));
    if (roll < 91) return Revoke(side, rng_.Below(kExposures));
    if (roll < 94) return Trespass(side, peer, offset);
    if (roll < 96) return Close(side);
    if (roll < 99) {
      std::ignore = end.Probe(timeout());
    } else if (!std::exchange(cut_, true)) {
      harmed_ = true;
      testbed_.Cut(end);
    }
  }

  // Tags are few, so that requests of every kind share them.
  template <typename Post>
  bool Posts(Side& side, ibv_wc_opcode opcode, Post post) {
    const std::uint64_t tag = rng_.Below(3);
    if (!post(tag)) return false;
    side.in_flight.emplace(tag, opcode);
    ++totals_.requests;
    return true;
  }

  std::size_t AnyLength() { return 1 + rng_.Below(rng_.OneIn(2) ? 64 : kCell); }

  void PostReceive(Side& side, Connection& end) {
    if (side.receives == kMaxSteps) return;
    const Slice cell = side.inbox.slice(side.receives * kCell, kCell);
    if (Posts(side, IBV_WC_RECV, [&](auto tag) { return end.PostReceive(cell, tag); })) {
      ++side.receives;
    }
  }

  void PostSend(Side& side, Side& peer, std::size_t offset) {
    if (side.sends >= peer.receives && !rng_.OneIn(8)) return;
    harmed_ = harmed_ || side.sends >= peer.receives;
    const std::size_t length = AnyLength();
    const Slice from = side.source.slice(offset, length);
    if (!Posts(side, IBV_WC_SEND, [&](auto tag) { return side.connection->PostSend(from, tag); })) {
      return;
    }
    side.unconfirmed.push_back({side.source.bytes().subspan(offset, length),
                                peer.inbox.bytes().subspan(side.sends++ * kCell, length)});
  }

  // The window may have been revoked, or be so before the request arrives.
  void PostOneSided(Side& side, Side& peer, std::size_t offset, bool writes) {
    const std::size_t index = rng_.Below(kExposures);
    Window& window = peer.windows[index];
    if (window.used_cells == kCellsPerExposure || (writes && window.access == Access::kRead))
      return;
    const std::size_t length = AnyLength();
    const std::size_t within = window.used_cells++ * kCell;
    const RemoteAddress there{window.place.address + within, window.place.key};
    const ByteView theirs = peer.arena.bytes().subspan(index * kStride + kCell + within, length);
    const Buffer& ours = writes ? side.source : side.sink;
    const Slice local = ours.slice(offset, length);
    if (Posts(side, writes ? IBV_WC_RDMA_WRITE : IBV_WC_RDMA_READ, [&](auto tag) {
          return writes ? side.connection->PostWrite(local, there, tag)
                        : side.connection->PostRead(local, there, tag);
        })) {
      side.unconfirmed.push_back({ours.bytes().subspan(offset, length), theirs});
    }
  }

  // A write with a good key: just before its window, over its end, or where it may only read.
  void Trespass(Side& side, Side& peer, std::size_t offset) {
    Window& window = peer.windows[rng_.Below(kExposures)];
    const std::size_t length = 1 + rng_.Below(64);
    RemoteAddress there = window.place;
    if (window.access != Access::kRead) {
      there.address += rng_.OneIn(2) ? -std::uint64_t{1} : kCellsPerExposure * kCell - length + 1;
    }
    if (Posts(side, IBV_WC_RDMA_WRITE, [&](auto tag) {
          return side.connection->PostWrite(side.source.slice(offset, length), there, tag);
        })) {
      side.trespassed = harmed_ = true;
      ++totals_.trespasses;
    }
  }

  void Revoke(Side& side, std::size_t index) {
    if (!side.windows[index].scope) return;
    harmed_ = true;
    side.windows[index].scope.reset();
    Freeze(side, index);
  }

  // Takes what the window holds now as final, if the peer could write it.
  static void Freeze(Side& side, std::size_t index) {
    if (std::exchange(side.windows[index].access, Access::kNone) != Access::kReadWrite) return;
    const std::size_t start = index * kStride + kCell;
    std::memcpy(&side.closed[start], &side.arena.bytes()[start], kCellsPerExposure * kCell);
  }

  void Confirm(Side& side, const Result<void>& outcome) {
    EXPECT_TRUE(outcome || harmed_) << outcome.error().cause;
    if (!outcome) return;
    EXPECT_FALSE(side.trespassed) << "a write that must be refused was confirmed";
    for (const Copy& copy : side.unconfirmed)
      EXPECT_TRUE(copy.Done()) << "confirmed, but not there";
    totals_.confirmed += std::exchange(side.unconfirmed, {}).size();
    side.messages_confirmed = side.sends;
  }

  void Close(Side& side) {
    if (rng_.OneIn(4)) {
      side.connection->Abort();
    } else {
      Confirm(side, side.connection->Disconnect(timeout()));
    }
    harmed_ = true;
  }

  void TakeSome(Side& side) {
    for (std::size_t count = 1 + rng_.Below(4); count > 0; --count) Take(side, 0s);
  }

  void TakeAll(Side& side) {
    while (Take(side, kLongWait)) continue;
    EXPECT_THAT(side.in_flight, testing::IsEmpty()) << "these never completed";
  }

  bool Take(Side& side, Duration wait) {
    const Result<ibv_wc, TransferError> outcome = side.connection->AwaitCompletion(wait);
    const std::optional<ibv_wc> done = outcome ? *outcome : outcome.error().completion;
    if (!done) return false;
    EXPECT_TRUE(side.in_flight.extract({done->wr_id, done->opcode})) << "a completion too many";
    if (!outcome) ++totals_.failed;
    if (outcome && done->opcode == IBV_WC_RECV) ++side.messages_heard;
    return true;
  }

  Rng rng_;
  Testbed& testbed_;
  Totals& totals_;
  const bool lossy_ = rng_.OneIn(4);
  bool harmed_ =
      lossy_;  // Until something has been done that may end the connection, all must work.
  bool cut_ = false;
  std::array<Side, 2> sides_{Side(1), Side(50)};
};

TEST_P(GuaranteeTest, RandomUseKeepsEveryPromise) {
  const auto first = Setting<std::uint64_t>("PORTCAP_SEED", 1);
  const auto runs = Setting<std::uint64_t>("PORTCAP_RUNS", testbed->emulated ? 25 : 100);
  Totals totals;
  for (std::uint64_t seed = first; seed < first + runs && !HasFailure(); ++seed) {
    SCOPED_TRACE("PORTCAP_SEED=" + std::to_string(seed));
    guarantees::Run run(seed, *testbed, totals);
    const ConnectionOptions client = run.OptionsFor(0);
    run.Play(Join(client, run.OptionsFor(1)));
  }
  RecordProperty("requests", std::to_string(totals.requests));
  RecordProperty("confirmed", std::to_string(totals.confirmed));
  RecordProperty("failed", std::to_string(totals.failed));
  RecordProperty("trespasses", std::to_string(totals.trespasses));
  if (runs >= 20) {
    EXPECT_GT(totals.confirmed, runs) << "too little succeeded for the test to mean anything";
  }
}

}  // namespace
}  // namespace portcap::guarantees
