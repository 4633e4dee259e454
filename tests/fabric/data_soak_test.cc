// Seeded runs of the transports, with the data checked. PORTCAP_SEED gives the first seed, and
// PORTCAP_RUNS how many follow from it.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <vector>

#include "portcap/base/test_setting.h"
#include "portcap/fabric/verbs/test_end.h"

namespace portcap::fabric::verbs {
namespace {

using namespace std::chrono_literals;

// Each request has a slot of its own at both ends, so its effect depends on no other's.
constexpr std::size_t kMaxRequests = 6;  // From each end.
constexpr std::uint32_t kSlotSize = 160 << 10;
constexpr std::size_t kPageSize = 64 << 10;  // The largest that any machine has.
constexpr std::size_t kUsedSize = (2 * kMaxRequests + 1) * kSlotSize;  // The last has the counter.
constexpr std::size_t kNearTheEnd = 1000;  // Where a mistaken request goes.
constexpr std::uint64_t kIova = 1 << 30;

const Bytes& Noise() {
  static const Bytes noise = [] {
    Rng rng(0);
    Bytes bytes(std::size_t{2} * kSlotSize);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(rng.Next());
    return bytes;
  }();
  return noise;
}

// One end's memory, at an address that is the same in every run. It outlasts them, to save time.
std::span<std::byte> Pages(std::size_t side) {
  static std::array<Bytes, 2> sides{Bytes(kUsedSize + kPageSize), Bytes(kUsedSize + kPageSize)};
  const auto start = reinterpret_cast<std::uintptr_t>(sides.at(side).data());
  return std::span(sides.at(side)).subspan(-start % kPageSize, kUsedSize);
}

struct Transfer {
  ibv_wr_opcode opcode;
  std::size_t slot = 0;
  std::uint32_t length = 0;
  ByteView data;

  bool TakesReceive() const {
    return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
           opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
};

struct Recorder final : Tap {
  void OnPacket(Duration at, const ib::PathRecord&, ByteView packet) override { Add(at, packet); }
  void OnSegment(Duration at, const Segment& segment) override { Add(at, segment.data); }
  void Add(Duration at, ByteView bytes) { packets.emplace_back(at, ToBytes(bytes)); }

  std::vector<std::pair<Duration, Bytes>> packets;
};

struct Conditions {
  bool faults = true;
  bool mistakes = false;  // By one end, and the other then only listens.
  bool single_packets = false;
  Tap* tap = nullptr;
};

// A completion's id, status, length and immediate data.
using Seen = std::tuple<std::uint64_t, int, std::uint32_t, std::uint32_t>;

class DataRun {
 public:
  DataRun(std::uint64_t seed, const Conditions& conditions)
      : rng_(seed),
        conditions_(conditions),
        place_(rng_.Pick(conditions.mistakes ? std::vector{kIb, kRoce}
                                             : std::vector{kIb, kRoce, kIwarp})),
        pair_(place_, IBV_QPT_RC,
              {.faults = conditions.faults ? DrawFaults() : Faults{},
               .seed = seed,
               .tap = conditions.tap},
              sizeof(std::uint64_t)) {
    if (conditions.single_packets) pair_.wire.SetJudge([](auto...) { return Fate::kArrives; });
    for (const std::size_t side : {0U, 1U}) {
      std::ranges::fill(Pages(side).last(kSlotSize).first(ib::kAtomicSize), std::byte{0});
      std::ranges::fill(Pages(side).last(kNearTheEnd), std::byte{0});
      end(side).mr =
          Made(RegMrIova(end(side).pd, Pages(side).data(), kUsedSize, kIova, kAllAccess));
    }
    Connect();
    Plan(0);
    if (!conditions.mistakes) Plan(1);
    for (const std::size_t side : {0U, 1U}) Start(side);
    while (pair_.wire.Step()) continue;
    for (const std::size_t side : {0U, 1U}) Collect(side);
  }

