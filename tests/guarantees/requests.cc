// Scatter and gather, inline and immediate data, atomics, batches, and the kinds of buffer.

#include <arpa/inet.h>

#include <array>

#include "portcap/consumer/buffer_pool.h"
#include "portcap/provider/interfaces.h"
#include "portcap/tests/guarantees/region_log.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

ByteView View(std::string_view text) { return std::as_bytes(std::span(text)); }

TEST_P(GuaranteeTest, GathersAndScatters) {
  auto [client, server] = Join({.max_slices = 3}, {.max_slices = 2});
  const Buffer head = BufferOf("abc");
  const Buffer tail = BufferOf("defgh");
  const Buffer first(4);
  const Buffer second(4);
  Must(server.PostScatteredReceive(std::array<Slice, 2>{first, second}, 7));
  Must(client.Post({.slices = std::array<Slice, 3>{head, {}, tail}}));
  EXPECT_EQ(Must(server.AwaitCompletion(kLongWait)).byte_len, 8U);
  EXPECT_EQ(TextIn(first) + "/" + TextIn(second), "abcd/efgh");

  EXPECT_THAT(server.Post({.slices = std::array<Slice, 3>{head, head, head}}),
              FailsWith(ErrorCode::kInvalidArgument, "takes 2"));
  EXPECT_THAT(client.Post({.local = head, .slices = std::array<Slice, 1>{tail}}),
              FailsWith(ErrorCode::kInvalidArgument, "more than one"));
}

TEST_P(GuaranteeTest, ReadsIntoSeveralSlicesOrSaysThatThePortCannot) {
  auto [client, server] = Join({.max_slices = 2});
  const Buffer source = BufferOf("abcdef", Access::kRead);
  const Buffer first(2);
  const Buffer second(4);
  const Result<void> posted = client.Post({.opcode = Opcode::kRead,
                                           .slices = std::array<Slice, 2>{first, second},
                                           .remote = Must(server.Expose(source))});
  if (OnIwarp()) {
    EXPECT_THAT(posted, FailsWith(ErrorCode::kUnsupported, client.path().port.Name()));
    return;
  }
  Must(posted);
  EXPECT_EQ(Must(client.AwaitCompletion(kLongWait)).byte_len, 6U);
  EXPECT_EQ(TextIn(first) + "/" + TextIn(second), "ab/cdef");
}

TEST_P(GuaranteeTest, LowersLimitsToTheDevice) {
  auto [client, server] = Join({.max_slices = 1000, .max_inline_data = 1 << 16});
  const RequestLimits limits = client.limits();
  ASSERT_TRUE(limits.max_slices > 1 && limits.max_slices < 1000) << limits.max_slices;
  ASSERT_TRUE(limits.max_inline_data >= 64 && limits.max_inline_data < 1 << 16);
  const std::string text(static_cast<std::size_t>(limits.max_inline_data), 'x');
  const Buffer inbox(text.size());
  Must(server.PostReceive(inbox));
  EXPECT_THAT(client.Post({.inline_data = View(text + "x")}),
              FailsWith(ErrorCode::kInvalidArgument, "inline data"));
  Must(client.Post({.inline_data = View(text)}));
  Must(server.AwaitCompletion(kLongWait));
  EXPECT_EQ(TextIn(inbox), text);
}

TEST_P(GuaranteeTest, CopiesInlineDataAtOnceEvenWhileRequestsAreHeld) {
  const Buffer inbox(5);
  const auto greet = [](Connection& connection) {
    std::string text = "hello";
    Result<void> posted = connection.Post({.inline_data = View(text)});
    std::ranges::fill(text, '?');
    return posted;
  };
  auto [client, server] =
      Join({.prepare = Receiving(inbox)}, {.prepare = greet, .max_inline_data = 16});
  Must(client.AwaitCompletion(kLongWait));
  EXPECT_EQ(TextIn(inbox), "hello");
}

TEST_P(GuaranteeTest, CarriesImmediateDataOrSaysThatThePortCannot) {
  auto [client, server] = Join();
  const Buffer text = BufferOf("data");
  const Buffer target(4, Access::kWrite);
  Must(server.PostReceive({}));
  Must(server.PostReceive({}));
  const std::array batch{WorkRequest{.immediate = 0x01020304},
                         WorkRequest{.opcode = Opcode::kWrite,
                                     .local = text,
                                     .remote = Must(server.Expose(target)),
                                     .immediate = 5}};
  if (OnIwarp()) {
    EXPECT_THAT(client.Post(batch), FailsWith(ErrorCode::kUnsupported, "no immediate data"));
    return Must(client.Probe(kLongWait));
  }
  Must(client.Post(batch));
  EXPECT_EQ(ntohl(Must(server.AwaitCompletion(kLongWait)).imm_data), 0x01020304U);
  EXPECT_EQ(ntohl(Must(server.AwaitCompletion(kLongWait)).imm_data), 5U);
  EXPECT_EQ(TextIn(target), "data");
}

