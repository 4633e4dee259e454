#include <endian.h>
#include <netinet/ip.h>

#include <numeric>
#include <random>

#include "test_end.h"

namespace portcap::fabric::verbs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Request = End::Request;

constexpr std::uint32_t kLong = (1 << 20) + 77;  // Longer than a window.

bool Agree(const End& a, const End& b, std::size_t length, std::ptrdiff_t b_offset = 0) {
  return std::ranges::equal(std::span(a.memory).first(length),
                            std::span(b.memory.begin() + b_offset, length));
}

// Loses the first `count` packets of this kind.
TestWire::Judge Lose(Op op, int count = 1) {
  return [=](int, const Header& header) mutable {
    return header.op == op && count-- > 0 ? Fate::kLost : Fate::kArrives;
  };
}

TEST(ReliableTest, MovesMessagesOfEverySizeOnEveryPort) {
  for (const Place& place : {kIb, kGlobalIb, kRoceV1, kRoce, kRoceIpv6, kIwarp}) {
    Pair p(place);
    p.Connect();
    for (const std::uint32_t length : {0U, 1U, kChunkSize, kChunkSize + 1, kLong}) {
      SCOPED_TRACE(testing::Message() << place.device << "/" << +place.port << ": " << length);
      for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        std::iota(p.a.memory.begin(), p.a.memory.begin() + length, opcode + 1);
        if (opcode == IBV_WR_SEND) p.b.Receive({p.b.Sge(kLong)});
        ASSERT_EQ(p.a.Run(p.a.To(p.b, opcode, length)), IBV_WC_SUCCESS);
        EXPECT_TRUE(Agree(p.a, p.b, length));
      }
      EXPECT_EQ(p.b.Next().byte_len, length);
    }
  }
}

TEST(ReliableTest, GathersAndScattersAcrossChunks) {
  Pair p(kIb);
  p.Connect();
  p.a.Fill(1);
  p.b.Receive({p.b.Sge(3, 100), p.b.Sge(0), p.b.Sge(kLong, 103)}, 42);
  Request send = p.a.To(p.b, IBV_WR_SEND_WITH_IMM);
  send.sges = {p.a.Sge(70000), p.a.Sge(1, 70000), p.a.Sge(90000, 70001)};
  ASSERT_EQ(p.a.Run(send), IBV_WC_SUCCESS);

  const ibv_wc wc = p.b.Next();
  EXPECT_EQ(std::tuple(wc.wr_id, wc.byte_len, wc.imm_data, wc.wc_flags, wc.qp_num),
            std::tuple(42, 160001, 0xfeed, IBV_WC_WITH_IMM, p.b.qp->qp_num));
  EXPECT_TRUE(Agree(p.a, p.b, 160001, 100));
}

TEST(ReliableTest, DoesEachThingOnceAndInOrderOnABadWire) {
  constexpr std::uint32_t kRounds = 12;
  constexpr std::uint32_t kSlot = 150000;
  constexpr std::uint32_t kData = 1024;  // The words before it take the atomics' results.
  for (const unsigned seed : {1U, 2U, 3U}) {
    SCOPED_TRACE(seed);
    Pair p(kRoce);
    p.Connect();
    p.wire.SetJudge([random = std::minstd_rand(seed)](int, const Header&) mutable {
      const auto roll = random() % 40;
      return roll <= 3 ? static_cast<Fate>(roll) : Fate::kArrives;
    });
    p.a.Fill(seed);
    std::vector<Request> requests;
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      const std::uint32_t offset = kData + (round * kSlot);
      p.b.Receive({p.b.Sge(kSlot, offset)}, round);
      requests.emplace_back(p.a.To(p.b, IBV_WR_SEND)).sges = {p.a.Sge(kSlot, offset)};
      requests.emplace_back(p.a.To(p.b, IBV_WR_ATOMIC_FETCH_AND_ADD)).sges = {
          p.a.Sge(8, round * 8UL)};
      // It reads back what it sent, to where that came from.
      requests.emplace_back(p.a.To(p.b, IBV_WR_RDMA_READ)).sges = {p.a.Sge(kSlot, offset)};
      requests.back().wr.wr.rdma.remote_addr += offset;
    }
    const std::vector<std::uint8_t> sent = p.a.memory;
    ASSERT_EQ(p.a.Post(requests), 0);

    for (const Request& request : requests) {
      const ibv_wc wc = p.a.Next();
      ASSERT_EQ(std::pair(wc.status, wc.wr_id), std::pair(IBV_WC_SUCCESS, request.wr.wr_id));
    }
    p.wire.Settle();
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      EXPECT_EQ(p.b.Next().wr_id, round);
      EXPECT_EQ(p.a.word(round), round);
    }
    EXPECT_EQ(p.b.word(), kRounds);
    for (const End* end : {&p.a, &p.b}) {
      EXPECT_TRUE(std::equal(&sent[kData], &sent[kData + (kRounds * kSlot)], &end->memory[kData]));
    }
  }
}