  bool ran_out_of_retries() const {
    const auto is_exhausted = [](const Seen& seen) {
      return std::get<1>(seen) == IBV_WC_RETRY_EXC_ERR;
    };
    return std::ranges::any_of(sent[0], is_exhausted) || std::ranges::any_of(sent[1], is_exhausted);
  }

  // Empty if all that completed did so in order, and had its effect once.
  std::string BrokenRule() const {
    for (const std::size_t side : {0U, 1U}) {
      if (!ran_out_of_retries() && sent[side].size() != plans_[side].size()) return "work is left";
      if (std::string rule = BrokenRuleOf(side); !rule.empty()) return rule;
    }
    return pair_.wire.refused() == 0 ? "" : "a packet was refused";
  }

  // What both ends' slots hold. Verbs leave open how much of a flushed request takes effect.
  Bytes Memory() const {
    Bytes bytes;
    for (std::size_t i = 0; i < plans_[0].size(); ++i) {
      if (i < sent[0].size() && std::get<1>(sent[0][i]) == IBV_WC_WR_FLUSH_ERR) continue;
      const Transfer& transfer = plans_[0][i];
      for (const std::size_t side : {0U, 1U}) {
        bytes.insert(bytes.end(), Slot(side, transfer).begin(), Slot(side, transfer).end());
      }
    }
    return bytes;
  }

  std::array<std::vector<Seen>, 2> sent;
  std::array<std::vector<Seen>, 2> received;

 private:
  End& end(std::size_t side) { return side == 0 ? pair_.a : pair_.b; }
  bool iwarp() const { return place_.device == kIwarp.device; }
  bool Errs() { return conditions_.mistakes && rng_.OneIn(12); }

  std::string BrokenRuleOf(std::size_t side) const {
    std::uint64_t additions = 0;
    std::size_t receives = 0;
    for (std::size_t i = 0; i < sent[side].size(); ++i) {
      const Transfer& transfer = plans_[side][i];
      if (std::get<0>(sent[side][i]) != i) return "a completion is out of order";
      const int status = std::get<1>(sent[side][i]);
      if (status != IBV_WC_SUCCESS && ran_out_of_retries()) continue;
      if (status != IBV_WC_SUCCESS) return fmt::format("request {} has status {}", i, status);
      if (transfer.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        if (Load<std::uint64_t>(Slot(side, transfer)) != additions++) return "an atomic is wrong";
      } else if (!HasArrived(0, transfer) || !HasArrived(1, transfer)) {
        return fmt::format("the data of request {} is wrong", i);
      }
      if (!transfer.TakesReceive()) continue;
      const Seen due{i, IBV_WC_SUCCESS, transfer.length, transfer.opcode == IBV_WR_SEND ? 0 : i};
      if (receives == received[1 - side].size() || received[1 - side][receives++] != due) {
        return "a receive is wrong";
      }
    }
    const auto counter = Load<std::uint64_t>(Pages(1 - side).last(kSlotSize));
    return ran_out_of_retries() || counter == additions ? "" : "an atomic ran twice";
  }

  // With a guard byte after it.
  static std::span<std::byte> Slot(std::size_t side, const Transfer& transfer) {
    return Pages(side).subspan(transfer.slot * kSlotSize, transfer.length + 1);
  }

  static bool HasArrived(std::size_t side, const Transfer& transfer) {
    return std::memcmp(Slot(side, transfer).data(), transfer.data.data(), transfer.length) == 0 &&
           Slot(side, transfer).back() == static_cast<std::byte>(side);
  }

  Faults DrawFaults() {
    constexpr std::array kChances{0.0, 0.01, 0.03, 0.08};
    return {.drop = rng_.Pick(kChances) / (iwarp() ? 4 : 1),  // A handshake must not time out.
            .duplicate = rng_.Pick(kChances),
            .reorder = rng_.Pick(kChances),
            .delay = rng_.OneIn(2) ? 2ms : 0ms};
  }

