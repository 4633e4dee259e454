// Sessions on each device. tests/messaging has their limits, their failures and their rails.

#include <future>

#include "portcap/consumer/messenger.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

struct SessionEnds {
  explicit SessionEnds(const Testbed& testbed)
      : listening(
            Must(Messenger::Listen(testbed.address + ":0", OptionsFor(testbed), testbed.server))),
        client(Must(Must(Messenger::Create(OptionsFor(testbed), testbed.client))
                        .Connect(listening.endpoints().front().ToString(), kLongWait))),
        server(Must(listening.Accept(kLongWait))) {}

  static MessengerOptions OptionsFor(const Testbed& testbed) {
    return testbed.emulated ? MessengerOptions{.rail_timeout = kLongWait} : MessengerOptions{};
  }

  void ExpectNoRailFailed() const {
    for (const RailStatus& rail : client.status().rails) EXPECT_EQ(rail.last_failure, std::nullopt);
  }

  Messenger listening;
  Session client;
  Session server;
};

TEST_P(GuaranteeTest, ASessionCarriesMessagesOfEverySizeBothWays) {
  const SessionEnds ends(*testbed);
  const Buffer noise(3 << 20);
  FillWithPattern(noise, 3);
  for (const auto& [from, to] :
       {std::pair(ends.server, ends.client), std::pair(ends.client, ends.server)}) {
    const std::vector<std::size_t> sizes{0, 1, 64, 69, 2020, 2021, 65536, 65537, 5, noise.size()};
    for (const std::size_t size : sizes) Must(from.Send(noise.bytes().last(size)));
    for (const std::size_t size : sizes) {
      EXPECT_TRUE(
          std::ranges::equal(Must(to.Receive(kLongWait)).value().bytes(), noise.bytes().last(size)))
          << size;
    }
  }
  ends.ExpectNoRailFailed();
  auto closed = std::async([&] { return ends.client.Close(kLongWait); });
  EXPECT_FALSE(Must(ends.server.Receive(kLongWait)));
  Must(ends.server.Close(kLongWait));
  Must(closed.get());
}

// On a bare iWARP connection this ends the connection.
TEST_P(GuaranteeTest, AFastSenderWaitsForItsReceiver) {
  const SessionEnds ends(*testbed);
  const auto message = [](int number) { return std::to_string(number) + std::string(1000, '.'); };
  int sent = 0;
  while (ends.client.Send(message(sent), std::chrono::milliseconds(50))) ++sent;
  EXPECT_TRUE(sent > 200 && sent < 262) << sent;
  auto rest = std::async([&] {
    for (int i = sent; i < 2 * sent; ++i) Must(ends.client.Send(message(i), kLongWait));
  });
  for (int i = 0; i < 2 * sent; ++i)
    ASSERT_EQ(Must(ends.server.Receive(kLongWait)).value().text(), message(i));
  rest.get();
  ends.ExpectNoRailFailed();
}

TEST_P(GuaranteeTest, ATransferIsInPlaceWhenItCompletes) {
  constexpr std::size_t kSize = 1 << 20;
  const SessionEnds ends(*testbed);
  const Buffer memory(kSize + 8, Access::kAtomic);
  const Buffer source(kSize);
  const Buffer sink(kSize);
  const Buffer before(16);
  FillWithPattern(source, 5);
  const Region region = Must(ends.server.Expose(memory, Access::kAtomic));

  std::vector<Operation> writes{Operation::Write(source.first(kSize / 2), region)};
  for (std::size_t offset = kSize / 2; offset < kSize; offset += 4096) {
    writes.push_back(Operation::Write(source.slice(offset, 4096), region, offset));
  }
  Must(ends.client.Transfer(writes, ToBytes("written")));
  EXPECT_TRUE(std::ranges::equal(memory.bytes().first(kSize), source.bytes()));
  EXPECT_EQ(Must(ends.server.Receive(kLongWait)).value().text(), "written");

  Must(ends.client.Transfer(
      {Operation::Read(sink, region), Operation::FetchAdd(before.first(8), region, kSize, 7)}));
  Must(ends.client.Transfer({Operation::CompareSwap(before.slice(8, 8), region, kSize, 7, 9)}));
  EXPECT_TRUE(std::ranges::equal(sink.bytes(), source.bytes()));
  EXPECT_THAT((Load<std::array<std::uint64_t, 2>>(before.bytes())), testing::ElementsAre(0, 7));
  EXPECT_EQ(Load<std::uint64_t>(memory.bytes().last(8)), 9U);
  ends.ExpectNoRailFailed();

  ends.server.Revoke(region);
  EXPECT_THAT(ends.client.Transfer({Operation::Write(before, region)}),
              FailsWith(ErrorCode::kTransferFailed, "no such region"));
  EXPECT_TRUE(std::ranges::equal(memory.bytes().first(kSize), source.bytes()));
}

}  // namespace
}  // namespace portcap::guarantees
