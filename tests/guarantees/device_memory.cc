// What only some devices have: memory windows, and dma-bufs.

#include <future>

#include "on_fabric.h"
#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/tests/consumer/imitated_dmabuf.h"
#include "portcap/tests/guarantees/region_log.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

class DeviceMemoryTest : public fabric::FabricTest {
 protected:
  explicit DeviceMemoryTest(const std::string& driver = "mlx5") : FabricTest(FabricOf(driver)) {}

  Ends Join() {
    Listener listener = Must(Listener::Open("198.51.100.2:0", server));
    Meeting meeting = Meet(StartConnect(listener.endpoints(), {}, On("a")), listener);
    return {Must(std::move(meeting.client)), Must(std::move(meeting.server))};
  }

  std::size_t RegionsMadeForExposures() {
    const RegionLog log(server);
    Ends ends = Join();
    const Buffer memory(1 << 20, Access::kRead);
    const Buffer sink(8);
    Must(ends.server.Register(memory));
    for (std::size_t offset = 0; offset < 3; ++offset) {
      const Exposure exposure = Must(ends.server.ExposeScoped(memory.slice(offset, 8)));
      EXPECT_TRUE(Reads(ends.client, sink, exposure.region().start()));
    }
    return log.registrations() - 1;
  }

  Environment server = On("b");
};

class RxeMemoryTest : public DeviceMemoryTest {
 protected:
  RxeMemoryTest() : DeviceMemoryTest("rxe") {}
};

TEST_F(DeviceMemoryTest, ExposesRegisteredMemoryByWindows) {
  EXPECT_EQ(RegionsMadeForExposures(), 0U);
}

TEST_F(DeviceMemoryTest, AMemberOfAPollGroupBindsNoWindows) {
  const RegionLog log(server);
  Listener listener = Must(Listener::Open("198.51.100.1:0", On("a")));
  const ConnectionOptions options{.group = Must(PollGroup::Create(server))};
  auto accepted = std::async([&] { return Must(Must(listener.AwaitRequest(kLongWait)).Accept()); });
  Connection member = Must(Connect(listener.endpoints(), {options}, server));
  const Connection peer = accepted.get();
  const Buffer memory(8, Access::kRead);
  Must(member.Register(memory));
  const Exposure exposure = Must(member.ExposeScoped(memory));
  EXPECT_EQ(log.registrations(), 2U);
}

TEST_F(RxeMemoryTest, AvoidsWindowsThatCanBeOverrun) { EXPECT_EQ(RegionsMadeForExposures(), 3U); }

TEST_F(DeviceMemoryTest, SaysThatTheDeviceTakesNoDmabuf) {
  const Buffer buffer = Buffer::BorrowDmabuf(0, 0, 4096);
  EXPECT_THAT(Join().server.PostSend(buffer),
              FailsWith(ErrorCode::kUnsupported, "mixed0 cannot register a dma-buf"));
}

TEST_F(DeviceMemoryTest, UsesADmabufByItsOffsets) {
  ImitatedDmabuf::AddTo(server);
  Ends ends = Join();
  const Buffer buffer = Buffer::BorrowDmabuf(ImitatedDmabuf::kFd, 4100, 5000, Access::kWrite);
  EXPECT_EQ(std::pair(buffer.size(), buffer.bytes().size()), std::pair(5000UL, 0UL));
  const Buffer text = BufferOf("data");
  ASSERT_TRUE(Writes(ends.client, text, Must(ends.server.Expose(buffer.slice(4500, 4)))));
  EXPECT_STREQ(&ImitatedDmabuf::memory[8600], "data");

  const Buffer inbox(4);
  Must(ends.client.PostReceive(inbox));
  Must(ends.server.PostSend(buffer.slice(4500, 4)));
  Must(ends.client.AwaitCompletion(kLongWait));
  EXPECT_EQ(TextIn(inbox), "data");
}

}  // namespace
}  // namespace portcap::guarantees
