// When a connection is given up, and what replacing it can do.

#include <future>

#include "portcap/base/test_setting.h"
#include "portcap/base/text.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

bool RunsSlowTests() { return Setting("PORTCAP_SLOW", 0) != 0; }

TEST_P(GuaranteeTest, NoOldWriteLandsAfterAReconnect) {
  const Buffer block = BufferOf("version0", Access::kWrite);
  const Buffer older = BufferOf("version1");
  const Buffer newer = BufferOf("version2");
  Ends ends = Join();
  const RemoteAddress there = Must(ends.server.Expose(block));
  Must(ends.client.Probe(kLongWait));
  testbed->Cut(ends.server);
  Must(ends.client.PostWrite(older, there));
  if (OnIwarp()) {
    const Result<Connection, ConnectError> refused = ends.client.Reconnect(200ms);
    ASSERT_FALSE(refused);
    EXPECT_THAT(refused.error().cause, testing::HasSubstr("may still deliver"));
  }

  auto again = std::async([&] { return ends.client.Reconnect(kLongWait); });
  testbed->Heal();
  Connection server = Must(Must(listener.AwaitRequest(kLongWait)).Accept());
  Connection client = Must(again.get());
  EXPECT_TRUE(Writes(client, newer, Must(server.Expose(block))));
  std::ignore = ends.server.AwaitDisconnect(1s);
  EXPECT_EQ(TextIn(block), "version2");
}

TEST_P(GuaranteeTest, ReconnectStopsAtAReject) {
  Ends ends = Join();
  auto again = std::async([&] { return ends.client.Reconnect(5s); });
  Must(Must(listener.AwaitRequest(kLongWait)).Reject(ToBytes("go away")));
  EXPECT_THAT(again.get(), FailsWith(kRejected, "refused"));
  EXPECT_FALSE(Must(listener.PollRequest()));
}

TEST_P(GuaranteeTest, ByDefaultAServerWaitsForAnIdleClient) {
  if (!RunsSlowTests()) GTEST_SKIP() << "it takes 11 s; set PORTCAP_SLOW=1";
  const Buffer inbox(8);
  Ends ends = Join({}, {.prepare = Receiving(inbox)});
  auto received = std::async([&] { return ends.server.AwaitCompletion(); });
  EXPECT_EQ(received.wait_for(kDefaultTimeout + 1s), std::future_status::timeout);
  Must(ends.client.PostSend({}));
  Must(received.get());
}

TEST_P(GuaranteeTest, ByDefaultADeadIdlePeerIsNoticed) {
  if (!RunsSlowTests()) GTEST_SKIP() << "it takes up to a minute; set PORTCAP_SLOW=1";
  Ends ends = Join();
  Must(ends.client.Probe(kLongWait));
  testbed->Cut(ends.client);
  const Deadline start(kForever);
  EXPECT_THAT(ends.server.AwaitCompletion(90s), FailsWith(kUnreachable, ""));
  RecordProperty("noticed_after", FormatDuration(start.Elapsed()));
  testbed->Heal();
}

}  // namespace
}  // namespace portcap::guarantees
