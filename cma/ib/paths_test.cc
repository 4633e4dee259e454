// Paths, alternate paths, and the QP attributes that follow from them.

#include <cerrno>

#include "portcap/cma/ib/two_agents.h"
#include "portcap/wire/ib/info.h"

namespace portcap::ib {
namespace {

constexpr std::uint32_t kInit = 1;
constexpr std::uint32_t kRtr = 2;
constexpr std::uint32_t kRts = 3;

Port RocePort(int host) {
  Port port = InfiniBandPort(host);
  port.caps = Caps::Only({Cap::kEthAh});
  port.number = 2;
  port.lid = 0;
  port.gids = {{0, GidOf(host), GidType::kRoceV1, "eth0"},
               {1, GidOf(host), GidType::kRoceV2, "eth0"},
               {5, GidOf(host), GidType::kRoceV2, "eth0.7"}};
  return port;
}

void ExpectAttributes(const Side& side, const ib_uverbs_qp_attr& expected) {
  const ib_uverbs_qp_attr actual = Must(side.id->QpAttributes(expected.qp_state));
  EXPECT_THAT(BytesOf(actual), testing::ElementsAreArray(BytesOf(expected)))
      << "QP state " << expected.qp_state;
}

TEST(PathsTest, GivesRcItsAttributesOnRoce) {
  TwoAgents t(RocePort, {.ack_delay = 16, .can_flush = true});
  t.netdev = "eth0";
  PathRecord path = PathOver();
  path.flow_label = 0x12345;
  path.traffic_class = 32;
  path.hop_limit = 9;
  path.gid_type = GidType::kRoceV2;
  path.netdev = "eth0.7";
  t.SendRequest(UsualReq(), path);
  EXPECT_EQ(std::get<Req>(t.requests.at(0).message).primary.local_lid, 0xffff);
  PathRecord back = path.Reversed();
  back.local_lid = back.remote_lid = 0;
  back.hop_limit = 64;
  back.packet_lifetime = 17;
  back.netdev = "eth0";
  EXPECT_EQ(t.requests[0].path, back);
  EXPECT_EQ(Must(t.b.id->QpAttributes(kRtr)).max_dest_rd_atomic, 2) << "the REQ's, until the REP";
  EXPECT_EQ(Must(t.b.id->QpAttributes(kRtr)).ah_attr.grh.sgid_index, 1);
  t.Finish();

  ib_uverbs_ah_attr address{
      .grh = {{}, 0x12345, 5, 9, 32}, .static_rate = 7, .is_global = 1, .port_num = 2};
  std::ranges::copy(GidOf(2).bytes, address.grh.dgid);
  ExpectAttributes(
      t.a, {.qp_attr_mask = 0x39, .qp_state = kInit, .qp_access_flags = 0x30e, .port_num = 2});
  ExpectAttributes(t.a, {.qp_attr_mask = 0x129181,
                         .qp_state = kRtr,
                         .path_mtu = 3,
                         .rq_psn = 0xaaa,
                         .dest_qp_num = kQpOfB,
                         .ah_attr = address,
                         .max_dest_rd_atomic = 4});
  ExpectAttributes(t.a, {.qp_attr_mask = 0x12e01,
                         .qp_state = kRts,
                         .sq_psn = 0xbbb,
                         .max_rd_atomic = 3,
                         .timeout = 18,
                         .retry_cnt = 5,
                         .rnr_retry = 7});
  ExpectAttributes(t.b, {.qp_attr_mask = 0x12e01,
                         .qp_state = kRts,
                         .sq_psn = 0xaaa,
                         .max_rd_atomic = 4,
                         .timeout = 18,
                         .retry_cnt = 5,
                         .rnr_retry = 6});
}

TEST(PathsTest, EachTransportHasItsOwnAttributes) {
  struct Case {
    Transport transport;
    std::array<std::uint32_t, 4> masks;  // RTR and RTS of the connector, then of the acceptor.
    std::string_view farewell;           // Of the acceptor.
  };
  constexpr Case kCases[] = {
      {Transport::kRc, {0x129181, 0x12e01, 0x129181, 0x12e01}, "DREQ"},
      {Transport::kUc, {0x101181, 0x10001, 0x101181, 0x10001}, "DREQ"},
      {Transport::kXrc, {0x101181, 0x12e01, 0x129181, 0x10201}, ""},
  };
  for (const Case& c : kCases) {
    TwoAgents t;
    Req req = UsualReq();
    req.transport = c.transport;
    t.SendRequest(req);
    t.Finish();
    const auto mask = [](const Side& side, std::uint32_t state) {
      return Must(side.id->QpAttributes(state)).qp_attr_mask;
    };
    EXPECT_THAT(c.masks, testing::ElementsAre(mask(t.a, kRtr), mask(t.a, kRts), mask(t.b, kRtr),
                                              mask(t.b, kRts)));
    EXPECT_EQ(Must(t.a.id->QpAttributes(kRtr)).dest_qp_num, kQpOfB);
    t.b.id.reset();
    EXPECT_EQ(t.b.Said(), c.farewell);
  }
}

TEST(PathsTest, HasNoAttributesBeforeTheyAreKnown) {
  TwoAgents t;
  EXPECT_THAT(t.a.id->QpAttributes(kInit), FailsWith(ErrorCode::kInvalidArgument, "state idle"));
  t.SendRequest({.service_id = kService});
  EXPECT_EQ(Must(t.a.id->QpAttributes(kInit)).qp_access_flags, 2) << "no reads were offered";
  EXPECT_EQ(ErrnoOf(t.a.id->QpAttributes(kRtr)), EINVAL);
  EXPECT_EQ(ErrnoOf(t.b.id->QpAttributes(kRts + 1)), EINVAL);
}

TEST(PathsTest, SendsWithThePortsOwnMembership) {
  TwoAgents t;
  PathRecord path = PathOver();
  path.pkey = Pkey{0x8001};
  Must(t.a.id->SendReq(UsualReq(), path));
  EXPECT_EQ(t.a.sent.back().path.pkey.value, 0x0001);
  EXPECT_EQ(t.a.Last<Req>().pkey.value, 0x8001);
  t.Pass(t.a);
  EXPECT_EQ(t.requests.at(0).path, path.Reversed());
  EXPECT_EQ(Must(t.b.id->QpAttributes(kInit)).pkey_index, 2);
  ExpectAttributes(t.b, {.qp_attr_mask = 0x129181,
                         .qp_state = kRtr,
                         .path_mtu = 3,
                         .dest_qp_num = kQpOfA,
                         .ah_attr = {.dlid = 1, .static_rate = 7, .port_num = 1},
                         .max_dest_rd_atomic = 2});

  Port outside = InfiniBandPort(2);
  outside.pkeys.pop_back();
  t.b.agent.SetPort(outside);
  t.b.id.reset();
  EXPECT_EQ(t.b.Said(), "");
}

TEST(PathsTest, TakesTheWayBackToAnotherSubnetFromThePacket) {
  TwoAgents t;
  PathRecord path = PathOver();
  path.hop_limit = 2;
  Must(t.a.id->SendReq(UsualReq(), path));
  t.a.sent.back().path.local_lid = 77;
  t.a.sent.back().path.service_level = 5;
  t.Pass(t.a);
  const PathRecord& back = t.requests.at(0).path;
  EXPECT_EQ(back.remote_lid, 77);
  EXPECT_EQ(back.service_level, 5);
  EXPECT_EQ(back.hop_limit, 255);
  Must(t.b.id->SendRep({}));
  EXPECT_EQ(t.b.sent.back().path.local_lid, 2);
}

TEST(PathsTest, RefusesAGidThatThePortLacksAndOffersAnother) {
  PathRecord astray = PathOver();
  astray.remote_gid = GidOf(9);
  for (const auto& [primary, alternate, said] :
       {std::tuple(astray, PathOver(), "REJ12"), std::tuple(PathOver(), astray, "REJ18")}) {
    TwoAgents t;
    t.SendRequest(UsualReq(), primary, alternate);
    ASSERT_EQ(t.b.Said(), said);
    EXPECT_TRUE(DecodeInfo(InfoKind::kGid, t.b.Last<Rej>().additional_info) == Info(GidOf(2)));
    EXPECT_TRUE(t.requests.empty());
  }
}

TEST(PathsTest, MigratesToTheReqsAlternate) {
  TwoAgents t;
  t.SendRequest(UsualReq(), PathOver(), PathOver(3));
  t.Finish();
  const ib_uverbs_qp_attr rtr = Must(t.b.id->QpAttributes(kRtr));
  EXPECT_EQ(rtr.qp_attr_mask, 0x12d181);
  EXPECT_EQ(rtr.alt_ah_attr.dlid, 1);
  EXPECT_EQ(Must(t.a.id->QpAttributes(kRts)).path_mig_state, 1);
  Must(t.b.id->NotifyMigrated());
  Must(t.b.id->SendDreq());
  EXPECT_EQ(t.b.sent.back().path.remote_gid, GidOf(1, 3));
}

TEST(PathsTest, MigratingWithNoAlternateCutsTheIdOffAsOnLinux) {
  TwoAgents t;
  t.Connect();
  Must(t.b.id->NotifyMigrated());
  ExpectAttributes(t.b, {.qp_attr_mask = 0x44000, .qp_state = kRts, .path_mig_state = 1});
  EXPECT_EQ(ErrnoOf(t.b.id->SendDreq()), EINVAL);
  t.Wait(1);
  EXPECT_EQ(t.b.Said() + t.b.Heard(), "exit");
}

TEST(LapTest, LoadsAPathAfterAnMra) {
  TwoAgents t;
  t.Connect();
  const auto states = [&] { return std::pair(t.a.id->lap_state(), t.b.id->lap_state()); };
  Must(t.a.id->SendLap({}, PathOver(3)));
  EXPECT_EQ(t.a.Last<Lap>().remote_response_timeout, 20);
  t.PassTwice(t.a);
  EXPECT_EQ(states(), std::pair(LapState::kSent, LapState::kReceived));
  EXPECT_EQ(ErrnoOf(t.a.id->NotifyMigrated()), EINVAL);
  ExpectAttributes(t.b, {.qp_attr_mask = 0x44000,
                         .qp_state = kRts,
                         .path_mig_state = 1,
                         .alt_ah_attr = {.dlid = 1, .static_rate = 7, .port_num = 1},
                         .alt_port_num = 1,
                         .alt_timeout = 17});

  Must(t.b.id->SendMra({24}, Id::When::kOnDuplicate));
  t.Wait(4608);
  t.Pass(t.a);
  t.Pass(t.b);
  EXPECT_EQ(states(), std::pair(LapState::kMraReceived, LapState::kMraSent));
  Must(t.b.id->SendApr({}));
  t.PassTwice(t.b);
  EXPECT_EQ(states(), std::pair(LapState::kIdle, LapState::kIdle));
  EXPECT_EQ(t.a.Heard() + ", " + t.b.Heard(), "MRA APR, LAP");
  EXPECT_EQ(t.timer_queue.pending(), 0);

  Must(t.a.id->NotifyMigrated());
  Must(t.a.id->SendDreq());
  EXPECT_EQ(t.a.sent.back().path.local_gid, GidOf(1, 3));
}

TEST(LapTest, KeepsTheOldAlternateIfTheNewOneIsRefused) {
  TwoAgents t;
  t.SendRequest(UsualReq(), PathOver(), PathOver(3));
  t.Finish();
  PathRecord path = PathOver();
  Must(t.a.id->SendLap({}, path));
  t.Pass(t.a);
  Must(t.b.id->SendApr({.status = AprStatus::kSameAsPrimary}));
  t.Pass(t.b);
  path.remote_gid = GidOf(9);
  Must(t.a.id->SendLap({}, path));
  t.Pass(t.a);
  EXPECT_EQ(t.b.Last<Apr>().status, AprStatus::kInvalidGid);
  t.Pass(t.b);
  for (Side* side : {&t.a, &t.b}) {
    Must(side->id->NotifyMigrated());
    Must(side->id->SendDreq());
  }
  EXPECT_EQ(t.a.sent.back().path.remote_gid, GidOf(2, 3));
  EXPECT_EQ(t.b.sent.back().path.remote_gid, GidOf(1, 3));
}

TEST(LapTest, TimesOutOnRoceAndStaysConnected) {
  TwoAgents t(RocePort);
  PathRecord path = PathOver();
  path.gid_type = GidType::kRoceV2;
  t.SendRequest(UsualReq(), path);
  t.Finish();
  Must(t.a.id->SendLap({}, path));
  t.Wait(16 * 4608);
  t.Pass(t.a);
  EXPECT_EQ(t.b.Heard() + t.b.Said(), "");
  EXPECT_EQ(std::get<TimedOut>(t.a.events.at(0)), TimedOut::kLap);
  EXPECT_EQ(t.a.id->state(), State::kEstablished);
  EXPECT_EQ(t.a.id->lap_state(), LapState::kIdle);
}

}  // namespace
}  // namespace portcap::ib