TEST_P(GuaranteeTest, CarriesOutAtomicsOrSaysThatThePortCannot) {
  auto [client, server] = Join();
  const Buffer counter(16, Access::kAtomic);
  const Buffer before(8);
  const RemoteAddress there = Must(server.Expose(counter));
  const auto apply = [&](Opcode opcode, std::uint64_t operand, std::uint64_t expected = 0) {
    Must(client.Post({.opcode = opcode,
                      .local = before,
                      .remote = there,
                      .operand = operand,
                      .expected = expected}));
    Must(client.AwaitCompletion(kLongWait));
    return Load<std::uint64_t>(before.bytes());
  };
  const Result<void> misaligned = client.Post(
      {.opcode = Opcode::kFetchAdd, .local = before, .remote = {there.address + 4, there.key}});
  if (OnIwarp()) {
    EXPECT_THAT(misaligned, FailsWith(ErrorCode::kUnsupported, "no atomics"));
    return;
  }
  EXPECT_THAT(misaligned, FailsWith(ErrorCode::kInvalidArgument, "atomic"));
  EXPECT_EQ(apply(Opcode::kFetchAdd, 5), 0U);
  EXPECT_EQ(apply(Opcode::kCompareSwap, 9, 4), 5U);
  EXPECT_EQ(apply(Opcode::kCompareSwap, 9, 5), 5U);
  EXPECT_EQ(Load<std::uint64_t>(counter.bytes()), 9U);
}

TEST_P(GuaranteeTest, PostsNoneOfABatchThatHasABadRequest) {
  auto [client, server] = Join({.queue_depth = 2});
  const Buffer text = BufferOf("data");
  const Buffer target(4, Access::kWrite);
  const WorkRequest good{
      .opcode = Opcode::kWrite, .local = text, .remote = Must(server.Expose(target))};
  EXPECT_THAT(client.Post(std::array{good, WorkRequest{.local = text.first(5)}}),
              FailsWith(ErrorCode::kInvalidArgument, "not within"));
  EXPECT_THAT(client.Post(std::array{good, good, good}),
              FailsWith(ErrorCode::kUnavailable, "full"));
  Must(client.Probe(kLongWait));
  EXPECT_EQ(TextIn(target), "");
  Must(client.Post(std::array{good, good}));
  Must(client.Flush(kLongWait));
  std::array<ibv_wc, 4> completions{};
  EXPECT_EQ(Must(client.PollCompletions(completions)), 2U);
  EXPECT_EQ(Must(client.PollCompletions(completions)), 0U);
}

TEST_P(GuaranteeTest, UnsignaledRequestsArriveAndNeverFillTheQueueForGood) {
  constexpr std::size_t kDepth = 8;
  constexpr std::size_t kCount = 100;
  auto [client, server] = Join({.queue_depth = kDepth});
  const Buffer source(kCount);
  const Buffer target(kCount, Access::kWrite);
  FillWithPattern(source, 1);
  const RemoteAddress there = Must(server.Expose(target));
  const Deadline deadline(kLongWait);
  // Batches of every size, up to that of the whole queue.
  for (std::size_t done = 0, size = 1; done < kCount; size = size % kDepth + 1) {
    std::vector<WorkRequest> batch;
    for (; batch.size() < size && done < kCount; ++done) {
      batch.push_back({.opcode = Opcode::kWrite,
                       .local = source.slice(done, 1),
                       .remote = {there.address + done, there.key},
                       .signaled = false});
    }
    while (!client.Post(batch)) {
      ASSERT_FALSE(deadline.Passed()) << done;
      sched_yield();
    }
  }
  Must(client.Flush(kLongWait));
  EXPECT_TRUE(std::ranges::equal(source.bytes(), target.bytes()));
  EXPECT_FALSE(Must(client.PollCompletion()));
}