TEST(ReliableTest, RecoversFromTheLossOfAnyOnePacket) {
  const std::pair<ibv_wr_opcode, Op> cases[] = {{IBV_WR_SEND, Op::kSend},
                                                {IBV_WR_SEND, Op::kAck},
                                                {IBV_WR_RDMA_READ, Op::kData},
                                                {IBV_WR_ATOMIC_FETCH_AND_ADD, Op::kData}};
  for (const auto& [opcode, lost] : cases) {
    Pair p(kIb);
    p.Connect();
    p.wire.SetJudge(Lose(lost));
    p.b.Receive({p.b.Sge(8)});
    p.b.Receive({p.b.Sge(8)});
    EXPECT_EQ(p.a.Run(p.a.To(p.b, opcode)), IBV_WC_SUCCESS);
    p.wire.Settle();
    EXPECT_EQ(p.b.word(), opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 1 : 0);
    EXPECT_EQ(p.b.HasCompletion(), opcode == IBV_WR_SEND);
    EXPECT_FALSE(p.b.HasCompletion());
  }
}

TEST(ReliableTest, GivesUpAfterItsRetriesAndFlushesTheRest) {
  int tries = 0;
  Pair p(kIb);
  p.Connect([](ibv_qp_attr& a, ibv_qp_attr&) { a.retry_cnt = 2; });
  p.wire.SetJudge([&](int, const Header& header) {
    tries += header.op == Op::kSend ? 1 : 0;
    return Fate::kLost;
  });
  p.a.Receive({p.a.Sge(8)}, 99);
  Request unsignalled = p.a.To(p.b, IBV_WR_RDMA_WRITE);
  unsignalled.wr.send_flags = 0;
  const Deadline clock(kTimeout);
  p.a.Post({p.a.To(p.b, IBV_WR_SEND), unsignalled});

  EXPECT_EQ(p.a.Next().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_GE(clock.Elapsed(), std::chrono::milliseconds(300)) << "the floor, not the 1 ms asked for";
  EXPECT_EQ(p.a.Next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(p.a.Next().wr_id, 99);
  EXPECT_EQ(p.a.Run(unsignalled), IBV_WC_WR_FLUSH_ERR);
  p.wire.Settle();
  EXPECT_EQ(tries, 3);
}

TEST(ReliableTest, WaitsForAReceiveAsOftenAsItMay) {
  for (const std::uint8_t allowed : {std::uint8_t{0}, std::uint8_t{3}, std::uint8_t{7}}) {
    int refusals = 0;
    Pair p(kIb);
    p.Connect([&](ibv_qp_attr& a, ibv_qp_attr&) { a.rnr_retry = allowed; });
    p.wire.SetJudge([&](int, const Header& header) {
      if (header.op == Op::kNotReady && ++refusals == 20) p.b.Receive({});
      return Fate::kArrives;
    });
    const ibv_wc_status status = p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE_WITH_IMM));
    p.wire.Settle();
    EXPECT_EQ(status, allowed == 7 ? IBV_WC_SUCCESS : IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_EQ(refusals, allowed == 7 ? 20 : allowed + 1);
    EXPECT_EQ(p.b.state(), IBV_QPS_RTS);
  }
}

TEST(ReliableTest, HoldsBackWhatIsFencedOrBeyondItsDepthOrWindow) {
  struct Case {
    std::string_view rule;
    std::vector<ibv_wr_opcode> opcodes;
    unsigned flags;
    std::uint32_t length;
    int sent;
  };
  const Case cases[] = {
      {"four reads are in flight", std::vector(6, IBV_WR_RDMA_READ), 0, 8, 4},
      {"a write need not wait", {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}, 0, 8, 2},
      {"a fence waits for a read", {IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}, IBV_SEND_FENCE, 8, 1},
      {"but not for a write", {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE}, IBV_SEND_FENCE, 8, 2},
      {"a long message has a window", {IBV_WR_RDMA_WRITE}, 0, kLong, 8}};
  for (const Case& c : cases) {
    int sent = 0;
    Pair p(kIb);
    p.Connect([](ibv_qp_attr& a, ibv_qp_attr&) { a.timeout = 0; });
    p.wire.SetJudge([&](int, const Header&) { return ++sent, Fate::kLost; });
    for (const ibv_wr_opcode opcode : c.opcodes) {
      Request request = p.a.To(p.b, opcode, c.length);
      request.wr.send_flags = c.flags;
      p.a.Post(request);
    }
    p.wire.Settle();
    EXPECT_EQ(sent, c.sent) << c.rule;
  }
}

TEST(ReliableTest, WiringMistakesFailAsOnHardware) {
  struct Case {
    std::string_view mistake;
    Place place;
    Pair::Tweak tweak;
    ibv_wc_status status;
    ibv_wr_opcode opcode = IBV_WR_RDMA_WRITE;
  };
  constexpr ibv_wc_status kSilence = IBV_WC_RETRY_EXC_ERR;
  constexpr ibv_wc_status kInvalid = IBV_WC_REM_INV_REQ_ERR;
  using A = ibv_qp_attr;
  const Case cases[] = {
      {"PSN ahead", kIb, [](A& a, A&) { a.sq_psn = 500; }, kSilence},
      {"PSN behind", kIb, [](A&, A& b) { b.rq_psn = 500; }, kSilence},
      {"QP number", kIb, [](A& a, A&) { a.dest_qp_num = 999; }, kSilence},
      {"the peer's QP number", kIb, [](A&, A& b) { b.dest_qp_num = 999; }, kSilence},
      {"LID", kIb, [](A& a, A&) { a.ah_attr.dlid = 999; }, kSilence},
      {"pkey", kIb, [](A& a, A&) { a.pkey_index = 1; }, kSilence},
      {"GID index", kRoce, [](A& a, A&) { --a.ah_attr.grh.sgid_index; }, kSilence},
      {"MTU above the link's", kRoce, [](A& a, A& b) { a.path_mtu = b.path_mtu = IBV_MTU_4096; },
       kSilence},
      {"MTU above the peer's", kIb, [](A& a, A&) { a.path_mtu = IBV_MTU_4096; }, kInvalid},
      {"MTU below the peer's", kIb, [](A& a, A&) { a.path_mtu = IBV_MTU_256; }, kInvalid},
      {"MTU, on a read", kIb, [](A& a, A&) { a.path_mtu = IBV_MTU_256; }, IBV_WC_BAD_RESP_ERR,
       IBV_WR_RDMA_READ},
      {"no remote access", kIb, [](A&, A& b) { b.qp_access_flags = 0; }, kInvalid},
      {"no IRD", kIb, [](A&, A& b) { b.max_dest_rd_atomic = 0; }, kInvalid, IBV_WR_RDMA_READ},
      {"no ORD", kIb, [](A& a, A&) { a.max_rd_atomic = 0; }, IBV_WC_LOC_QP_OP_ERR,
       IBV_WR_RDMA_READ},
  };
  for (const Case& c : cases) {
    Pair p(c.place);
    p.Connect([&](A& a, A& b) {
      a.retry_cnt = c.status == kSilence ? 0 : 7;
      c.tweak(a, b);
    });
    EXPECT_EQ(p.a.Run(p.a.To(p.b, c.opcode, 3000)), c.status) << c.mistake;
  }
}

TEST(ReliableTest, RefusesMoreReadsThanItHasResourcesFor) {
  Pair p(kIb);
  p.Connect([](ibv_qp_attr&, ibv_qp_attr& b) { b.max_dest_rd_atomic = 2; });
  p.a.Post(std::vector(4, p.a.To(p.b, IBV_WR_RDMA_READ)));
  for (const ibv_wc_status status :
       {IBV_WC_SUCCESS, IBV_WC_SUCCESS, IBV_WC_REM_INV_REQ_ERR, IBV_WC_WR_FLUSH_ERR}) {
    EXPECT_EQ(p.a.Next().status, status);
  }
  EXPECT_THAT(p.b.Events(), ElementsAre(IBV_EVENT_QP_REQ_ERR));
}

TEST(ReliableTest, TellsBothSidesOfABadRequest) {
  struct Case {
    std::string_view fault;
    ibv_wr_opcode opcode;
    std::function<void(Request&, ibv_sge& receive, End& b)> spoil;
    ibv_wc_status sender;
    std::optional<ibv_wc_status> receiver;
    std::vector<ibv_event_type> events;
  };
  constexpr ibv_wc_status kFlushed = IBV_WC_WR_FLUSH_ERR;
  const auto denied = [&](std::string_view fault, ibv_wr_opcode opcode, auto spoil) {
    return Case{fault, opcode, spoil, IBV_WC_REM_ACCESS_ERR, kFlushed, {IBV_EVENT_QP_ACCESS_ERR}};
  };
  const Case cases[] = {
      {"lkey", IBV_WR_SEND, [](Request& r, auto&...) { ++r.sges[0].lkey; }, IBV_WC_LOC_PROT_ERR},
      {"short atomic", IBV_WR_ATOMIC_CMP_AND_SWP,
       [](Request& r, auto&...) { r.sges[0].length = 4; }, IBV_WC_LOC_LEN_ERR},
      {"short receive", IBV_WR_SEND, [](Request&, ibv_sge& sge, End&) { sge.length = 7; },
       IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR},
      {"receive's lkey", IBV_WR_SEND, [](Request&, ibv_sge& sge, End&) { ++sge.lkey; },
       IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR},
      {"misaligned atomic",
       IBV_WR_ATOMIC_FETCH_AND_ADD,
       [](Request& r, auto&...) { ++r.wr.wr.atomic.remote_addr; },
       IBV_WC_REM_INV_REQ_ERR,
       kFlushed,
       {IBV_EVENT_QP_REQ_ERR}},
      denied("rkey", IBV_WR_RDMA_WRITE, [](Request& r, auto&...) { ++r.wr.wr.rdma.rkey; }),
      denied("before the start", IBV_WR_RDMA_READ,
             [](Request& r, auto&...) { --r.wr.wr.rdma.remote_addr; }),
      denied("past the end", IBV_WR_RDMA_WRITE,
             [](Request& r, auto&...) { r.wr.wr.rdma.remote_addr += End::kSize - 7; }),
      denied("region's access", IBV_WR_RDMA_WRITE,
             [](Request& r, ibv_sge&, End& b) {
               r.wr.wr.rdma.rkey = b.Register(IBV_ACCESS_REMOTE_READ)->rkey;
             }),
      denied("another PD", IBV_WR_RDMA_READ,
             [](Request& r, ibv_sge&, End& b) {
               b.pd = AllocPd(b.context);
               r.wr.wr.rdma.rkey = b.Register(kAllAccess)->rkey;
             }),
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(c.fault);
    Pair p(kRoce);
    p.Connect();
    Request request = p.a.To(p.b, c.opcode);
    ibv_sge receive = p.b.Sge(8);
    c.spoil(request, receive, p.b);
    p.b.Receive({receive});
    EXPECT_EQ(p.a.Run(request), c.sender);
    EXPECT_EQ(p.a.state(), IBV_QPS_ERR);
    EXPECT_EQ(p.b.state(), c.receiver ? IBV_QPS_ERR : IBV_QPS_RTS);
    EXPECT_EQ(c.receiver ? std::optional(p.b.Next().status) : std::nullopt, c.receiver);
    EXPECT_EQ(p.b.Events(), c.events);
  }
}

TEST(ReliableTest, SwapsOnlyWhatCompares) {
  Pair p(kIb);
  p.Connect();
  // What each finds, and what it leaves.
  const std::tuple<ibv_wr_opcode, int, int> steps[] = {{IBV_WR_ATOMIC_CMP_AND_SWP, 0, 0},
                                                       {IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 1},
                                                       {IBV_WR_ATOMIC_CMP_AND_SWP, 1, 7}};
  for (const auto& [opcode, found, left] : steps) {
    ASSERT_EQ(p.a.Run(p.a.To(p.b, opcode)), IBV_WC_SUCCESS);
    EXPECT_EQ(p.a.word(), found);
    EXPECT_EQ(p.b.word(), left);
  }
}

TEST(ReliableTest, DrainsWhatHasBegunAndHoldsTheRest) {
  Pair p(kIb);
  p.Connect();
  p.a.Post(p.a.To(p.b, IBV_WR_SEND));
  ASSERT_EQ(p.a.Move(IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY, {.en_sqd_async_notify = 1}), 0);
  p.a.Post(p.a.To(p.b, IBV_WR_RDMA_WRITE));
  EXPECT_EQ(p.a.Query().sq_draining, 1);
  EXPECT_THAT(p.a.Events(), IsEmpty());

  p.b.Receive({p.b.Sge(8)});
  EXPECT_EQ(p.a.Next().opcode, IBV_WC_SEND);
  p.wire.Settle();
  EXPECT_THAT(p.a.Events(), ElementsAre(IBV_EVENT_SQ_DRAINED));
  EXPECT_FALSE(p.a.HasCompletion());
  ASSERT_EQ(p.a.Move(IBV_QPS_RTS), 0);
  EXPECT_EQ(p.a.Next().opcode, IBV_WC_RDMA_WRITE);
}

TEST(ReliableTest, SaysOnceThatTrafficCameInRtr) {
  Pair p(kIb);
  p.a.Start(p.a.WiringTo(p.b));
  p.b.Start(p.b.WiringTo(p.a), IBV_QPS_RTR);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE, kLong)), IBV_WC_SUCCESS);
  EXPECT_THAT(p.b.Events(), ElementsAre(IBV_EVENT_COMM_EST));
}

