// Correct programs that are hard on the fabric.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "portcap/tests/sim/workload/ranks.h"
#include "portcap/tests/sim/workload/workloads.h"

namespace portcap::workload {
namespace {

struct Lane {
  QpAddress qp;
  RemoteMemory memory;
};

bool IsFilledWith(const Region& region, std::size_t value) {
  return std::ranges::all_of(region.bytes,
                             [&](std::byte each) { return each == std::byte(value); });
}

// Its own pages, its share of shared ones, and its page tables.
std::uint64_t KibibytesInUse() {
  std::uint64_t sum = 0;
  for (const char* path : {"/proc/self/smaps_rollup", "/proc/self/status"}) {
    std::ifstream file(path);
    for (std::string word; file >> word;) {
      std::uint64_t size = 0;
      if ((word == "Pss:" || word == "VmPTE:") && file >> size) sum += size;
    }
  }
  return sum;
}

// Runs `work` on two ranks that are connected, with the peer's memory at hand.
using PairWork =
    std::function<void(std::size_t rank, const Node&, ibv_qp*, const Region&, RemoteMemory)>;
void StartPair(Ranks& ranks, std::string_view wire, std::size_t size, const PairWork& work) {
  constexpr std::uint16_t kPort = 7471;
  const std::span memories = Share<RemoteMemory>(2);
  ranks.Start([&](std::size_t rank) {
    const Node node(wire, rank);
    const Region own = node.NewRegion(size);
    memories[rank] = own.Remote();
    rdma_cm_id* listener = rank == 1 ? node.Listen(kPort) : nullptr;
    ranks.Meet();
    work(rank, node, rank == 1 ? node.Accept(listener) : node.Connect(1, kPort), own,
         memories[1 - rank]);
  });
}

}  // namespace

void Exchange(const Arguments& arguments) {
  const std::size_t count = arguments.numbers[0];
  const std::size_t rounds = arguments.numbers[1];
  const std::size_t size = arguments.numbers[2];
  const std::span lanes = Share<Lane>(count * count);  // By receiver and sender.
  const std::span kibibytes = Share<std::atomic<std::uint64_t>>(1);
  const Deadline started(kForever);
  Ranks ranks(count);
  ranks.Start([&](std::size_t rank) {
    const Node node(arguments.wire, rank);
    const Region in = node.NewRegion(count * size);
    const Region out = node.NewRegion(size);
    std::vector<ibv_qp*> qps;
    for (std::size_t peer = 0; peer < count; ++peer) {
      lanes[(rank * count) + peer] = {node.AddressOf(qps.emplace_back(node.NewQp())),
                                      in.Part(peer * size, size).Remote()};
    }
    const auto lane_at = [&](std::size_t peer) { return lanes[(peer * count) + rank]; };
    ranks.Meet();
    for (std::size_t peer = 0; peer < count; ++peer) node.Wire(qps[peer], lane_at(peer).qp);
    ranks.Meet();
    for (std::size_t round = 1; round <= rounds; ++round) {
      std::ranges::fill(out.bytes, std::byte(rank + round));
      for (std::size_t i = 1; i < count; ++i) {
        const std::size_t peer = (rank + i) % count;
        Post(qps[peer], IBV_WR_RDMA_WRITE, out, lane_at(peer).memory);
      }
      for (std::size_t i = 1; i < count; ++i) node.AwaitSuccess();
    }
    ranks.Meet();
    for (std::size_t peer = 0; peer < count; ++peer) {
      Require(peer == rank || IsFilledWith(in.Part(peer * size, size), peer + rounds), "verify");
    }
    kibibytes[0] += KibibytesInUse();
    ranks.Meet();
  });
  ranks.AwaitSuccess();
  const std::size_t pairs = count * (count - 1);
  fmt::print("{} us {} KiB\n", started.Elapsed() / pairs / std::chrono::microseconds(1),
             kibibytes[0] / pairs);
}

void ManyQps(const Arguments& arguments) {
  const Node node(arguments.wire, 0);
  const Region source = node.NewRegion(arguments.numbers[1]);
  const Region target = node.NewRegion(arguments.numbers[1]);
  std::ranges::fill(source.bytes, std::byte{1});
  std::vector<ibv_qp*> qps(arguments.numbers[0]);
  for (ibv_qp*& qp : qps) {
    qp = node.NewQp();
    ibv_qp* peer = node.NewQp();
    node.Wire(qp, node.AddressOf(peer));
    node.Wire(peer, node.AddressOf(qp));
  }
  for (ibv_qp* qp : qps) Post(qp, IBV_WR_RDMA_WRITE, source, target.Remote());
  for (std::size_t i = 0; i < qps.size(); ++i) node.AwaitSuccess();
  Require(IsFilledWith(target, 1), "verify");
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("{} KiB\n", usage.ru_maxrss);
}

void StoppedPeer(const Arguments& arguments) {
  constexpr std::size_t kSize = 8 << 20;
  enum Stage : std::uint8_t { kStarting, kConnected, kStopped, kDone, kKilled, kNoticed };
  std::atomic<Stage>& stage = Share<std::atomic<Stage>>(1)[0];
  const auto await = [&](Stage wanted) { AwaitUntil([&] { return stage == wanted; }, "go on"); };
  Ranks ranks(2);
  StartPair(
      ranks, arguments.wire, kSize,
      [&](std::size_t rank, const Node& node, ibv_qp* qp, const Region& own, RemoteMemory peer) {
        ranks.Meet();
        while (rank == 1) pause();
        stage = kConnected;
        await(kStopped);
        std::ranges::fill(own.bytes, std::byte{1});
        Post(qp, IBV_WR_RDMA_WRITE, own, peer);
        node.AwaitSuccess();
        std::ranges::fill(own.bytes, std::byte{0});
        Post(qp, IBV_WR_RDMA_READ, own, peer);
        node.AwaitSuccess();
        Require(IsFilledWith(own, 1), "verify");
        stage = kDone;
        await(kStopped);
        Post(qp, IBV_WR_RDMA_READ, own, peer);
        const ibv_wc_status status = node.Await().status;
        Require(stage == kKilled, "wait for a stopped peer");
        Require(status == (arguments.wire == "iwarp" ? IBV_WC_WR_FLUSH_ERR : IBV_WC_RETRY_EXC_ERR),
                "notice a dead peer");
        stage = kNoticed;
      });
  const auto stop = [&] {
    ranks.Stop(1);
    stage = kStopped;
    std::this_thread::sleep_for(std::chrono::milliseconds(arguments.numbers[0]));
  };
  await(kConnected);
  stop();
  ranks.Signal(1, SIGCONT);
  await(kDone);
  stop();
  stage = kKilled;
  ranks.Signal(1, SIGKILL);
  await(kNoticed);
}

void StoppedDatagramPeer(const Arguments& arguments) {
  constexpr std::size_t kDatagrams = 5000;
  const std::span addresses = Share<QpAddress>(3);
  const std::span progress = Share<std::atomic<std::size_t>>(2);  // Ranks ready, datagrams taken.
  Ranks ranks(3);
  ranks.Start([&](std::size_t rank) {
    const Node node(arguments.wire, rank);
    const Region memory = node.NewRegion(2048);
    ibv_qp* qp = node.NewQp(IBV_QPT_UD);
    node.Wire(qp, {});
    addresses[rank] = node.AddressOf(qp);
    PostReceive(qp, memory);
    ++progress[0];
    if (rank > 0) {
      for (;; ++progress[1]) {
        node.AwaitSuccess();
        PostReceive(qp, memory);
      }
    }
    AwaitUntil([&] { return progress[0] == 4; }, "see the peer stopped");
    for (std::size_t i = 0; i < kDatagrams; ++i) {
      for (const QpAddress& peer : addresses.subspan(1)) {
        ibv_ah_attr path = node.PathTo(peer);
        PostDatagram(qp, memory.Part(0, 1024), ibv_create_ah(node.pd(), &path), peer.number);
        node.AwaitSuccess();
      }
      for (const Deadline deadline(kTimeout); progress[1] <= i; std::this_thread::yield()) {
        Require(!deadline.Passed(), "reach the live peer");
      }
    }
  });
  AwaitUntil([&] { return progress[0] == 3; }, "start");
  ranks.Stop(1);
  ++progress[0];
  AwaitUntil([&] { return progress[1] == kDatagrams; }, "reach the live peer");
}

void Replies(const Arguments& arguments) {
  constexpr std::size_t kBulk = 1 << 20;
  enum Id : std::uint8_t { kBackground, kSent, kReceived };
  Ranks ranks(2);
  StartPair(
      ranks, arguments.wire, 3 * kBulk,
      [&](std::size_t rank, const Node& node, ibv_qp* qp, const Region& own, RemoteMemory peer) {
        const Region out = own.Part(2 * kBulk, 64);
        const Region in = own.Part((2 * kBulk) + 64, 64);
        std::size_t sent = 0;
        std::size_t completed = 0;
        // On iWARP a SEND completes only after the READs before it.
        const ibv_wr_opcode bulk = arguments.wire == "iwarp" ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
        const auto send = [&] {
          std::ranges::fill(out.bytes, std::byte(++sent));
          if (sent % 16 == 0) Post(qp, bulk, own.Part(kBulk, kBulk), peer, kBackground);
          Post(qp, IBV_WR_SEND, out, {}, kSent);
        };
        PostReceive(qp, in, kReceived);
        ranks.Meet();
        if (rank == 0) send();
        for (std::size_t received = 0; received < arguments.numbers[0];) {
          const ibv_wc completion = node.Await();
          Require(completion.status == IBV_WC_SUCCESS, "complete");
          if (completion.wr_id == kSent) ++completed;
          if (completion.wr_id != kReceived) continue;
          Require(completed == sent, "see a send's completion before the reply");
          Require(IsFilledWith(in, ++received), "verify");
          PostReceive(qp, in, kReceived);
          send();
        }
        node.AwaitSuccess();
        ranks.Meet();
      });
  ranks.AwaitSuccess();
}

void ExitOnWrite(const Arguments& arguments) {
  for (std::size_t round = 0; round < arguments.numbers[0]; ++round) {
    Ranks ranks(2);
    StartPair(
        ranks, arguments.wire, 1,
        [&](std::size_t rank, const Node& node, ibv_qp* qp, const Region& own, RemoteMemory peer) {
          if (rank == 1) {
            while (std::atomic_ref(own.bytes[0]).load() == std::byte{0}) {
            }
            std::exit(0);  // NOLINT(concurrency-mt-unsafe): as a return from main does.
          }
          own.bytes[0] = std::byte{1};
          Post(qp, IBV_WR_RDMA_WRITE, own, peer);
          node.AwaitSuccess();
        });
    ranks.AwaitSuccess();
  }
}

void ExitTwice(const Arguments& arguments) {
  const Node node(arguments.wire, 0);
  // exit flushes streams last of all.
  const auto flush = [](void*, const char*, std::size_t size) {
    std::thread([] { std::exit(3); }).detach();  // NOLINT(concurrency-mt-unsafe): on purpose.
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return static_cast<ssize_t>(size);
  };
  std::fputc('.', fopencookie(nullptr, "w", {.write = flush}));
}

void RegisterAll(const Arguments& arguments) {
  const Node node(arguments.wire, 0);
  const Memory memory = MapMemory(arguments.numbers[0]);
  std::vector<ibv_mr*> regions;
  while (regions.size() < 100 &&
         regions.emplace_back(ibv_reg_mr(node.pd(), memory.data(), memory.size(), 0)) != nullptr) {
  }
  const int os_error = regions.back() == nullptr ? errno : 0;
  std::erase(regions, nullptr);
  fmt::print("{} regions, errno {}\n", regions.size(), os_error);
  if (regions.empty()) return;
  ibv_dereg_mr(regions.back());
  node.Register(memory);
}

void CompletionOrder(const Arguments& arguments) {
  constexpr std::size_t kQps = 8;
  constexpr std::size_t kEach = 4;
  const Node node(arguments.wire, 0);
  const Region memory = node.NewRegion(128);
  std::vector<ibv_qp*> qps(kQps);
  for (ibv_qp*& qp : qps) qp = node.ConnectToItself().first;
  for (std::size_t id = 0; id < kQps * kEach; ++id) {
    Post(qps[id / kEach], IBV_WR_RDMA_WRITE, memory.Part(0, 64), memory.Part(64, 64).Remote(), id);
  }
  std::vector<std::size_t> done(kQps);
  for (std::size_t i = 0; i < kQps * kEach; ++i) {
    const std::uint64_t id = node.Await().wr_id;
    Require(id % kEach == done[id / kEach]++, "keep a QP's order");
    fmt::print("{}", id / kEach);
  }
}

}  // namespace portcap::workload
