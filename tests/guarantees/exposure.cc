// Scoped exposures, remote regions, and the choice to share keys.

#include "portcap/tests/guarantees/region_log.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using enum ErrorCode;

template <typename Memory>
concept CanBePosted =
    requires(Connection connection) { connection.PostSend(std::declval<Memory>()); };

template <typename Memory>
concept CanBeSliced = requires { std::declval<Memory>().first(1); } ||
                      requires { std::declval<Memory>().slice(0, 1); };

static_assert(CanBePosted<const Buffer&> && CanBeSliced<const Buffer&>);
static_assert(!CanBePosted<Buffer> && !CanBeSliced<Buffer>, "it would go before its request");

TEST_P(GuaranteeTest, DestroyingAnExposureRevokesItAlone) {
  const Buffer memory = BufferOf("old", Access::kWrite);
  const Buffer first = BufferOf("1st");
  const Buffer second = BufferOf("2nd");
  Ends ends = Join();
  Ends others = Join();
  const Exposure lasting = Must(others.server.ExposeScoped(memory));
  std::optional<Exposure> brief = Must(ends.server.ExposeScoped(memory));
  const RemoteAddress place = brief->region().start();
  EXPECT_TRUE(Writes(ends.client, first, place));

  brief.reset();
  EXPECT_FALSE(Writes(ends.client, second, place));
  EXPECT_EQ(TextIn(memory), "1st");
  EXPECT_TRUE(Writes(others.client, second, lasting.region().start()));
}

TEST_P(GuaranteeTest, AnExposureGivesOnlyTheAccessAskedFor) {
  const Buffer memory = BufferOf("old", Access::kReadWrite);
  const Buffer readable(4, Access::kRead);
  const Buffer text = BufferOf("new");
  const Buffer copy(3);
  Ends ends = Join();
  EXPECT_THAT(ends.server.ExposeScoped(readable, Access::kWrite),
              FailsWith(kInvalidArgument, "does not allow the peer to write"));
  const Exposure exposure = Must(ends.server.ExposeScoped(memory, Access::kRead));
  EXPECT_TRUE(Reads(ends.client, copy, exposure.region().start()));
  EXPECT_FALSE(Writes(ends.client, text, exposure.region().start()));
  EXPECT_EQ(TextIn(memory), "old");
}

TEST_P(GuaranteeTest, AnExposureMayOutliveItsConnectionAndItsBuffer) {
  const RegionLog log(testbed->client);
  const Buffer lasting(8, Access::kRead);
  const Exposure without_connection = Must(Join().client.ExposeScoped(lasting));
  Ends ends = Join();
  std::optional<Buffer> brief(std::in_place, 8, Access::kRead);
  const Exposure without_buffer = Must(ends.client.ExposeScoped(*brief));
  brief.reset();
  EXPECT_EQ(log.registrations(), 2);
  EXPECT_THAT(log.Live(), testing::IsEmpty());
}

TEST_P(GuaranteeTest, AnOverrunOfARegionIsRefusedBeforeItIsSent) {
  const Buffer memory = BufferOf("........", Access::kReadWrite);
  const Buffer text = BufferOf("12345");
  Ends ends = Join();
  const Exposure exposure = Must(ends.server.ExposeScoped(memory.slice(2, 4)));
  const RemoteRegion region = Must(RemoteRegion::Decode(exposure.region().Encode()));
  EXPECT_THAT(ends.client.PostWrite(text, region), FailsWith(kInvalidArgument, "5 bytes"));
  EXPECT_THAT(ends.client.PostRead(text, region), FailsWith(kInvalidArgument, "5 bytes"));
  EXPECT_THAT(region.slice(UINT64_MAX, 2), FailsWith(kInvalidArgument, "2 bytes"));

  Must(ends.client.PostWrite(text.first(3), Must(region.slice(1, 3))));
  Must(ends.client.Flush(kLongWait));
  EXPECT_EQ(TextIn(memory), "...123..");
}

TEST_P(GuaranteeTest, PeersThatTrustEachOtherShareOneRegistration) {
  const RegionLog log(testbed->client);
  const Buffer memory(1 << 16, Access::kRead);
  const ConnectionOptions trusting{.share_protection_domain = true};
  Ends first = Join(trusting);
  Ends second = Join(trusting);
  Ends apart = Join();
  EXPECT_EQ(first.client.qp()->pd, second.client.qp()->pd);
  EXPECT_NE(first.client.qp()->pd, apart.client.qp()->pd);
  EXPECT_EQ(Must(first.client.Expose(memory)).key, Must(second.client.Expose(memory)).key);
  Must(first.client.PostReceive(memory.first(8)));
  Must(second.client.PostReceive(memory.slice(1 << 15, 8)));
  EXPECT_EQ(log.registrations(), 2) << "one for the peers, and one for this side";
}

}  // namespace
}  // namespace portcap::guarantees
