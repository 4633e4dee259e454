// Each request completes once, and what was posted arrives unless a call says otherwise.

#include <future>
#include <set>
#include <thread>

#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;
using testing::HasSubstr;

constexpr std::size_t kLongMessage = 1 << 20;

bool Same(const Buffer& a, const Buffer& b) {
  return a.size() == b.size() && std::memcmp(a.bytes().data(), b.bytes().data(), a.size()) == 0;
}

TEST_P(GuaranteeTest, RequestsThatShareTagsCompleteOnceEach) {
  const Buffer memory(8);
  Ends ends = Join();
  std::multiset<std::pair<std::uint64_t, ibv_wc_opcode>> posted;
  for (std::uint64_t tag = 0; tag < 8; ++tag) {
    Must(ends.client.PostReceive(memory, tag));
    posted.emplace(tag, IBV_WC_RECV);
  }
  Must(ends.client.PostWrite(memory, RemoteAddress{.address = 8, .key = 1}, 99));
  posted.emplace(99, IBV_WC_RDMA_WRITE);
  // Once that is refused, the device flushes the receives. These come behind them in the CQ.
  std::this_thread::sleep_for(200ms);
  for (std::uint64_t tag = 0; tag < 2; ++tag) {
    if (ends.client.PostSend(memory, tag)) posted.emplace(tag, IBV_WC_SEND);
  }

  decltype(posted) completed;
  while (true) {
    const Result<ibv_wc, TransferError> outcome = ends.client.AwaitCompletion(kLongWait);
    const std::optional<ibv_wc> done = outcome ? *outcome : outcome.error().completion;
    if (!done) break;
    completed.emplace(done->wr_id, done->opcode);
  }
  EXPECT_EQ(completed, posted);
}

TEST_P(GuaranteeTest, DisconnectDeliversWhatWasPosted) {
  const Buffer message(kLongMessage);
  const Buffer inbox(kLongMessage);
  for (unsigned round = 0; round < 3; ++round) {
    FillWithPattern(message, round);
    Ends ends = Join({}, {.prepare = Receiving(inbox)});
    auto received = std::async([&] { return ends.server.AwaitCompletion(kLongWait); });
    Must(ends.client.PostSend(message));
    Must(ends.client.Disconnect(kLongWait));
    EXPECT_EQ(Must(received.get()).byte_len, kLongMessage);
    EXPECT_TRUE(Same(inbox, message));
  }
}

TEST_P(GuaranteeTest, AServerMaySendAndDisconnectAtOnce) {
  const Buffer greeting = BufferOf("welcome");
  const Buffer inbox(greeting.size());
  Ends ends = Join({.prepare = Receiving(inbox)});
  auto received = std::async([&] { return ends.client.AwaitCompletion(kLongWait); });
  Must(ends.server.PostSend(greeting));
  Must(ends.server.Disconnect(kLongWait));
  Must(received.get());
  EXPECT_EQ(TextIn(inbox), "welcome");
}

TEST_P(GuaranteeTest, DisconnectNeedsNothingOfThePeersProgram) {
  const Buffer memory(4, Access::kWrite);
  const Buffer text = BufferOf("last");
  Ends ends = Join();
  Must(ends.client.PostWrite(text, Must(ends.server.Expose(memory))));
  Must(ends.client.Disconnect(5s));
  EXPECT_EQ(TextIn(memory), "last");
}

TEST_P(GuaranteeTest, DestructionDeliversWhatWasPosted) {
  const Buffer inbox(kLongMessage);
  Ends ends = Join({}, {.prepare = Receiving(inbox)});
  {
    Connection client = std::move(ends.client);
    const Buffer message(kLongMessage);  // It goes even before the connection.
    FillWithPattern(message, 7);
    Must(client.PostSend(message));
  }
  EXPECT_EQ(Must(ends.server.AwaitCompletion(kLongWait)).byte_len, kLongMessage);
  const Buffer expected(kLongMessage);
  FillWithPattern(expected, 7);
  EXPECT_TRUE(Same(inbox, expected));
}