TEST(ReliableTest, IgnoresWhatNoQpWouldSend) {
  Pair p(kIwarp);
  p.Connect();
  p.b.Receive({p.b.Sge(8)});
  const auto content = [](const auto& spoil) {
    std::pair<Header, std::uint64_t> frame{
        {.qp_type = IBV_QPT_RC, .mtu = IBV_MTU_1024, .length = 8}, 0};
    spoil(frame.first);
    return PacketBuffer(std::as_bytes(std::span(&frame, 1)));
  };
  for (const PacketBuffer& bad :
       {PacketBuffer(), PacketBuffer(Bytes(sizeof(Header) - 1)),
        content([](Header& h) { h.op = static_cast<Op>(99); }),
        content([](Header& h) { h.mtu = 77; }), content([](Header& h) { h.length = 9; }),
        content([](Header& h) { h.offset = kChunkSize; }),
        content([](Header& h) { h.op = Op::kData; }),
        content([](Header& h) { h.qp_type = IBV_QPT_UD; })}) {
    p.wire.Inject(1, {.local = p.b.name(), .content = bad});
  }
  EXPECT_FALSE(p.b.HasCompletion());
  p.wire.Inject(1, {.local = p.b.name(), .content = content([](Header&) {})});
  EXPECT_EQ(p.b.Next().byte_len, 8);
}