  void Connect() {
    const auto depth = static_cast<std::uint8_t>(1 + rng_.Below(4));
    if (iwarp()) {
      return pair_.wire.ConnectStream(pair_.a.name(), pair_.b.name(), {depth, depth},
                                      {.peer_to_peer = rng_.OneIn(2), .crc = rng_.OneIn(2)});
    }
    const auto mtu = static_cast<ibv_mtu>(IBV_MTU_256 + rng_.Below(place_.port == 1 ? 5 : 3));
    pair_.Connect([&](ibv_qp_attr& a, ibv_qp_attr& b) {
      a.path_mtu = b.path_mtu = mtu;
      a.sq_psn = b.rq_psn = ib::kPsnMask - static_cast<std::uint32_t>(rng_.Below(300));
      a.max_rd_atomic = b.max_rd_atomic = a.max_dest_rd_atomic = b.max_dest_rd_atomic = depth;
      a.min_rnr_timer = b.min_rnr_timer = 16;
      if (Errs()) b.path_mtu = mtu == IBV_MTU_256 ? IBV_MTU_512 : IBV_MTU_256;
    });
  }

  void Plan(std::size_t side) {
    constexpr std::array kOpcodes{IBV_WR_SEND,          IBV_WR_RDMA_WRITE,
                                  IBV_WR_RDMA_READ,     IBV_WR_ATOMIC_FETCH_AND_ADD,
                                  IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM};
    for (std::size_t i = rng_.Below(kMaxRequests); i < kMaxRequests; ++i) {
      Transfer transfer{kOpcodes.at(rng_.Below(iwarp() ? 3 : kOpcodes.size())), (2 * i) + side};
      const std::uint64_t most = rng_.OneIn(12) ? kSlotSize - 256 : rng_.OneIn(2) ? 6000 : 300;
      transfer.length = static_cast<std::uint32_t>(rng_.Below(most));
      if (rng_.OneIn(4)) transfer.length = transfer.length / 256 * 256;
      if (transfer.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) transfer.length = ib::kAtomicSize;
      transfer.data = ByteView(Noise()).subspan(rng_.Below(kSlotSize), transfer.length);

      const std::size_t source = transfer.opcode == IBV_WR_RDMA_READ ? 1 - side : side;
      std::memcpy(Slot(source, transfer).data(), transfer.data.data(), transfer.length);
      std::memset(Slot(1 - source, transfer).data(), 0, transfer.length);
      for (const std::size_t each : {0U, 1U})
        Slot(each, transfer).back() = static_cast<std::byte>(each);
      plans_.at(side).push_back(transfer);
    }
  }

  // In two pieces, except where iWARP takes only one.
  std::vector<ibv_sge> SgesOf(std::size_t side, const Transfer& transfer, std::uint32_t length) {
    const std::uint64_t address = kIova + (transfer.slot * kSlotSize);
    const std::uint32_t lkey = end(side).mr->lkey;
    if (iwarp() && transfer.opcode == IBV_WR_RDMA_READ) return {{address, length, lkey}};
    const auto first = static_cast<std::uint32_t>(rng_.Below(length + 1));
    return {{address, first, lkey}, {address + first, length - first, lkey + (Errs() ? 1 : 0)}};
  }

