#include <endian.h>

#include <map>
#include <numeric>
#include <ranges>

#include "portcap/fabric/verbs/test_end.h"

namespace portcap::fabric::verbs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Request = End::Request;
using Op = ib::Operation;

constexpr std::uint32_t kLong = (1 << 20) + 77;  // Longer than a window.

// Loses the first `count` packets of this kind.
TestWire::Judge Lose(Op op, int count = 1) {
  return [=](int, const ib::Headers& header) mutable {
    return header.operation == op && count-- > 0 ? Fate::kLost : Fate::kArrives;
  };
}

TEST(ReliableTest, MovesMessagesOfEverySizeOnEveryPort) {
  for (const Place& place : {kIb, kGlobalIb, kRoceV1, kRoce, kRoceIpv6, kIwarp}) {
    Pair p(place);
    p.Connect();
    for (const std::uint32_t length : {0U, 1U, 1024U, 1025U, 65536U, 65537U, kLong}) {
      SCOPED_TRACE(testing::Message() << place.device << "/" << +place.port << ": " << length);
      for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        std::iota(p.a.memory.begin(), p.a.memory.begin() + length, opcode + 1);
        if (opcode == IBV_WR_SEND) p.b.Receive({p.b.Sge(kLong)});
        ASSERT_EQ(p.a.Run(p.a.To(p.b, opcode, length)), IBV_WC_SUCCESS);
        p.wire.Settle();
        EXPECT_TRUE(Agree(p.a, p.b, length));
      }
      EXPECT_EQ(p.b.Next().byte_len, length);
    }
  }
}