TEST_P(GuaranteeTest, DisconnectReportsARefusedWrite) {
  const Buffer memory(4, Access::kRead);
  const Buffer text = BufferOf("lost");
  for (const Duration pause : {0ms, 200ms}) {
    Ends ends = Join();
    auto serving = std::async([&, place = Must(ends.server.Expose(memory))] {
      Must(ends.client.PostWrite(text, place));
      std::this_thread::sleep_for(pause);
      return ends.client.Disconnect(kLongWait);
    });
    std::ignore = ends.server.AwaitDisconnect(kLongWait);
    const Result<void> closed = serving.get();
    ASSERT_FALSE(closed);
    EXPECT_THAT(closed.error().cause, HasSubstr(OnIwarp() ? "refuses a write" : "access error"));
  }
}

TEST_P(GuaranteeTest, AServersFirstMessageNeedsNoFurtherCall) {
  const Buffer greeting = BufferOf("welcome");
  const Buffer inbox(greeting.size());
  Ends ends = Join({.prepare = Receiving(inbox)});
  Must(ends.server.PostSend(greeting));
  Must(ends.client.AwaitCompletion(5s));
  EXPECT_EQ(TextIn(inbox), "welcome");
}

TEST_P(GuaranteeTest, AServersFirstMessageWaitsForTheClientAndNotForATimer) {
  if (!testbed->shows_first_frame) GTEST_SKIP() << "the device does not show the first frame";
  const Buffer greeting = BufferOf("welcome");
  const Buffer inbox(greeting.size());
  Ends ends = Join({.prepare = Receiving(inbox)}, {.first_request_delay = kForever});
  Must(ends.server.PostSend(greeting));
  Must(ends.client.AwaitCompletion(5s));
  EXPECT_EQ(TextIn(inbox), "welcome");
}

TEST_P(GuaranteeTest, TooFewReceivesAreNamedAsTheCause) {
  const Buffer message(8);
  Ends ends = Join();
  Must(ends.client.PostSend(message));
  Result<ibv_wc, TransferError> outcome =
      ends.client.AwaitCompletion(OnIwarp() ? kLongWait : 200ms);
  if (outcome) outcome = ends.client.AwaitCompletion(kLongWait);
  ASSERT_FALSE(outcome);
  EXPECT_THAT(outcome.error().cause, HasSubstr("no receive posted"));
  if (OnIwarp()) {
    EXPECT_THAT(ends.server.AwaitCompletion(kLongWait),
                FailsWith(kDisconnected, "no receive posted"));
  } else {
    Must(ends.server.PostReceive(message));
    Must(ends.client.AwaitCompletion(kLongWait));
  }
}

TEST_P(GuaranteeTest, AMessageThatCameTooSoonIsSoonRepeated) {
  if (OnIwarp()) GTEST_SKIP() << "iWARP repeats no message";
  constexpr int kRounds = 8;
  const Buffer memory(8);
  Ends ends = Join();
  const Deadline slow(kRounds * 655ms / 2);
  for (int round = 0; round < kRounds; ++round) {
    Must(ends.client.PostSend({}));
    std::this_thread::sleep_for(20ms);
    Must(ends.server.PostReceive(memory));
    Must(ends.client.AwaitCompletion(kLongWait));
  }
  EXPECT_FALSE(slow.Passed());
}

TEST_P(GuaranteeTest, AProbeThatDoesNotBlockGivesItsOutcomeToAPoll) {
  Ends ends = Join();
  EXPECT_THAT(ends.client.Probe(0s), FailsWith(kTimedOut, ""));
  EXPECT_EQ(Must(ends.client.AwaitCompletion(5s)).wr_id, UINT64_MAX);
}

}  // namespace
}  // namespace portcap::guarantees