  void Start(std::size_t side) {
    End& peer = end(1 - side);
    Duration receive_at{};
    std::vector<End::Request> requests;
    for (const Transfer& transfer : plans_.at(side)) {
      const auto id = static_cast<std::uint32_t>(requests.size());
      End::Request& request = requests.emplace_back(end(side).To(peer, transfer.opcode));
      request.wr.wr_id = request.wr.imm_data = id;
      if (rng_.OneIn(6)) request.wr.send_flags |= IBV_SEND_FENCE;
      request.sges = SgesOf(side, transfer, transfer.length);
      if (transfer.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        request.wr.wr.atomic.remote_addr = kIova + kUsedSize - kSlotSize;
      } else {
        request.wr.wr.rdma.remote_addr =
            kIova + (Errs() ? kUsedSize - kNearTheEnd : transfer.slot * kSlotSize);
      }
      if (!transfer.TakesReceive()) continue;
      const auto post = [&peer, id,
                         sges = SgesOf(1 - side, transfer, transfer.length / (Errs() ? 2 : 1))] {
        peer.Receive(sges, kReceiveId + id);
      };
      if (!iwarp() && rng_.OneIn(4)) receive_at += rng_.UpTo(20ms);
      iwarp() ? post() : pair_.wire.timer_queue.Post(receive_at, post);
    }
    if (const int error = end(side).Post(requests)) throw std::runtime_error(ErrnoText(error));
  }

  void Collect(std::size_t side) {
    for (ibv_wc wc{}; ibv_poll_cq(end(side).cq, 1, &wc) == 1;) {
      (wc.wr_id < kReceiveId ? sent : received)
          .at(side)
          .emplace_back(wc.wr_id % kReceiveId, wc.status, wc.byte_len, wc.imm_data);
    }
  }

  static constexpr std::uint64_t kReceiveId = 100;

  Rng rng_;
  const Conditions conditions_;
  const Place place_;
  Pair pair_;
  std::array<std::vector<Transfer>, 2> plans_;
};

const auto kFirstSeed = Setting<std::uint64_t>("PORTCAP_SEED", 1);
const auto kRuns = Setting<std::uint64_t>("PORTCAP_RUNS", 2000);

TEST(DataSoakTest, EachRequestTakesEffectOnceAndInOrderUnderFaults) {
  std::uint64_t exhausted = 0;
  for (std::uint64_t seed = kFirstSeed; seed - kFirstSeed < kRuns; ++seed) {
    const DataRun run(seed, {});
    ASSERT_EQ(run.BrokenRule(), "") << "PORTCAP_SEED=" << seed;
    if (run.ran_out_of_retries()) ++exhausted;
  }
  // At the highest loss, one packet now and then fails all its eight tries.
  fmt::print("{} of {} runs ran out of retries\n", exhausted, kRuns);
  EXPECT_LE(exhausted, 1 + (kRuns / 2000));
}

TEST(DataSoakTest, ASeedFixesEveryByteAndItsTime) {
  const auto record = [](std::uint64_t seed) {
    Recorder recorder;
    std::ignore = DataRun(seed, {.tap = &recorder}).sent;
    return recorder.packets;
  };
  for (std::uint64_t seed = kFirstSeed; seed - kFirstSeed <= kRuns / 50; ++seed) {
    ASSERT_TRUE(record(seed) == record(seed)) << "PORTCAP_SEED=" << seed;
  }
  EXPECT_FALSE(record(1) == record(2));
}

TEST(DataSoakTest, ABurstAndItsPacketsGiveTheSameCompletionsAndMemory) {
  const auto outcome = [](std::uint64_t seed, bool single_packets) {
    const DataRun run(seed, {.faults = false, .mistakes = true, .single_packets = single_packets});
    return std::tuple(run.sent, run.received, run.Memory());
  };
  for (std::uint64_t seed = kFirstSeed; seed - kFirstSeed <= kRuns / 4; ++seed) {
    const auto whole = outcome(seed, false);
    const auto cut = outcome(seed, true);
    ASSERT_EQ(std::get<0>(whole), std::get<0>(cut)) << "PORTCAP_SEED=" << seed;
    ASSERT_EQ(std::get<1>(whole), std::get<1>(cut)) << "PORTCAP_SEED=" << seed;
    ASSERT_TRUE(whole == cut) << "PORTCAP_SEED=" << seed << ", after "
                              << testing::PrintToString(std::get<0>(whole));
  }
}

}  // namespace
}  // namespace portcap::fabric::verbs
