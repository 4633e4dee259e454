// Flush, the ways to close without blocking, and what is said when delivery cannot be known.

#include <future>

#include "portcap/base/process/process.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

TEST_P(GuaranteeTest, AFlushMeansPlacedAndKeepsTheCompletions) {
  const Buffer memory(1 << 20, Access::kWrite);
  const Buffer data(memory.size());
  FillWithPattern(data, 1);
  for (const bool confirm_each_request : {true, false}) {
    FillWithPattern(memory, 2);
    Ends ends = Join({.confirm_each_request = confirm_each_request});
    Must(ends.client.Flush(0s));
    Must(ends.client.PostWrite(data, Must(ends.server.Expose(memory)), 7));
    Must(ends.client.Flush(kLongWait));
    EXPECT_EQ(memory.bytes().back(), data.bytes().back());
    EXPECT_EQ(Must(ends.client.AwaitCompletion(0s)).wr_id, 7);
    EXPECT_FALSE(Must(ends.client.PollCompletion()));
  }
}

TEST_P(GuaranteeTest, BothEndsMayFlushWhileTheOtherIsBusy) {
  constexpr int kRounds = 60;
  const Buffer first(1 << 17, Access::kReadWrite);
  const Buffer second(1 << 17, Access::kReadWrite);
  Ends ends = Join();
  const RemoteAddress at_client = Must(ends.client.Expose(first));
  const RemoteAddress at_server = Must(ends.server.Expose(second));
  const auto work = [](Connection& end, RemoteAddress there) {
    const Buffer local(1 << 17);
    for (int round = 0; round < kRounds; ++round) {
      const Slice part = local.first(std::size_t{8} << round % 15);
      Must(end.PostRead(part, there));
      Must(end.AwaitCompletion(kLongWait));
      Must(end.PostWrite(part, there));
      Must(end.Flush(kLongWait));
      Must(end.AwaitCompletion(0s));
    }
  };
  auto other = std::async(std::launch::async, work, std::ref(ends.server), at_client);
  work(ends.client, at_server);
  other.get();
}

TEST_P(GuaranteeTest, AFlushReportsARefusedWrite) {
  const Buffer memory(4, Access::kRead);
  const Buffer text = BufferOf("lost");
  Ends ends = Join();
  Must(ends.client.PostWrite(text, Must(ends.server.Expose(memory))));
  EXPECT_THAT(ends.client.Flush(kLongWait),
              FailsWith(OnIwarp() ? kUnconfirmed : kTransferFailed, ""));
}

TEST_P(GuaranteeTest, AFlushSaysWhenThePeerServesNoReads) {
  if (GetParam().name == "erdma") GTEST_SKIP() << "it negotiates no read depths";
  const Buffer inbox(4);
  const Buffer text = BufferOf("sent");
  Ends ends = Join({.read_depths = {0, 0}}, {.read_depths = {0, 0}, .prepare = Receiving(inbox)});
  Must(ends.client.PostSend(text));
  if (OnIwarp()) {
    EXPECT_THAT(ends.client.Flush(kLongWait), FailsWith(kUnconfirmed, "allows none"));
    EXPECT_THAT(ends.client.Disconnect(kLongWait), FailsWith(kUnconfirmed, "allows none"));
  } else {
    Must(ends.client.Flush(kLongWait));
  }
  Must(ends.server.AwaitCompletion(kLongWait));
  EXPECT_EQ(TextIn(inbox), "sent");
}

TEST_P(GuaranteeTest, AnEventLoopFlushesAndDisconnectsWithoutBlocking) {
  const Buffer memory(1 << 20, Access::kWrite);
  const Buffer data(memory.size());
  Ends ends = Join();
  const RemoteAddress there = Must(ends.server.Expose(memory));

  FillWithPattern(data, 1);
  Must(ends.client.PostWrite(data, there, 7));
  const Result<void> flushed = ends.client.Flush(0s);
  EXPECT_EQ(Must(PollFor(ends.client)).wr_id, 7);
  if (!flushed) {
    EXPECT_EQ(Must(PollFor(ends.client)).wr_id, kFlushTag);
  }
  EXPECT_EQ(memory.bytes().back(), data.bytes().back());

  FillWithPattern(data, 2);
  Must(ends.client.PostWrite(data, there, 8));
  std::ignore = ends.client.Disconnect(0s);
  EXPECT_THAT(ends.client.PostSend({}), FailsWith(kDisconnected, ""));
  EXPECT_EQ(Must(PollFor(ends.client)).wr_id, 8);
  EXPECT_THAT(PollFor(ends.client), FailsWith(kDisconnected, "ended"));
  EXPECT_EQ(memory.bytes().back(), data.bytes().back());
}

