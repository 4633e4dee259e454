#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "portcap/base/rng.h"
#include "portcap/tests/sim/workload/ranks.h"
#include "portcap/tests/sim/workload/workloads.h"

namespace portcap::workload {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kRanks = 4;
constexpr std::size_t kLaneSize = 256 << 10;

// One rank's traffic to another, as the parent sees it.
struct Flow {
  RemoteMemory target;
  std::atomic<std::uint64_t> rounds;
  std::atomic<bool> failed;
};

struct Board {
  std::array<std::array<Flow, kRanks>, kRanks> flows;  // By sender and receiver.
  std::atomic<std::size_t> connected;
};

// WRITEs to each peer and READs the same back, over and over. Odd ranks poll, and even ones sleep.
class Rank {
 public:
  Rank(std::string_view wire, std::size_t rank, std::uint64_t seed, Board& board)
      : rank_(rank), rng_((seed * kRanks) + rank), board_(board), node_(wire, rank) {}

  void Connect(const Ranks& ranks, std::uint16_t first_port) {
    const auto port = [&](std::size_t from, std::size_t to) {
      return static_cast<std::uint16_t>(first_port + (from * kRanks) + to);
    };
    std::array<rdma_cm_id*, kRanks> listeners{};
    for (std::size_t peer = 0; peer < kRanks; ++peer) {
      board_.flows[peer][rank_].target = node_.NewRegion(kLaneSize).Remote();
      if (peer > rank_) listeners[peer] = node_.Listen(port(peer, rank_));
    }
    ranks.Meet();
    for (std::size_t peer = 0; peer < kRanks; ++peer) {
      if (peer == rank_) continue;
      lanes_[peer] = {
          peer < rank_ ? node_.Connect(peer, port(rank_, peer)) : node_.Accept(listeners[peer]),
          node_.NewRegion(kLaneSize), node_.NewRegion(kLaneSize)};
    }
    ranks.Meet();
    ++board_.connected;
  }

  [[noreturn]] void Run() {
    for (std::size_t peer = 0; peer < kRanks; ++peer) {
      if (peer != rank_) StartRound(peer);
    }
    while (true) {
      const std::optional<ibv_wc> completion = rank_ % 2 == 1 ? node_.Poll() : node_.Await();
      if (!completion) continue;
      const std::size_t peer = completion->wr_id;
      Flow& flow = board_.flows[rank_][peer];
      if (completion->status != IBV_WC_SUCCESS) flow.failed = true;
      if (flow.failed || completion->opcode != IBV_WC_RDMA_READ) continue;
      const Lane& lane = lanes_[peer];
      Require(std::ranges::equal(lane.out.bytes.first(lane.size), lane.back.bytes.first(lane.size)),
              "read back what was written");
      ++flow.rounds;
      StartRound(peer);
    }
  }

 private:
  struct Lane {
    ibv_qp* qp = nullptr;
    Region out;
    Region back;
    std::size_t size = 0;
  };

  void StartRound(std::size_t peer) {
    Lane& lane = lanes_[peer];
    lane.size = 1 + rng_.Below(kLaneSize >> rng_.Below(16));
    std::ranges::fill(lane.out.bytes.first(lane.size), std::byte(rng_.Next()));
    const RemoteMemory target = board_.flows[rank_][peer].target;
    Post(lane.qp, IBV_WR_RDMA_WRITE, lane.out.Part(0, lane.size), target, peer);
    Post(lane.qp, IBV_WR_RDMA_READ, lane.back.Part(0, lane.size), target, peer);
  }

  const std::size_t rank_;
  Rng rng_;
  Board& board_;
  const Node node_;
  std::array<Lane, kRanks> lanes_;
};

// Waits until every flow that does not involve `absent` has gone some way further.
void AwaitProgress(const Board& board, std::size_t absent, const std::string& context) {
  std::vector<std::pair<const Flow*, std::uint64_t>> goals;
  for (std::size_t i = 0; i < kRanks * kRanks; ++i) {
    const auto [from, to] = std::pair(i / kRanks, i % kRanks);
    const Flow& flow = board.flows[from][to];
    if (from != to && from != absent && to != absent) goals.emplace_back(&flow, flow.rounds + 10);
  }
  for (const auto& goal : goals) {
    AwaitUntil([&] { return goal.first->failed || goal.first->rounds >= goal.second; },
               "progress " + context);
    Require(!goal.first->failed, "keep a connection " + context);
  }
}

void PlayChaos(std::string_view wire, std::uint64_t seed) {
  const std::string context = fmt::format("with seed {}", seed);
  Board& board = Share<Board>(1)[0];
  Ranks ranks(kRanks);
  ranks.Start([&](std::size_t number) {
    Rank rank(wire, number, seed, board);
    rank.Connect(ranks, static_cast<std::uint16_t>(2000 + (seed % 1000 * kRanks * kRanks)));
    rank.Run();
  });
  AwaitUntil([&] { return board.connected == kRanks; }, "connect " + context);

  Rng rng(seed);
  const std::size_t victim = rng.Below(kRanks);
  const bool stops = rng.OneIn(2);
  const bool past_time_out = rng.OneIn(16);
  std::this_thread::sleep_for(rng.UpTo(Duration(5ms) / (1 << rng.Below(8))));
  ranks.Signal(victim, stops ? SIGSTOP : SIGKILL);
  if (past_time_out) std::this_thread::sleep_for(250ms);
  AwaitProgress(board, victim, context);
  if (stops) {
    ranks.Signal(victim, SIGCONT);
    return AwaitProgress(board, kRanks, context);
  }
  for (std::size_t rank = 0; past_time_out && rank < kRanks; ++rank) {
    AwaitUntil([&] { return rank == victim || board.flows[rank][victim].failed; },
               "notice the death " + context);
  }
}

}  // namespace

void Chaos(const Arguments& arguments) {
  for (std::size_t i = 0; i < arguments.numbers[1]; ++i)
    PlayChaos(arguments.wire, arguments.numbers[0] + i);
}

}  // namespace portcap::workload