TEST(IwarpTest, LacksDatagramsAtomicsAndImmediateData) {
  Pair p(kIwarp);
  EXPECT_EQ(p.a.context->device->transport_type, IBV_TRANSPORT_IWARP);
  EXPECT_EQ(ErrnoIfNull(p.a.TryQp(p.a.QpOptions(IBV_QPT_UD))), EOPNOTSUPP);
  EXPECT_EQ(ErrnoIfNull(p.a.TryQp(p.a.QpOptions(IBV_QPT_XRC_SEND))), EOPNOTSUPP);
  p.Connect();
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
                                     IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    EXPECT_EQ(p.a.Post(p.a.To(p.b, opcode)), EINVAL) << opcode;
  }
}

TEST(IwarpTest, AReadsSinkNeedsRemoteWriteUnlessThePortIsLax) {
  for (const bool lax : {false, true}) {
    Pair p(kIwarp, IBV_QPT_RC, {.lax_read_sink = lax});
    p.Connect();
    p.a.mr = p.a.Register(IBV_ACCESS_LOCAL_WRITE);
    EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_RDMA_READ)), lax ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR);
    p.wire.Settle();
    EXPECT_EQ(p.b.state(), lax ? IBV_QPS_RTS : IBV_QPS_ERR);
  }
}

