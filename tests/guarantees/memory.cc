// A peer reaches exactly the bytes that were exposed to it, with the access given, and no longer
// than its connection lasts.

#include <sys/mman.h>

#include "portcap/base/file.h"
#include "portcap/base/process/process.h"
#include "portcap/base/test_setting.h"
#include "portcap/tests/guarantees/region_log.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

constexpr int kRemoteAccess = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
constexpr std::size_t kKibibyte = 1 << 10;
constexpr std::size_t kMebibyte = 1 << 20;

RemoteAddress Moved(RemoteAddress place, std::int64_t by) {
  return {place.address + static_cast<std::uint64_t>(by), place.key};
}

TEST_P(GuaranteeTest, AKeyServesOnlyThePeerThatWasGivenIt) {
  const Buffer secret = BufferOf("private", Access::kReadWrite);
  const Buffer other = BufferOf("another");
  Ends owner = Join();
  const RemoteAddress place = Must(owner.server.Expose(secret));

  Ends writer = Join();
  EXPECT_FALSE(Writes(writer.client, other, place));
  Ends reader = Join();
  EXPECT_FALSE(Reads(reader.client, other, place));
  EXPECT_EQ(TextIn(secret), "private");
  EXPECT_EQ(TextIn(other), "another");
  EXPECT_TRUE(Writes(owner.client, other, place));
  EXPECT_EQ(TextIn(secret), "another");
}

TEST_P(GuaranteeTest, AKeyOpensOnlyItsSlice) {
  const Buffer memory = BufferOf("....mine....", Access::kReadWrite);
  const Buffer text = BufferOf("XXXX");
  for (const int offset : {-4, -1, 1, 4}) {
    for (const auto& request : {Writes, Reads}) {
      Ends ends = Join();
      const RemoteAddress place = Must(ends.server.Expose(memory.slice(4, 4)));
      EXPECT_FALSE(request(ends.client, text, Moved(place, offset))) << offset;
    }
  }
  EXPECT_EQ(TextIn(memory), "....mine....");
  EXPECT_EQ(TextIn(text), "XXXX");
}

TEST_P(GuaranteeTest, AKeyEndsWithItsConnectionAndOtherKeysGoOn) {
  const Buffer memory = BufferOf("old", Access::kWrite);
  const Buffer text = BufferOf("new");
  Ends stays = Join();
  Ends returns = Join();
  const RemoteAddress lasting = Must(stays.server.Expose(memory));
  const RemoteAddress stale = Must(Join().server.Expose(memory));

  EXPECT_FALSE(Writes(returns.client, text, stale));
  EXPECT_EQ(TextIn(memory), "old");
  EXPECT_TRUE(Writes(stays.client, text, lasting));
  EXPECT_EQ(TextIn(memory), "new");
}

TEST_P(GuaranteeTest, LocalUseOpensNothing) {
  const RegionLog log(testbed->client);
  const Buffer memory = BufferOf("message", Access::kReadWrite);
  const Buffer inbox(8);
  Ends ends = Join({}, {.prepare = Receiving(inbox)});
  Must(ends.client.PostSend(memory));
  Must(ends.client.AwaitCompletion(kLongWait));
  Must(ends.client.PostReceive(memory));
  Must(ends.client.Register(memory, /*read_sink=*/true));
  EXPECT_FALSE(log.Live().empty());
  EXPECT_EQ(log.CountAllowing(kRemoteAccess), 0);
}

TEST_P(GuaranteeTest, AReadOpensAtMostItsSinkWhileItIsInFlight) {
  const RegionLog log(testbed->client);
  const Buffer theirs = BufferOf("data", Access::kRead);
  const Buffer ours = BufferOf("....????....");
  Ends ends = Join();
  Must(ends.client.PostRead(ours.slice(4, 4), Must(ends.server.Expose(theirs))));
  for (const RegionLog::Region& region : log.Live()) {
    EXPECT_TRUE((region.access & kRemoteAccess) == 0 || region.size == 4);
  }
  Must(ends.client.AwaitCompletion(kLongWait));
  EXPECT_EQ(TextIn(ours), "....data....");
  EXPECT_EQ(log.CountAllowing(kRemoteAccess), 0);
}

TEST_P(GuaranteeTest, AClosedConnectionLeavesNoRegionOrDescriptor) {
  const auto descriptors = [] { return Must(ListDirectory("/proc/self/fd")).size(); };
  const RegionLog log(testbed->client);
  const Buffer arena(kMebibyte, Access::kRead);
  Ends first = Join();
  const std::size_t before = descriptors();
  for (int i = 0; i < 10; ++i) {
    Ends ends = Join();
    Must(ends.client.Expose(arena));
    Must(ends.client.PostReceive(arena));
  }
  EXPECT_EQ(log.PinnedBytes(), 0);
  EXPECT_TRUE(Eventually(Deadline(kLongWait), [&] { return descriptors() <= before; }));
}

TEST_P(GuaranteeTest, RepeatedUseRegistersLittle) {
  const RegionLog log(testbed->client);
  const Buffer memory(kMebibyte, Access::kRead);
  const Buffer sink(4 * kKibibyte, Access::kWrite);
  Ends ends = Join();
  const std::uint32_t key = Must(ends.client.Expose(memory.slice(8, 8))).key;
  EXPECT_EQ(Must(ends.client.Expose(memory.slice(8, 8))).key, key);
  EXPECT_EQ(log.registrations(), 1);

  const RemoteAddress there = Must(ends.server.Expose(sink));
  for (std::size_t offset = 0; offset < memory.size(); offset += sink.size()) {
    Must(ends.client.PostWrite(memory.slice(offset, sink.size()), there));
    Must(ends.client.AwaitCompletion(kLongWait));
  }
  EXPECT_LE(log.registrations(), 1 + 9) << "each doubles the one before, up to 256 pages";
}

TEST_P(GuaranteeTest, ManyConnectionsPinOnlyWhatEachUses) {
  constexpr std::size_t kSize = 1024 * kMebibyte;
  const std::size_t count = Setting<std::size_t>("PORTCAP_CONNECTIONS", 20);
  const std::shared_ptr<void> mapping(mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                                      [](void* start) { munmap(start, kSize); });
  ASSERT_NE(mapping.get(), MAP_FAILED);
  madvise(mapping.get(), kSize, MADV_NOHUGEPAGE);  // Or a small guest runs out of memory.
  const RegionLog log(testbed->client);
  const Buffer arena =
      Buffer::Borrow({static_cast<std::byte*>(mapping.get()), kSize}, Access::kReadWrite);

  std::vector<Connection> ends;
  const ConnectionOptions small{.queue_depth = 1, .completion_channel = false};
  for (std::size_t i = 0; i < count; ++i) {
    auto [client, server] = JoinBlocking(small);
    const Slice part = arena.slice(i * (kSize / count / kMebibyte * kMebibyte), 4 * kKibibyte);
    Must(client.Expose(part));
    Must(client.PostReceive(part));
    ends.push_back(std::move(server));
    ends.push_back(std::move(client));
  }
  RecordProperty("pinned_bytes", std::to_string(log.PinnedBytes()));
  EXPECT_LE(log.PinnedBytes(), count * 2 * static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
}

}  // namespace
}  // namespace portcap::guarantees
