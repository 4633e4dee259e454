#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/ip.h>

#include "portcap/fabric/verbs/test_end.h"

namespace portcap::fabric::verbs {
namespace {

using testing::ElementsAre;
using Request = End::Request;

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
  send.wr.wr.ud = {CreateAh(p.a.pd, &address), ib::kMulticastQp, kQkey};
  p.a.Run(send);
  for (const End* end : {&p.a, &p.b}) EXPECT_EQ(end->Next().byte_len, 48);

  EXPECT_EQ(DestroyQp(p.b.qp), EBUSY);
  EXPECT_EQ(DetachMcast(p.b.qp, &group, kLid), 0);
  EXPECT_EQ(DetachMcast(p.b.qp, &group, kLid), EINVAL);
  EXPECT_EQ(DestroyQp(p.b.qp), 0);
}

TEST(DatagramTest, DeliversTheGrhAsItWasSent) {
  for (const Place& place : {kGlobalIb, kRoceV1, kRoceIpv6}) {
    Pair p(place, IBV_QPT_UD);
    p.Connect();
    p.b.Receive({p.b.Sge(100)});
    ibv_ah_attr address = p.a.AddressOf(p.b);
    address.grh.hop_limit = 0;
    address.grh.traffic_class = 0xab;
    address.grh.flow_label = 0xcdef1;
    Request send = p.a.To(p.b, IBV_WR_SEND);
    send.wr.wr.ud.ah = Made(CreateAh(p.a.pd, &address));
    p.a.Run(send);
    EXPECT_EQ(p.b.Next().wc_flags, IBV_WC_GRH);
    const auto grh = Load<ibv_grh>(std::as_bytes(std::span(p.b.memory)));
    EXPECT_EQ(std::pair(be32toh(grh.version_tclass_flow), +grh.hop_limit),
              std::pair(0x6abcdef1U, 0));
  }
}

TEST(UcTest, SendsAndWritesButDoesNotRead) {
  Pair p(kRoce, IBV_QPT_UC);
  p.Connect();
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM}) {
    p.a.Fill(opcode);
    p.b.Receive({p.b.Sge(End::kSize)});
    ASSERT_EQ(p.a.Run(p.a.To(p.b, opcode, End::kSize - 1)), IBV_WC_SUCCESS);
    const ibv_wc wc = p.b.Next();
    EXPECT_EQ(std::pair(wc.byte_len, wc.imm_data), std::pair(End::kSize - 1, 0xfeedU));
    EXPECT_TRUE(Agree(p.a, p.b, End::kSize - 1));
  }
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_SEND_WITH_INV}) {
    EXPECT_EQ(p.a.Post(p.a.To(p.b, opcode)), EINVAL);
  }
}

TEST(UcTest, LosesOnlyTheMessageThatLostAPacket) {
  for (const int lost : {0, 1, 2}) {
    Pair p(kRoce, IBV_QPT_UC);
    p.Connect();
    p.wire.SetJudge([left = lost](int, const ib::Headers&) mutable {
      return left-- == 0 ? Fate::kLost : Fate::kArrives;
    });
    p.b.Receive({p.b.Sge(3000)}, 1);
    p.b.Receive({p.b.Sge(3000)}, 2);
    p.a.Post({p.a.To(p.b, IBV_WR_SEND, 3000), p.a.To(p.b, IBV_WR_SEND, 2000)});
    const ibv_wc wc = p.b.Next();
    EXPECT_EQ(std::pair(wc.wr_id, wc.byte_len), std::pair(1UL, 2000U));
    EXPECT_FALSE(p.b.HasCompletion());
  }
}

TEST(UcTest, DropsWhatItRefusesAndGoesOn) {
  Pair p(kRoce, IBV_QPT_UC);
  p.Connect();
  p.a.Fill(1);
  Request denied = p.a.To(p.b, IBV_WR_RDMA_WRITE, 3000);
  ++denied.wr.wr.rdma.rkey;
  p.a.Post({denied, p.a.To(p.b, IBV_WR_SEND)});
  p.wire.Settle();
  EXPECT_EQ(std::tuple(p.b.word(), p.b.state(), p.wire.refused()), std::tuple(0, IBV_QPS_RTS, 1));
  p.b.Receive({p.b.Sge(8)});
  p.a.Post(p.a.To(p.b, IBV_WR_SEND));
  EXPECT_EQ(p.b.Next().status, IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace portcap::fabric::verbs