TEST(IwarpTest, ASendWithoutAReceiveEndsTheConnection) {
  Pair p(kIwarp);
  p.Connect();
  p.a.Receive({p.a.Sge(8)});
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_SEND)), IBV_WC_SUCCESS) << "it reached the stream";
  EXPECT_EQ(p.a.Next().status, IBV_WC_WR_FLUSH_ERR);
  for (const End* end : {&p.a, &p.b}) {
    EXPECT_EQ(end->state(), IBV_QPS_ERR);
    EXPECT_THAT(end->Events(), ElementsAre(IBV_EVENT_QP_FATAL));
  }
}

TEST(IwarpTest, GoesFromIdleToRtsByTheCmAloneAndThenCloses) {
  Pair p(kIwarp);
  EXPECT_EQ(p.a.Move(IBV_QPS_RTR, IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, {.port_num = 1}), 0);
  EXPECT_EQ(p.a.Move(IBV_QPS_RTS), EINVAL);
  EXPECT_EQ(p.a.state(), IBV_QPS_INIT);
  EXPECT_EQ(p.a.Post(p.a.To(p.b, IBV_WR_SEND)), EINVAL);
  p.a.Receive({p.a.Sge(8)});
  p.b.Receive({p.b.Sge(8)});

  p.wire.ConnectStream(p.a.name(), p.b.name(), {.outgoing = 3, .incoming = 2});
  EXPECT_EQ(p.a.Query().max_rd_atomic, 3);
  p.a.Post(p.a.To(p.b, IBV_WR_SEND));
  EXPECT_EQ(p.a.Move(IBV_QPS_SQD), 0);
  EXPECT_EQ(p.a.Next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(p.a.Next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(p.b.Next().status, IBV_WC_SUCCESS) << "closing does not overtake data";
  p.wire.Settle();
  EXPECT_EQ(p.b.state(), IBV_QPS_ERR);
}

TEST(DatagramTest, CanBeAnsweredFromTheCompletionOnEveryPort) {
  constexpr std::uint32_t kGrh = sizeof(ibv_grh);
  for (const Place& place : {kIb, kGlobalIb, kRoceV1, kRoce, kRoceIpv6}) {
    Pair p(place, IBV_QPT_UD);
    p.Connect();
    p.a.Fill(1);
    p.b.Receive({p.b.Sge(kGrh), p.b.Sge(100, kGrh)});
    ASSERT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_SEND_WITH_IMM, 100)), IBV_WC_SUCCESS);
    ibv_wc wc = p.b.Next();
    EXPECT_EQ(std::pair(wc.byte_len, wc.src_qp), std::pair(140U, p.a.qp->qp_num));
    EXPECT_EQ((wc.wc_flags & IBV_WC_GRH) != 0, place.gid_type.has_value());
    EXPECT_TRUE(Agree(p.a, p.b, 100, kGrh));

    auto grh = Load<ibv_grh>(std::as_bytes(std::span(p.b.memory)));
    ibv_ah_attr back{};
    ASSERT_EQ(InitAhFromWc(p.b.context, place.port, &wc, &grh, &back), 0);
    const ibv_ah_attr expected = p.b.AddressOf(p.a);
    EXPECT_EQ(back.dlid, expected.dlid);
    EXPECT_THAT(back.grh.dgid.raw, testing::ElementsAreArray(expected.grh.dgid.raw));
    EXPECT_EQ(back.grh.sgid_index, expected.grh.sgid_index);
    EXPECT_EQ(back.grh.traffic_class, expected.grh.traffic_class);
  }
}

