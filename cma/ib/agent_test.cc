// Handshakes that go well and badly, lookups, and listeners.

#include <cerrno>

#include "portcap/cma/ib/two_agents.h"

namespace portcap::ib {
namespace {

using enum State;

TEST(AgentTest, CarriesDataAndIdsFromReqToTimewait) {
  TwoAgents t;
  Req req = UsualReq();
  req.private_data = ToBytes("hello");
  req.ece = {0x15b3, 7};
  Must(t.a.id->SendReq(req, PathOver()));
  const Message first = t.a.Last();
  t.Pass(t.a);
  const Req& heard = std::get<Req>(t.requests.at(0).message);
  EXPECT_EQ(TextOf(heard.private_data), "hello");
  EXPECT_EQ(heard.ece, req.ece);
  EXPECT_EQ(heard.ca_guid.value, 0xca01);

  Must(t.b.id->SendRep({.qp_number = kQpOfB, .private_data = ToBytes("welcome")}));
  EXPECT_EQ(t.b.Last().transaction, first.transaction);
  EXPECT_EQ(t.b.Last().remote_id, first.local_id);
  t.Pass(t.b);
  EXPECT_EQ(TextOf(std::get<Rep>(t.a.events.at(0)).private_data), "welcome");
  Must(t.a.id->SendRtu());
  t.Pass(t.a);
  EXPECT_EQ(t.timer_queue.pending(), 0);

  Must(t.b.id->SendDreq());
  const std::uint64_t farewell = t.b.Last().transaction;
  EXPECT_NE(farewell, first.transaction);
  t.Pass(t.b);
  Must(t.a.id->SendDrep());
  EXPECT_EQ(t.a.Last().transaction, farewell);
  t.Pass(t.a);
  t.Wait(511);
  EXPECT_EQ(t.a.Heard() + ", " + t.b.Heard(), "REP DREQ, RTU DREP");
  t.Wait(1);
  EXPECT_EQ(t.a.Heard() + ", " + t.b.Heard(), "exit, exit");
  t.Connect();
  EXPECT_EQ(t.a.id->state(), kEstablished);
}

TEST(AgentTest, ARefusedReqChangesNothing) {
  TwoAgents t;
  PathRecord foreign = PathOver();
  foreign.pkey = Pkey{0x8002};
  EXPECT_EQ(ErrnoOf(t.a.id->SendReq(UsualReq(), foreign)), ENOENT);
  EXPECT_EQ(ErrnoOf(t.a.id->SendReq(UsualReq(), PathOver(9))), EINVAL);
  EXPECT_EQ(ErrnoOf(t.a.id->SendReq(UsualReq(), PathOver(), foreign)), EINVAL);
  EXPECT_EQ(ErrnoOf(t.a.id->SendReq({.private_data = Bytes(93)}, foreign)), EINVAL);
  EXPECT_EQ(ErrnoOf(t.a.id->SendReq({.transport = Transport::kRd}, PathOver())), EINVAL);
  EXPECT_EQ(t.a.id->state(), kIdle);
  EXPECT_EQ(t.a.Said(), "");
}

TEST(AgentTest, AnswersDuplicatesWithALazyMraOrTheRtu) {
  constexpr auto kLazy = Id::When::kOnDuplicate;
  TwoAgents t;
  Must(t.a.id->SendReq(UsualReq(), PathOver()));
  t.PassTwice(t.a);
  Must(t.b.id->SendMra({24, ToBytes("wait")}, kLazy));
  EXPECT_EQ(t.b.Said(), "");
  t.Wait(4608);
  t.Pass(t.a);
  EXPECT_EQ(t.requests.size(), 1);
  EXPECT_EQ(TextOf(t.b.Last<Mra>().private_data), "wait");
  t.PassTwice(t.b);
  EXPECT_EQ(t.a.Heard(), "MRA");

  t.Accept();
  Must(t.a.id->SendMra({8}, kLazy));
  t.Wait(4096);
  t.Pass(t.b);
  EXPECT_EQ(t.a.Last<Mra>().answered, Answered::kRep);
  t.Pass(t.a);

  Must(t.a.id->SendRtu({ToBytes("ready")}));
  t.a.sent.clear();
  t.Wait(1 + 512);
  t.Pass(t.b);
  EXPECT_EQ(TextOf(t.a.Last<Rtu>().private_data), "ready");
  t.PassTwice(t.a);
  EXPECT_EQ(t.a.Heard() + ", " + t.b.Heard(), "REP, MRA RTU");
}

TEST(AgentTest, RepeatsTheDrepInTimewaitAndAfter) {
  TwoAgents t;
  t.Connect();
  Must(t.a.id->SendDreq());
  const Datagram dreq = t.a.sent.back();
  t.PassTwice(t.a);
  EXPECT_EQ(t.b.Heard(), "DREQ");
  Must(t.b.id->SendDrep({ToBytes("bye")}));
  t.Deliver(t.a, dreq);
  EXPECT_EQ(TextOf(t.b.Last<Drep>().private_data), "bye");
  t.b.id.reset();
  t.b.sent.clear();
  t.Deliver(t.a, dreq);
  t.Pass(t.b);
  EXPECT_EQ(t.a.Heard(), "DREP");
}

TEST(AgentTest, KeepsOnlySoManyDestroyedIdsInTimewait) {
  TwoAgents t;
  const auto churn = [&t](std::size_t count) {
    for (; count > 0; --count) {
      t.Connect();
      t.a.id = t.a.agent.CreateId(t.a.Recorder());
      t.Pass(t.a);
      t.b.id.reset();
      t.b.sent.clear();
      t.requests.clear();
    }
  };
  churn(Agent::kMaxLingering + 5);
  EXPECT_EQ(t.a.agent.id_count(), 1 + Agent::kMaxLingering);
  t.Wait(60'000);
  churn(5);
  EXPECT_EQ(t.a.agent.id_count(), 1 + 5);
}

TEST(AgentTest, IgnoresADreqForAnotherQp) {
  TwoAgents t;
  t.Connect();
  Must(t.a.id->SendDreq());
  Message message = t.a.Last();
  message.body = Dreq{.remote_qp_number = kQpOfB + 1};
  t.Deliver(t.a, {PathOver(), Must(Encode(message))});
  EXPECT_EQ(t.b.Heard() + t.b.Said(), "");
}

TEST(AgentTest, CrossingDisconnectsEndInTimewait) {
  TwoAgents t;
  t.Connect();
  Must(t.a.id->SendDreq());
  Must(t.b.id->SendDreq());
  t.Pass(t.a);
  Must(t.b.id->SendDrep());
  t.Pass(t.b);
  t.Wait(512);
  EXPECT_EQ(t.a.Heard() + ", " + t.b.Heard(), "DREQ DREP exit, DREQ exit");
}

TEST(AgentTest, AReqWithALiveQpEndsTheOldConnection) {
  TwoAgents t;
  t.Connect();
  const auto old = std::exchange(t.a.id, t.a.agent.CreateId());
  t.SendRequest();
  EXPECT_EQ(t.b.Said(), "REJ10 DREQ");
  t.Pass(t.b);
  EXPECT_EQ(t.a.id->state(), kTimewait);
  EXPECT_EQ(old->state(), kDreqReceived);

  Must(old->SendDrep());
  t.Pass(t.a);
  t.a.id = t.a.agent.CreateId();
  t.SendRequest();
  EXPECT_EQ(t.requests.size(), 2) << "a QP is free as soon as timewait begins";
}

TEST(AgentTest, ARepWithALiveQpEndsTheOldConnection) {
  TwoAgents t;
  t.Connect();
  const auto old_a = std::exchange(t.a.id, t.a.agent.CreateId());
  const auto old_b = std::move(t.b.id);
  t.SendRequest({.service_id = kService, .qp_number = kQpOfA + 1});
  t.Accept();
  EXPECT_EQ(t.a.Said(), "REJ10 DREQ");
  t.Pass(t.a);
  EXPECT_EQ(t.a.id->state(), kReqSent);
  EXPECT_EQ(t.b.id->state(), kTimewait);
  EXPECT_EQ(old_b->state(), kDreqReceived);
}

TEST(AgentTest, FindsTheIdOfAConnectorThatGaveUpByItsGuid) {
  TwoAgents t;
  t.SendRequest();
  t.a.id.reset();
  EXPECT_EQ(t.a.Last().remote_id, 0);
  t.Pass(t.a);
  EXPECT_EQ(std::get<Rej>(t.b.events.at(0)).reason, RejectReason::kTimeout);
}

TEST(AgentTest, DataBeforeTheRtuEstablishesOnce) {
  TwoAgents t;
  t.SendRequest();
  t.Accept();
  Must(t.b.id->NotifyEstablished());
  Must(t.a.id->SendRtu());
  t.Pass(t.a);
  t.Wait(100'000);
  EXPECT_EQ(t.b.Heard() + t.b.Said(), "established");
}

TEST(AgentTest, AnIgnoredReqComesAgain) {
  TwoAgents t;
  t.SendRequest();
  t.b.id->Ignore();
  t.b.id.reset();
  t.Wait(4608);
  t.Pass(t.a);
  EXPECT_EQ(t.b.Said(), "");
  EXPECT_EQ(t.requests.size(), 2);
}

TEST(AgentTest, AListenersRefusalLooksLikeNoListener) {
  for (const bool lookup : {false, true}) {
    TwoAgents t;
    Must(lookup ? t.a.id->SendSidrReq({kService}, PathOver(), {}, 0)
                : t.a.id->SendReq(UsualReq(), PathOver()));
    t.Deliver(t.a, t.a.sent.back());
    Must(lookup ? t.b.id->SendSidrRep({.status = SidrStatus::kUnsupported})
                : t.b.id->SendRej({.reason = RejectReason::kInvalidServiceId}));
    t.listener.reset();
    t.Pass(t.a);
    ASSERT_EQ(t.b.Said(), lookup ? "SIDR_REP1 SIDR_REP1" : "REJ8 REJ8");
    EXPECT_EQ(t.b.sent[0].mad, t.b.sent[1].mad);
    EXPECT_EQ(t.b.sent[0].path, t.b.sent[1].path);
    t.Pass(t.b);
    EXPECT_EQ(t.a.Heard(), lookup ? "SIDR_REP" : "REJ");
  }
}

TEST(AgentTest, AnswersALookupOnce) {
  TwoAgents t;
  Must(t.a.id->SendSidrReq({kService, ToBytes("who")}, PathOver(), {}, 0));
  t.PassTwice(t.a);
  ASSERT_EQ(t.requests.size(), 1);
  EXPECT_EQ(t.requests[0].path, PathOver().Reversed());
  Must(t.b.id->SendSidrRep({.qp_number = kQpOfB, .qkey = 7}));
  t.PassTwice(t.b);
  ASSERT_EQ(t.a.events.size(), 1);
  const SidrRep& rep = std::get<SidrRep>(t.a.events[0]);
  EXPECT_EQ(std::tuple(rep.qp_number, rep.qkey, rep.service_id), std::tuple(kQpOfB, 7U, kService));
}

TEST(AgentTest, HandlersMayDestroyTheirOwnIds) {
  TwoAgents t;
  std::vector<std::string> seen;
  t.listener = t.b.agent.CreateId();
  Must(
      t.listener->Listen(kService, Id::kFullMask, [&, word = std::string(40, 'b')](const Request&) {
        t.listener.reset();
        seen.push_back(word);
      }));
  t.a.id->SetHandler([&, word = std::string(40, 'a')](const Event&) {
    t.a.id.reset();
    seen.push_back(word);
  });
  t.SendRequest();
  EXPECT_EQ(t.b.Said(), "REJ28");
  t.Pass(t.b);
  EXPECT_THAT(seen, testing::ElementsAre(std::string(40, 'b'), std::string(40, 'a')));
  EXPECT_EQ(t.a.agent.id_count() + t.b.agent.id_count(), 0);
}

TEST(ListenTest, RefusesOverlap) {
  struct Case {
    std::string_view rule;
    std::uint64_t id;
    std::uint64_t mask;
    int error;
  };
  constexpr std::uint64_t kSpace = ~std::uint64_t{0xffff};
  constexpr Case kCases[] = {
      {"the same ID", kService, Id::kFullMask, EBUSY},
      {"the next ID", kService + 1, Id::kFullMask, 0},
      {"a mask over an ID", 0x0106'0000, kSpace, EBUSY},
      {"an ID under a mask", 0x0111'0007, Id::kFullMask, EBUSY},
      {"masks that cross", 0x0007, 0xffff, EBUSY},
      {"a mask beside a mask", 0x013f'0000, kSpace, 0},
      {"everything", 0, 0, EBUSY},
  };
  TwoAgents t;
  const auto ignore = [](const Request&) {};
  const auto masked = t.b.agent.CreateId();
  EXPECT_EQ(Must(masked->Listen(0x0111'abcd, kSpace, ignore)), 0x0111'0000);
  for (const Case& c : kCases) {
    EXPECT_EQ(ErrnoOf(t.b.agent.CreateId()->Listen(c.id, c.mask, ignore)), c.error) << c.rule;
  }
  EXPECT_EQ(ErrnoOf(masked->Listen(1, Id::kFullMask, ignore)), EINVAL);
  t.SendRequest({.service_id = 0x0111'0007});
  EXPECT_EQ(t.b.Said(), "REJ28") << "heard, and dropped";
}

TEST(ListenTest, AssignsFreeIdsWhileThereAreAny) {
  TwoAgents t;
  const auto ignore = [](const Request&) {};
  auto odd = t.a.agent.CreateId();
  auto even = t.a.agent.CreateId();
  Must(odd->Listen(1, 1, ignore));
  const std::uint64_t first = Must(even->Listen(0, Id::kFullMask, ignore));
  EXPECT_EQ(first >> 56, 2);
  EXPECT_EQ(first % 2, 0);
  EXPECT_NE(Must(t.a.agent.CreateId()->Listen(0, Id::kFullMask, ignore)), first);

  even = t.a.agent.CreateId();
  Must(even->Listen(0, 1, ignore));
  EXPECT_THAT(t.a.id->Listen(0, Id::kFullMask, ignore),
              FailsWith(ErrorCode::kAddressInUse, "cover"));
}

}  // namespace
}  // namespace portcap::ib
