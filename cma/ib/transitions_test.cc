// Every state against every call, message and time-out; then all of them at random.

#include <cerrno>
#include <map>
#include <random>

#include "portcap/cma/ib/two_agents.h"

namespace portcap::ib {
namespace {

using enum State;

// Brings one side's id into the state, with nothing on the wire, and returns that side.
Side& Reach(TwoAgents& t, State state) {
  const auto call = [&t](Side& side, const Result<void>& result) {
    Must(result);
    t.Pass(side);
  };
  const Mra mra{.service_timeout = 24};
  const struct {
    State from;
    std::function<void()> step;
    State of_a;
    State of_b;
  } steps[] = {
      {kIdle, [&] { t.SendRequest(); }, kReqSent, kReqReceived},
      {kReqSent, [&] { call(t.b, t.b.id->SendMra(mra)); }, kMraReqReceived, kMraReqSent},
      {kReqSent, [&] { t.Accept(); }, kRepReceived, kRepSent},
      {kRepSent, [&] { call(t.a, t.a.id->SendMra(mra)); }, kMraRepSent, kMraRepReceived},
      {kRepSent, [&] { call(t.a, t.a.id->SendRtu()); }, kEstablished, kEstablished},
      {kEstablished, [&] { call(t.a, t.a.id->SendDreq()); }, kDreqSent, kDreqReceived},
      {kDreqSent, [&] { call(t.b, t.b.id->SendDrep()); }, kTimewait, kTimewait},
      {kIdle,
       [&] { call(t.a, t.a.id->SendSidrReq({kService}, PathOver(), std::chrono::seconds(1), 2)); },
       kSidrReqSent, kSidrReqReceived},
  };
  if (state == kListen) Must(t.a.id->Listen(kService, Id::kFullMask, [](const Request&) {}));
  for (const auto& way : steps) {
    if (way.of_a != state && way.of_b != state) continue;
    Reach(t, way.from);
    way.step();
    EXPECT_EQ(std::pair(t.a.id->state(), t.b.id->state()), std::pair(way.of_a, way.of_b));
  }
  t.a.events.clear();
  t.b.events.clear();
  return t.a.id->state() == state ? t.a : t.b;
}

using Moves = std::map<State, State>;

struct Call {
  std::string_view name;
  std::function<Result<void>(Id&)> make;
  Moves moves;  // From any other state it is refused.
};

std::vector<Call> AllCalls() {
  return {
      {"REQ", [](Id& id) { return id.SendReq(UsualReq(), PathOver()); }, {{kIdle, kReqSent}}},
      {"REP",
       [](Id& id) { return id.SendRep(UsualRep()); },
       {{kReqReceived, kRepSent}, {kMraReqSent, kRepSent}}},
      {"RTU",
       [](Id& id) { return id.SendRtu(); },
       {{kRepReceived, kEstablished}, {kMraRepSent, kEstablished}}},
      {"MRA",
       [](Id& id) { return id.SendMra({}); },
       {{kReqReceived, kMraReqSent}, {kRepReceived, kMraRepSent}}},
      {"REJ28",
       [](Id& id) { return id.SendRej({}); },
       {{kReqSent, kIdle},
        {kMraReqReceived, kIdle},
        {kReqReceived, kIdle},
        {kMraReqSent, kIdle},
        {kRepReceived, kIdle},
        {kMraRepSent, kIdle},
        {kRepSent, kTimewait},
        {kMraRepReceived, kTimewait}}},
      {"DREQ", [](Id& id) { return id.SendDreq(); }, {{kEstablished, kDreqSent}}},
      {"DREP", [](Id& id) { return id.SendDrep(); }, {{kDreqReceived, kTimewait}}},
      {"LAP", [](Id& id) { return id.SendLap({}, PathOver(3)); }, {{kEstablished, kEstablished}}},
      {"APR", [](Id& id) { return id.SendApr({}); }, {}},
      {"SIDR_REQ",
       [](Id& id) { return id.SendSidrReq({kService}, PathOver(), {}, 1); },
       {{kIdle, kSidrReqSent}}},
      {"SIDR_REP0", [](Id& id) { return id.SendSidrRep({}); }, {{kSidrReqReceived, kIdle}}},
      {"", [](Id& id) { return id.NotifyMigrated(); }, {{kEstablished, kEstablished}}},
      {"",
       [](Id& id) { return id.NotifyEstablished(); },
       {{kRepSent, kEstablished}, {kMraRepReceived, kEstablished}}},
  };
}

TEST(TransitionsTest, EachCallInEachState) {
  for (const Call& call : AllCalls()) {
    for (const auto& [state, name] : NamesOf(State{})) {
      SCOPED_TRACE(fmt::format("{} in {}", call.name, name));
      TwoAgents t;
      Side& side = Reach(t, state);
      const bool allowed = call.moves.contains(state);
      const int refusal = call.name.empty() && state == kEstablished ? EISCONN : EINVAL;
      EXPECT_EQ(ErrnoOf(call.make(*side.id)), allowed ? 0 : refusal);
      EXPECT_EQ(side.id->state(), allowed ? call.moves.at(state) : state);
      EXPECT_EQ(side.Said(), allowed ? call.name : "");
      EXPECT_EQ(side.Heard(), "");
    }
  }
}

// Sends `body` to this side's id, under the ids that its peer would use.
void Forge(TwoAgents& t, Side& to, State state, Body body) {
  // Agents with the same port and seed choose the same ids.
  TwoAgents twin;
  twin.SendRequest();
  Must(twin.b.id->SendRep(UsualRep()));
  Message message = twin.b.Last();
  if (&to == &t.b) std::swap(message.local_id, message.remote_id);
  if (auto* dreq = std::get_if<Dreq>(&body)) dreq->remote_qp_number = &to == &t.a ? kQpOfA : kQpOfB;
  auto* rej = std::get_if<Rej>(&body);
  if (rej != nullptr && (state == kReqSent || state == kMraReqReceived)) {
    rej->answered = Answered::kReq;
  }
  if (std::holds_alternative<SidrRep>(body)) message.local_id = message.remote_id;
  message.body = std::move(body);
  to.agent.Receive({&to == &t.a ? PathOver() : PathOver().Reversed(), Must(Encode(message))});
}

TEST(TransitionsTest, EachMessageInEachState) {
  struct Case {
    std::string_view name;
    Body body;
    Moves moves;  // In any other state the handler hears nothing.
  };
  const auto rejected_to = [](State early) -> Moves {
    return {{kReqSent, early},         {kMraReqReceived, early}, {kReqReceived, early},
            {kMraReqSent, early},      {kRepSent, early},        {kMraRepReceived, early},
            {kRepReceived, kTimewait}, {kMraRepSent, kTimewait}, {kEstablished, kTimewait},
            {kDreqSent, kTimewait}};
  };
  const Case cases[] = {
      {"MRA", Mra{.answered = Answered::kReq}, {{kReqSent, kMraReqReceived}}},
      {"MRA", Mra{.answered = Answered::kRep}, {{kRepSent, kMraRepReceived}}},
      {"REJ", Rej{}, rejected_to(kIdle)},
      {"REJ", Rej{.reason = RejectReason::kStaleConnection}, rejected_to(kTimewait)},
      {"REP", UsualRep(), {{kReqSent, kRepReceived}, {kMraReqReceived, kRepReceived}}},
      {"RTU", Rtu{}, {{kRepSent, kEstablished}, {kMraRepReceived, kEstablished}}},
      {"DREQ",
       Dreq{},
       {{kRepSent, kDreqReceived},
        {kMraRepReceived, kDreqReceived},
        {kEstablished, kDreqReceived},
        {kDreqSent, kDreqReceived}}},
      {"DREP", Drep{}, {{kDreqSent, kTimewait}, {kDreqReceived, kTimewait}}},
      {"APR", Apr{}, {}},
      {"SIDR_REP", SidrRep{}, {{kSidrReqSent, kIdle}}},
  };
  for (const Case& c : cases) {
    for (const auto& [state, name] : NamesOf(State{})) {
      SCOPED_TRACE(fmt::format("{} in {}", c.name, name));
      TwoAgents t;
      Side& side = Reach(t, state);
      Forge(t, side, state, c.body);
      const bool taken = c.moves.contains(state);
      EXPECT_EQ(side.id->state(), taken ? c.moves.at(state) : state);
      EXPECT_EQ(side.Heard(), taken ? c.name : "");
    }
  }
}

TEST(TransitionsTest, GivesUpWhenLinuxDoes) {
  struct Case {
    State from;
    std::size_t repeats;
    int milliseconds;
    TimedOut failure;
    State to;
  };
  const Case cases[] = {
      {kReqSent, 15, 16 * 4608, TimedOut::kReq, kIdle},
      {kMraReqReceived, 15, 16 * (65536 + 512), TimedOut::kReq, kIdle},
      {kRepSent, 15, 16 * 4096, TimedOut::kRep, kIdle},
      {kMraRepReceived, 15, 16 * (65536 + 512), TimedOut::kRep, kIdle},
      {kDreqSent, 15, 16 * 4608, TimedOut::kDreq, kTimewait},
      {kSidrReqSent, 2, 3000, TimedOut::kSidrReq, kIdle},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(NameOf(c.from));
    TwoAgents t;
    Side& side = Reach(t, c.from);
    t.Wait(c.milliseconds - 1);
    EXPECT_EQ(side.id->state(), c.from);
    t.Wait(1);
    EXPECT_EQ(side.id->state(), c.to);
    EXPECT_EQ(side.sent.size(), c.repeats);
    ASSERT_EQ(side.events.size(), 1);
    EXPECT_EQ(std::get<TimedOut>(side.events[0]), c.failure);
  }
}

TEST(TransitionsTest, DestroyingInEachState) {
  struct Farewell {
    std::string_view said;
    bool lingers = false;
  };
  std::map<State, Farewell> farewells = {
      {kReqSent, {"REJ4"}},
      {kMraReqReceived, {"REJ4"}},
      {kReqReceived, {"REJ28"}},
      {kMraReqSent, {"REJ28"}},
      {kRepReceived, {"REJ28"}},
      {kMraRepSent, {"REJ28"}},
      {kRepSent, {"REJ28", true}},
      {kMraRepReceived, {"REJ28", true}},
      {kEstablished, {"DREQ", true}},
      {kDreqSent, {"", true}},
      {kDreqReceived, {"DREP", true}},
      {kTimewait, {"", true}},
      {kSidrReqReceived, {"SIDR_REP2"}},
  };
  for (const auto& [state, name] : NamesOf(State{})) {
    SCOPED_TRACE(name);
    TwoAgents t;
    Side& side = Reach(t, state);
    t.listener.reset();
    side.id.reset();
    t.Wait(511);
    EXPECT_EQ(side.agent.id_count(), farewells[state].lingers ? 1 : 0);
    t.Wait(10'000'000);
    EXPECT_EQ(side.agent.id_count(), 0);
    EXPECT_EQ(side.Said(), farewells[state].said);
    EXPECT_EQ(side.Heard(), "");
  }
}

// Does anything to either side: calls, destruction, and a wire that loses, repeats and corrupts.
void Meddle(TwoAgents& t, std::mt19937& random, const std::vector<Call>& calls) {
  Side& side = random() % 2 == 0 ? t.a : t.b;
  const auto choice = random() % 40;
  if (choice == 0 || !side.id) {
    side.id = side.agent.CreateId(side.Recorder());
  } else if (choice == 1) {
    side.id->SetHandler([&side](const Event&) { side.id.reset(); });
  } else if (choice == 2) {
    t.Wait(static_cast<int>(random() % 10'000));
  } else if (choice < 26) {
    (void)calls[random() % calls.size()].make(*side.id);
    (void)side.id->QpAttributes(static_cast<std::uint32_t>(random() % 5));
  } else if (!side.sent.empty()) {
    Datagram datagram = side.sent.front();
    if (choice > 27) side.sent.pop_front();
    if (choice == 28) return;
    if (choice == 29) datagram.mad[17] = static_cast<std::byte>(0x10 + random() % 12);
    for (int i = 0; choice == 30 && i < 20; ++i) {
      datagram.mad[32 + random() % 224] = static_cast<std::byte>(random());
    }
    if (choice == 31) datagram.mad[random() % 32] = static_cast<std::byte>(random());
    t.Deliver(side, datagram);
  }
}

TEST(TransitionsTest, LeavesNothingBehindWhateverHappens) {
  const std::vector<Call> calls = AllCalls();
  for (unsigned seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    TwoAgents t;
    Reach(t, NamesOf(State{})[seed % NamesOf(State{}).size()].first);
    for (int i = 0; i < 150; ++i) Meddle(t, random, calls);
    t.a.id.reset();
    t.b.id.reset();
    t.listener.reset();
    t.timer_queue.Advance(std::chrono::hours(3));
    ASSERT_EQ(t.a.agent.id_count() + t.b.agent.id_count() + t.timer_queue.pending(), 0) << seed;
  }
}

}  // namespace
}  // namespace portcap::ib