TEST(DatagramTest, EndsTheGrhAreaWithAnIpv4HeaderOnRoceV2) {
  Pair p(kRoce, IBV_QPT_UD);
  p.Connect();
  p.b.Receive({p.b.Sge(100)});
  p.a.Run(p.a.To(p.b, IBV_WR_SEND, 5));
  p.b.Next();
  EXPECT_THAT(std::span(p.b.memory).subspan(20, sizeof(iphdr)),
              ElementsAre(0x45, 0x60, 0, 60, 0, 0, 0x40, 0, 9, 17, 0x1c, 0xe7, 198, 51, 100, 1, 198,
                          51, 100, 2));
}

TEST(DatagramTest, DropsAWrongQkeyAndStopsSendingAtAnOversizedOne) {
  Pair p(kRoce, IBV_QPT_UD);
  p.Connect();
  p.b.Receive({p.b.Sge(2000)});
  Request wrong = p.a.To(p.b, IBV_WR_SEND);
  ++wrong.wr.wr.ud.remote_qkey;
  EXPECT_EQ(p.a.Run(wrong), IBV_WC_SUCCESS);
  EXPECT_EQ(p.a.Post(p.a.To(p.b, IBV_WR_RDMA_WRITE)), EINVAL);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_SEND, 1025)), IBV_WC_LOC_LEN_ERR);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_SEND)), IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(p.a.state(), IBV_QPS_SQE);

  ASSERT_EQ(p.a.Move(IBV_QPS_RTS), 0);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_SEND, 1024)), IBV_WC_SUCCESS);
  EXPECT_EQ(p.b.Next().byte_len, 1064);
}

