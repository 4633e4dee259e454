#include "portcap/wire/ib/transport.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace portcap::ib {
namespace {

// By the InfiniBand specification's table of opcodes. 0 where a service has no such packet.
TEST(TransportTest, EachOpcodeHasItsHeaders) {
  const std::vector<std::size_t> reliable{12, 12, 12, 16, 12, 16, 28, 12, 12, 16, 28, 32,
                                          28, 16, 12, 16, 16, 16, 24, 40, 40, 12, 16, 16};
  constexpr std::size_t kAtomicWrite = 29;
  for (std::size_t opcode = 0; opcode < 256; ++opcode) {
    const std::size_t low = opcode % 32;
    const std::size_t rc =
        low < reliable.size() ? reliable[low] : 12 + (low == kAtomicWrite ? 16 : 0);
    const bool response = low >= 13 && low <= 18;
    const std::array<std::size_t, 8> sizes{
        rc, low < 12 ? rc : 0, 0, low == 4 || low == 5 ? rc + 8 : 0, 0, response ? rc : rc + 4};
    const std::size_t size = sizes.at(opcode / 32);
    Bytes bytes(size == 0 ? 64 : size);
    bytes[0] = static_cast<std::byte>(opcode);
    const std::optional<Burst> packet = Burst::Decode(bytes);
    ASSERT_EQ(packet.has_value(), size != 0) << opcode;
    if (!packet) continue;
    EXPECT_TRUE(packet->payload.empty()) << opcode;
    EXPECT_FALSE(Burst::Decode(ByteView(bytes).first(size - 4))) << opcode;
    if (low < reliable.size() || low == kAtomicWrite) {
      EXPECT_EQ(packet->Encode(), bytes) << opcode;
    }
  }
}

TEST(TransportTest, CutsABurstIntoPackets) {
  const Bytes payload(2 * 256 + 5);
  const Burst burst{{.operation = Operation::kWrite,
                     .solicited = true,
                     .ack_request = true,
                     .psn = kPsnMask,
                     .immediate = 7},
                    payload,
                    256};
  std::vector<std::tuple<int, std::size_t, std::uint32_t, bool>> seen;
  for (std::uint32_t i = 0; i < burst.count(); ++i) {
    const Bytes bytes = burst.PacketAt(i).Encode();
    const Headers h = Burst::Decode(bytes).value().headers;
    seen.emplace_back(std::to_integer<int>(bytes[0]), bytes.size(), h.psn,
                      h.ack_request || h.solicited);
  }
  EXPECT_THAT(seen, testing::ElementsAre(std::tuple(6, 28 + 256, kPsnMask, false),
                                         std::tuple(7, 12 + 256, 0, false),
                                         std::tuple(9, 16 + 8, 1, true)));
}

}  // namespace
}  // namespace portcap::ib
