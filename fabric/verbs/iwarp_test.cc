#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "portcap/fabric/verbs/test_end.h"
#include "portcap/wire/iwarp/fpdu.h"

namespace portcap::fabric::verbs {
namespace {

using testing::ElementsAre;
using Request = End::Request;

using iwarp::Opcode;
using iwarp::SegmentHeader;
using iwarp::TerminateCode;

TEST(IwarpTest, LacksDatagramsAtomicsAndImmediateData) {
  Pair p(kIwarp);
  EXPECT_EQ(p.a.context->device->transport_type, IBV_TRANSPORT_IWARP);
  EXPECT_EQ(ErrnoIfNull(p.a.TryQp(p.a.QpOptions(IBV_QPT_UC))), EOPNOTSUPP);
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
    Pair p(kIwarp, IBV_QPT_RC, {{.lax_read_sink = lax}});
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

TEST(IwarpTest, GoesOnFromEachKindOfEmptyFirstMessage) {
  for (const iwarp::RtrKinds kind :
       {iwarp::RtrKinds{.send = true}, {.write = true}, {.read = true}}) {
    Pair p(kIwarp);
    p.wire.ConnectStream(p.a.name(), p.b.name(), {1, 1},
                         {.peer_to_peer = true, .crc = true, .rtr_kinds = kind});
    for (const auto& [from, to] : {std::pair(&p.a, &p.b), std::pair(&p.b, &p.a)}) {
      to->Receive({to->Sge(8)});
      EXPECT_EQ(from->Run(from->To(*to, IBV_WR_SEND)), IBV_WC_SUCCESS);
      EXPECT_EQ(from->Run(from->To(*to, IBV_WR_RDMA_READ)), IBV_WC_SUCCESS);
      EXPECT_EQ(to->Next().byte_len, 8);
    }
  }
}

// Keeps the cause of the Terminate that b sends.
struct TerminateTap final : Tap {
  void OnPacket(Duration, const ib::PathRecord&, ByteView) override {}
  void OnSegment(Duration, const Segment& tcp) override {
    const std::optional<iwarp::Segment> segment = iwarp::Segment::Decode(tcp.data);
    if (!segment || segment->header.opcode != Opcode::kTerminate) return;
    code = iwarp::Terminate::Decode(segment->payload).value().code;
  }

  std::optional<TerminateCode> code;
};

TEST(IwarpTest, TerminatesAtEachFaultAndSaysWhich) {
  using enum TerminateCode;
  using H = SegmentHeader;
  const std::tuple<TerminateCode, Opcode, std::function<void(H&)>> cases[] = {
      {kUntaggedBadVersion, Opcode::kSend, [](H& h) { h.ddp_version = 2; }},
      {kTaggedBadVersion, Opcode::kWrite, [](H& h) { h.ddp_version = 0; }},
      {kBadRdmapVersion, Opcode::kSend, [](H& h) { h.rdmap_version = 2; }},
      {kUnexpectedOpcode, Opcode::kSend, [](H& h) { h.opcode = Opcode{9}; }},
      {kUnexpectedOpcode, Opcode::kSend, [](H& h) { h.tagged = true; }},
      {kUnexpectedOpcode, Opcode::kReadResponse, [](H&) {}},
      {kInvalidQueue, Opcode::kSend, [](H& h) { h.queue = iwarp::Queue{3}; }},
      {kInvalidMsn, Opcode::kSend, [](H& h) { h.msn = 2; }},
      {kInvalidOffset, Opcode::kSend, [](H& h) { h.offset = 4; }},
      {kStreamFailure, Opcode::kReadRequest, [](H&) {}},
      {kCannotInvalidate, Opcode::kSendInvalidate, [](H&) {}},
      {kTaggedInvalidStag, Opcode::kWrite, [](H& h) { ++h.stag; }},
      {kTaggedOutOfBounds, Opcode::kWrite, [](H& h) { --h.offset; }},
      {kTaggedOutOfBounds, Opcode::kWrite, [](H& h) { h.offset = UINT64_MAX - 3; }}};
  for (const auto& [code, opcode, spoil] : cases) {
    TerminateTap tap;
    Pair p(kIwarp, IBV_QPT_RC, {.tap = &tap});
    p.Connect();
    p.b.Receive({p.b.Sge(8)});
    SegmentHeader header = SegmentHeader::For(opcode);
    header.stag = p.b.mr->rkey;
    if (header.tagged) header.offset = p.b.Sge(0).addr;
    spoil(header);
    p.wire.WriteToStream(iwarp::Segment{header, ToBytes("12345678")}.Encode());
    EXPECT_EQ(tap.code, code);
    EXPECT_EQ(std::tuple(p.a.state(), p.b.state(), p.b.word(), p.wire.refused()),
              std::tuple(IBV_QPS_ERR, IBV_QPS_ERR, 0, 1));
  }
}

TEST(IwarpTest, TakesWhatPrecedesAWrongCrcAndNothingMore) {
  TerminateTap tap;
  Pair p(kIwarp, IBV_QPT_RC, {.tap = &tap});
  p.wire.ConnectStream(p.a.name(), p.b.name(), TestWire::kDepths, {.crc = true});
  p.b.Receive({p.b.Sge(8)});
  p.b.Receive({p.b.Sge(8)});
  SegmentHeader second = SegmentHeader::For(Opcode::kSend);
  second.msn = 2;
  Bytes bytes = iwarp::EncodeEmpty(iwarp::FpduKind::kEmptySend, true);
  std::ranges::copy(iwarp::Segment{second, ToBytes("12345678")}.Encode(),
                    std::back_inserter(bytes));
  p.wire.WriteToStream(bytes);
  EXPECT_EQ(tap.code, TerminateCode::kBadCrc);
  EXPECT_EQ(p.b.Next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(p.b.Next().status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(p.b.word(), 0);
}

TEST(IwarpTest, CompletesOnlyWhatTheStreamHasRoomFor) {
  Pair p(kIwarp);
  p.Connect();
  p.a.Post(std::vector(3, p.a.To(p.b, IBV_WR_RDMA_WRITE, 600000)));
  EXPECT_TRUE(p.a.HasCompletion());
  EXPECT_FALSE(p.a.HasCompletion());
  p.wire.Settle();
  EXPECT_TRUE(p.a.HasCompletion() && p.a.HasCompletion());
}

}  // namespace
}  // namespace portcap::fabric::verbs