TEST(DatagramTest, ReachesEachMemberOfAGroup) {
  constexpr std::uint16_t kLid = 0xc001;
  const ibv_gid group{{0xff, 0x12}};
  Pair p(kGlobalIb, IBV_QPT_UD);
  p.Connect();
  EXPECT_EQ(AttachMcast(p.a.qp, &group, 1), EINVAL);
  for (const End* end : {&p.a, &p.b}) {
    ASSERT_EQ(AttachMcast(end->qp, &group, kLid), 0);
    end->Receive({end->Sge(48, 100)});
  }
  ibv_ah_attr address{.grh = {.dgid = group}, .dlid = kLid, .is_global = 1, .port_num = 1};
  Request send = p.a.To(p.b, IBV_WR_SEND);
  send.wr.wr.ud = {CreateAh(p.a.pd, &address), kMulticastQp, kQkey};
  p.a.Run(send);
  for (const End* end : {&p.a, &p.b}) EXPECT_EQ(end->Next().byte_len, 48);

  EXPECT_EQ(DestroyQp(p.b.qp), EBUSY);
  EXPECT_EQ(DetachMcast(p.b.qp, &group, kLid), 0);
  EXPECT_EQ(DetachMcast(p.b.qp, &group, kLid), EINVAL);
  EXPECT_EQ(DestroyQp(p.b.qp), 0);
}

}  // namespace
}  // namespace portcap::fabric::verbs