TEST(ReliableTest, GathersAndScattersAcrossPackets) {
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

TEST(ReliableTest, RecoversFromTheLossOfAnyOnePacket) {
  const std::pair<ibv_wr_opcode, Op> cases[] = {
      {IBV_WR_SEND, Op::kSend},
      {IBV_WR_SEND, Op::kAcknowledge},
      {IBV_WR_RDMA_READ, Op::kReadResponse},
      {IBV_WR_ATOMIC_FETCH_AND_ADD, Op::kAtomicAcknowledge}};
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

TEST(ReliableTest, AnAtomicWriteSurvivesALostResponseAndMustBeAligned) {
  Pair p(kIb);
  p.Connect();
  p.wire.SetJudge(Lose(Op::kReadResponse));
  p.a.Fill(1);
  EXPECT_EQ(p.a.Run(p.a.To(p.b, IBV_WR_ATOMIC_WRITE)), IBV_WC_SUCCESS);
  EXPECT_EQ(p.b.word(), p.a.word());

  Request unaligned = p.a.To(p.b, IBV_WR_ATOMIC_WRITE);
  ++unaligned.wr.wr.rdma.remote_addr;
  EXPECT_EQ(p.a.Run(unaligned), IBV_WC_REM_INV_REQ_ERR);
}

TEST(ReliableTest, GivesUpAfterItsRetriesAndFlushesTheRest) {
  int tries = 0;
  Pair p(kIb);
  p.Connect([](ibv_qp_attr& a, ibv_qp_attr&) { a.retry_cnt = 2; });
  p.wire.SetJudge([&](int, const ib::Headers& header) {
    tries += header.operation == Op::kSend ? 1 : 0;
    return Fate::kLost;
  });
  p.a.Receive({p.a.Sge(8)}, 99);
  Request unsignalled = p.a.To(p.b, IBV_WR_RDMA_WRITE);
  unsignalled.wr.send_flags = 0;
  p.a.Post({p.a.To(p.b, IBV_WR_SEND), unsignalled});

  EXPECT_EQ(p.a.Next().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(p.wire.timer_queue.now(), std::chrono::milliseconds(300))
      << "the floor, not the 1 ms asked for";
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
    p.wire.SetJudge([&](int, const ib::Headers& header) {
      const bool rnr = (header.syndrome & ib::syndrome::kKindMask) == ib::syndrome::kRnrNak;
      if (rnr && ++refusals == 20) p.wire.timer_queue.Post({}, [&] { p.b.Receive({}); });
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
      {"a long message has a window", {IBV_WR_RDMA_WRITE}, 0, kLong, 128}};
  for (const Case& c : cases) {
    int sent = 0;
    Pair p(kIb);
    p.Connect([](ibv_qp_attr& a, ibv_qp_attr&) { a.timeout = 0; });
    p.wire.SetJudge([&](int, const ib::Headers&) { return ++sent, Fate::kLost; });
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
       {IBV_EVENT_QP_ACCESS_ERR}},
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

// Packets for b's QP, as if from a's.
struct Forger {
  explicit Forger(Pair& pair) : p(pair) {
    ibv_port_attr port{};
    QueryPort(p.a.context, 1, &port);
    packet.path.remote_lid = port.lid;
  }

  void Send(ib::Headers headers, std::size_t size = 0) {
    headers.pkey = kDefaultPkey.value;
    headers.psn = (p.b.Query().rq_psn + headers.psn) & ib::kPsnMask;
    packet.content = PacketBuffer(ib::Burst{headers, Bytes(size, std::byte{'x'})}.Encode());
    p.wire.Inject(1, packet);
  }

  ib::Headers Reading(std::uint32_t length) const {
    return {
        .operation = Op::kRead, .address = p.b.Sge(0).addr, .rkey = p.b.mr->rkey, .length = length};
  }

  Pair& p;
  Packet packet{p.b.name(), 1};
};

TEST(ReliableTest, DropsAndCountsWhatIsNotOfItsConnection) {
  Pair p(kIb);
  p.Connect();
  p.b.Receive({p.b.Sge(8)});
  Forger forger(p);
  p.wire.Inject(1, forger.packet);
  forger.Send({.service = ib::Service::kUc}, 8);
  forger.Send({.service = ib::Service::kUd}, 8);
  ++forger.packet.path.remote_lid;
  forger.Send({}, 8);
  EXPECT_FALSE(p.b.HasCompletion());
  EXPECT_EQ(p.wire.refused(), 4);
  --forger.packet.path.remote_lid;
  forger.Send({}, 8);
  EXPECT_EQ(p.b.Next().byte_len, 8);
}

TEST(ReliableTest, NaksARequestThatBreaksTheRules) {
  const auto write = [](bool first, bool last, std::uint32_t length) {
    return ib::Headers{.operation = Op::kWrite, .first = first, .last = last, .length = length};
  };
  using Packets = std::vector<std::pair<ib::Headers, std::size_t>>;
  const std::pair<std::string_view, Packets> cases[] = {
      {"no first packet", {{{.first = false}, 8}}},
      {"two first packets", {{{.last = false}, 1024}, {{.last = false}, 1024}}},
      {"a short first packet", {{{.last = false}, 1020}}},
      {"a change of operation", {{{.last = false}, 1024}, {write(false, true, 0), 8}}},
      {"more than the RETH says", {{write(true, true, 4), 8}}},
      {"less than the RETH says", {{write(true, true, 12), 8}}},
      {"more, later", {{write(true, false, 1028), 1024}, {write(false, true, 0), 8}}},
      {"a READ within a message", {{{.last = false}, 1024}, {{.operation = Op::kRead}, 0}}},
      {"an unknown opcode", {{{.operation = Op::kUnknownRequest}, 8}}}};
  for (const auto& [rule, packets] : cases) {
    SCOPED_TRACE(rule);
    Pair p(kIb);
    p.Connect();
    std::uint8_t syndrome = 0;
    p.wire.SetJudge([&](int, const ib::Headers& h) { return syndrome = h.syndrome, Fate::kLost; });
    p.b.Receive({p.b.Sge(4096)});
    for (auto [headers, size] : packets) {
      headers.address = p.b.Sge(0).addr;
      headers.rkey = p.b.mr->rkey;
      Forger(p).Send(headers, size);
    }
    EXPECT_EQ(syndrome, ib::syndrome::kNakInvalidRequest);
    EXPECT_THAT(p.b.Events(), ElementsAre(IBV_EVENT_QP_REQ_ERR));
    EXPECT_EQ(p.wire.refused(), 1);
    EXPECT_EQ(p.b.memory[1024], 0);
  }
}

TEST(ReliableTest, PacesALongResponseAndSlowsDownWhenAskedAgain) {
  Pair p(kIb);
  p.Connect();
  std::uint32_t sent = 0;
  p.wire.SetJudge([&](int, const ib::Headers&) { return ++sent, Fate::kLost; });
  const auto sent_in_a_tick = [&] {
    sent = 0;
    p.wire.timer_queue.Advance(std::chrono::milliseconds(1));
    return sent;
  };
  Forger forger(p);
  ib::Headers read = forger.Reading(End::kSize);
  forger.Send(read);
  EXPECT_EQ(sent, 128);
  EXPECT_EQ(sent_in_a_tick(), 136);
  read.psn = -(End::kSize / 1024);
  forger.Send(read);
  EXPECT_EQ(sent_in_a_tick(), 76);
}

TEST(ReliableTest, RefusesMoreReadsThanItHasResourcesForAfterAnsweringTheRest) {
  Pair p(kIb);
  p.Connect([](ibv_qp_attr&, ibv_qp_attr& b) { b.max_dest_rd_atomic = 2; });
  std::vector<int> syndromes;
  p.wire.SetJudge([&](int, const ib::Headers& h) {
    if (h.last) syndromes.push_back(h.syndrome);
    return Fate::kLost;
  });
  Forger forger(p);
  for (int i = 0; i < 4; ++i) forger.Send(forger.Reading(kLong));
  while (p.wire.Step()) continue;
  EXPECT_THAT(syndromes, ElementsAre(0x1f, 0x1f, ib::syndrome::kNakInvalidRequest));
  EXPECT_THAT(p.b.Events(), ElementsAre(IBV_EVENT_QP_ACCESS_ERR));
}

TEST(ReliableTest, HalvesItsWindowAtEachTimeOut) {
  Pair p(kIb);
  p.Connect([](ibv_qp_attr& a, ibv_qp_attr&) { a.retry_cnt = 5; });
  std::map<Duration, int> sent;
  p.wire.SetJudge(
      [&](int, const ib::Headers&) { return ++sent[p.wire.timer_queue.now()], Fate::kLost; });
  p.a.Run(p.a.To(p.b, IBV_WR_RDMA_WRITE, kLong));
  const auto counts = std::views::values(sent);
  EXPECT_THAT(std::vector(counts.begin(), counts.end()), ElementsAre(128, 64, 32, 16, 8, 8));
}

}  // namespace
}  // namespace portcap::fabric::verbs
