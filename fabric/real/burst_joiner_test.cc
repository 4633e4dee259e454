#include "portcap/fabric/real/burst_joiner.h"

#include <gtest/gtest.h>

#include "portcap/base/rng.h"

namespace portcap::fabric::real {
namespace {

std::vector<Bytes> PacketsOf(const ib::Burst& burst) {
  std::vector<Bytes> packets;
  packets.reserve(burst.count());
  for (std::uint32_t i = 0; i < burst.count(); ++i) packets.push_back(burst.PacketAt(i).Encode());
  return packets;
}

// The packets of three messages, some lost and some repeated.
std::vector<Bytes> DrawArrivals(Rng& rng) {
  using enum ib::Operation;
  std::vector<Bytes> came;
  for (std::uint32_t message = 0; message < 3; ++message) {
    Bytes payload(rng.Below(rng.OneIn(20) ? 100000 : 5000));
    for (std::size_t at = 0; at < payload.size(); at += 97)
      payload[at] = static_cast<std::byte>(rng.Next());
    ib::Headers headers{.operation = rng.Pick(std::array{kSend, kWrite, kReadResponse}),
                        .psn = message * 5,
                        .address = 1,
                        .rkey = 2,
                        .length = 3,
                        .syndrome = 4,
                        .msn = 5};
    if (headers.operation != kReadResponse && rng.OneIn(2)) headers.immediate = 6;
    for (const Bytes& packet : PacketsOf({headers, payload, 256U << rng.Below(3)})) {
      if (!rng.OneIn(15)) came.push_back(packet);
      if (rng.OneIn(15)) came.push_back(packet);
    }
  }
  return came;
}

TEST(BurstJoinerTest, MakesBurstsThatCutIntoWhatCame) {
  std::size_t packet_count = 0;
  std::size_t burst_count = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Rng rng(seed);
    const std::vector<Bytes> came = DrawArrivals(rng);
    std::vector<Bytes> cut;
    BurstJoiner joiner(
        [](std::size_t size) { return PacketBuffer(size); },
        [&](const Packet& packet) {
          ++burst_count;
          EXPECT_LE(packet.content.size(), Packet::kUsualMaxSize);
          std::ranges::move(
              PacketsOf(ib::Burst::Decode(packet.content, packet.segment_size).value()),
              std::back_inserter(cut));
        });
    for (const Bytes& packet : came) ASSERT_TRUE(joiner.Add({}, packet));
    joiner.Flush();
    ASSERT_TRUE(cut == came) << "seed " << seed;
    packet_count += came.size();
  }
  EXPECT_LT(burst_count, packet_count / 3);
}

}  // namespace
}  // namespace portcap::fabric::real