TEST_P(GuaranteeTest, ReportsUnsignaledRequestsThatFail) {
  auto [client, server] = Join();
  const Buffer sink(4);
  Must(client.Post(std::array{WorkRequest{.opcode = Opcode::kRead,
                                          .local = sink,
                                          .remote = {4096, 0x7777},
                                          .tag = 1,
                                          .signaled = false},
                              WorkRequest{.opcode = Opcode::kRead,
                                          .local = sink,
                                          .remote = {4096, 0x7777},
                                          .tag = 2,
                                          .signaled = false}}));
  std::vector<std::uint64_t> failed;
  for (auto outcome = client.AwaitCompletion(kLongWait); !outcome && outcome.error().completion;
       outcome = client.AwaitCompletion(kLongWait)) {
    failed.push_back(outcome.error().completion->wr_id);
  }
  EXPECT_THAT(failed, testing::UnorderedElementsAre(1, 2));
}

TEST_P(GuaranteeTest, APoolIsAlignedAndRegisteredOnce) {
  const RegionLog log(testbed->client);
  auto [client, server] = Join();
  const Buffer target(100, Access::kWrite);
  const RemoteAddress there = Must(server.Expose(target));
  std::vector<BufferPool::Block> blocks;
  {
    const BufferPool pool(100, 5);
    while (std::optional<BufferPool::Block> block = pool.Take())
      blocks.push_back(*std::move(block));
    ASSERT_EQ(blocks.size(), 5U);
    const std::byte* last = blocks.back().bytes().data();
    blocks.pop_back();
    EXPECT_EQ(pool.Take().value().bytes().data(), last);
  }
  for (const BufferPool::Block& block : blocks) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(block.bytes().data()) % 4096, 0U);
    EXPECT_EQ(Slice(block).size(), 100U);
    EXPECT_TRUE(Writes(client, block, there));
  }
  EXPECT_EQ(log.registrations(), 1U);
}

TEST_P(GuaranteeTest, ALocalKeyOutlastsLargerRegistrations) {
  auto [client, server] = Join();
  const Buffer source(1 << 16);
  const Buffer target(1 << 16, Access::kWrite);
  const RemoteAddress there = Must(server.Expose(target));
  const std::uint32_t key = Must(client.LocalKey(source.first(4)));
  ASSERT_TRUE(Writes(client, source, there));

  std::ranges::copy(View("mine"), source.bytes().begin());
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(source.bytes().data()), 4, key};
  ibv_send_wr write{.sg_list = &entry,
                    .num_sge = 1,
                    .opcode = IBV_WR_RDMA_WRITE,
                    .send_flags = IBV_SEND_SIGNALED,
                    .wr = {.rdma = {there.address, there.key}}};
  ibv_send_wr* refused = nullptr;
  ASSERT_EQ(ibv_post_send(client.qp(), &write, &refused), 0);
  Must(client.Flush(kLongWait));
  EXPECT_EQ(TextIn(target), "mine");
}

TEST_P(GuaranteeTest, UsesTheCallersRegionOnItsOwnPdAlone) {
  auto [client, server] = Join();
  const Port& port = client.path().port;
  const BaseVerbs verbs =
      testbed->client.provider.Query<BaseVerbs>({port.device.name.c_str(), port.number}).value();
  std::string text = "hello";
  const std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> region(
      (verbs.reg_mr)(client.qp()->pd, text.data(), text.size(), 0), verbs.dereg_mr);
  ASSERT_NE(region, nullptr);
  const Buffer own = Buffer::BorrowRegistered(*region);
  const Buffer target(3, Access::kWrite);
  EXPECT_TRUE(Writes(client, own.slice(1, 3), Must(server.Expose(target))));
  EXPECT_EQ(TextIn(target), "ell");
  EXPECT_THAT(server.PostSend(own), FailsWith(ErrorCode::kInvalidArgument, "another PD"));
  EXPECT_THAT(client.Expose(own), FailsWith(ErrorCode::kInvalidArgument, "own MR"));
}

// Where the device has windows, this exposure is one.
TEST_P(GuaranteeTest, AnExposureOfRegisteredMemoryIsAsExactAsAnyOther) {
  const Buffer text = BufferOf("data");
  for (const int mistake : {0, 1, 2}) {
    auto [client, server] = Join();
    Carry(client, server);
    Must(server.Flush(kLongWait));
    std::optional<Buffer> target(std::in_place, 16, Access::kReadWrite);
    Must(server.Register(*target));
    std::optional<Exposure> exposure =
        Must(server.ExposeScoped(target->slice(4, 4), Access::kWrite));
    RemoteAddress there = exposure->region().start();
    ASSERT_TRUE(Writes(client, text, there));
    EXPECT_EQ(TextOf(target->bytes().subspan(4)), "data");
    if (mistake == 0) ++there.address;
    if (mistake == 1) exposure.reset();
    if (mistake == 2) target.reset();
    EXPECT_FALSE(Writes(client, text, there)) << mistake;
    client.Abort();
  }
}

}  // namespace
}  // namespace portcap::guarantees