TEST_P(GuaranteeTest, TheFirstFailureAfterADisconnectSaysThatItFailed) {
  const Buffer memory(4, Access::kRead);
  Ends ends = Join({.prepare = Receiving(memory)});
  Must(ends.client.PostWrite(memory, Must(ends.server.Expose(memory))));
  EXPECT_FALSE(ends.client.Disconnect(0s));
  Result<ibv_wc, TransferError> outcome = PollFor(ends.client);
  while (outcome) outcome = PollFor(ends.client);
  EXPECT_THAT(outcome, FailsWith(OnIwarp() ? kUnconfirmed : kTransferFailed, ""));
}

TEST_P(GuaranteeTest, ADisconnectThatIsRepeatedStillRunsOutOfTime) {
  Ends ends = Join({.retries = {.ack_timeout = 1h}, .close_timeout = 100ms});
  testbed->Cut(ends.server);
  Must(ends.client.PostSend({}));
  Result<void> closed;
  EXPECT_TRUE(Eventually(Deadline(5s), [&] {
    closed = ends.client.Disconnect(0s);
    return closed || closed.error().code != kTimedOut;
  }));
  EXPECT_THAT(closed, FailsWith(kUnconfirmed, "no confirmation"));
  testbed->Heal();
}

TEST_P(GuaranteeTest, AWritePostedToTheQpCountsToo) {
  Ends ends = Join();
  Must(ends.client.Probe(kLongWait));
  testbed->Cut(ends.server);
  ibv_send_wr write{
      .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED, .wr = {.rdma = {.rkey = 1}}};
  ibv_send_wr* refused = nullptr;
  ASSERT_EQ(ibv_post_send(ends.client.qp(), &write, &refused), 0);
  if (ends.client.AwaitCompletion(200ms)) {  // As on siw, where TCP has taken it.
    EXPECT_THAT(ends.client.StartReconnect(), FailsWith(kUnconfirmed, "may still deliver"));
  }
  ends.client.Abort();
  EXPECT_TRUE(Eventually(Deadline(5s), [&] { return !ends.client.Flush(0s); }));
  testbed->Heal();
}

TEST_P(GuaranteeTest, DestructionReportsALossThatNoCallHas) {
  std::vector<Error> losses;
  testbed->client.report_loss = [&](const Error& loss) { losses.push_back(loss); };
  const Buffer inbox(8);
  for (const bool aborts : {true, false}) {
    Ends ends = Join({.close_timeout = 100ms}, {.prepare = Receiving(inbox)});
    testbed->Cut(ends.server);
    {
      Connection client = std::move(ends.client);
      Must(client.PostSend({}));
      if (aborts) client.Abort();
    }
    testbed->Heal();
    EXPECT_EQ(losses.size(), aborts ? 0 : 1);
  }
  ASSERT_FALSE(losses.empty());
  EXPECT_EQ(losses.front().code, kUnconfirmed);
}

TEST_P(GuaranteeTest, AKeepaliveFindsADeadPeerAndSparesAnIdleOne) {
  const Duration interval = testbed->emulated ? 500ms : 200ms;
  const ConnectionOptions watchful{.retries = {.ack_timeout = interval / 2}, .keepalive = interval};
  Ends ends = Join(watchful);
  EXPECT_THAT(ends.client.AwaitCompletion(5 * interval), FailsWith(kTimedOut, "no completion"));
  testbed->Cut(ends.server);
  EXPECT_THAT(PollFor(ends.client), FailsWith(kUnreachable, ""));
  testbed->Heal();
}

TEST_P(GuaranteeTest, ACallerMayAcceptLateRequests) {
  const Buffer memory(4, Access::kWrite);
  Ends ends = Join();
  const RemoteAddress there = Must(ends.server.Expose(memory));
  testbed->Cut(ends.server);
  Must(ends.client.PostWrite(memory, there));
  if (OnIwarp()) {
    EXPECT_THAT(ends.client.StartReconnect(), FailsWith(kUnconfirmed, "may still deliver"));
  }
  PendingConnection again = Must(ends.client.StartReconnect(kLongWait, LateRequests::kAccept));
  testbed->Heal();
  Must(Meet(std::move(again), listener).client);
}

}  // namespace
}  // namespace portcap::guarantees
