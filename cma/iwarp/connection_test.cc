#include "portcap/cma/iwarp/connection.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "portcap/base/errno_error.h"
#include "portcap/base/testing.h"
#include "portcap/cma/iwarp/test_link.h"

namespace portcap::iwarp {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::uint32_t kQp = 7;

// "established 3/5 welcome" or "failed ECONNRESET busy".
std::string Describe(const Event& event) {
  constexpr const char* kNames[] = {"request", "no request", "established", "failed", "closed"};
  std::string text = kNames[static_cast<int>(event.type)];
  if (event.os_error != 0) text += fmt::format(" {}", strerrorname_np(event.os_error));
  if (event.depths != ReadDepths{}) {
    text += fmt::format(" {}/{}", event.depths.outgoing, event.depths.incoming);
  }
  const std::string_view data = TextOf(event.private_data);
  if (!event.private_data.empty()) {
    text += data.empty() ? fmt::format(" {} bytes", event.private_data.size())
                         : fmt::format(" {}", data);
  }
  return text;
}

int ErrnoOf(const Result<void>& result) { return result ? 0 : result.error().os_error; }

// A connection, its one QP, and what it has reported.
struct Side {
  class Held final : public HeldQp {
   public:
    explicit Held(Side& side) : side_(side) { ++side_.holds; }
    ~Held() override { --side_.holds; }

    Result<void> Start(Stream&, ReadDepths, std::function<void()> on_stop) override {
      if (side_.qp != "idle") return ErrnoError(EINVAL, "the QP is not idle");
      side_.qp = "rts";
      side_.stop_qp = std::move(on_stop);
      return {};
    }
    void TakeOver(const Handover&, ByteView unread) override { side_.handed = TextOf(unread); }
    void Close() override { side_.qp = "error"; }
    void Drain() override { side_.qp = "closing"; }

   private:
    Side& side_;
  };

  Side(TimerQueue& timer_queue, Settings settings) {
    connection.emplace(
        timer_queue,
        [this](std::uint32_t number) {
          return number == kQp ? std::make_unique<Held>(*this) : nullptr;
        },
        settings, [this](const Event& event) { events.push_back(Describe(event)); });
  }
  Connection* operator->() { return &*connection; }

  std::string qp = "idle";
  int holds = 0;
  std::string handed;
  std::function<void()> stop_qp;
  std::vector<std::string> events;
  std::optional<Connection> connection;
};

struct Pair {
  explicit Pair(Settings connector = {}, Settings acceptor = {},
                std::size_t piece_size = TestLink::kUncut)
      : link(timer_queue, piece_size), a(timer_queue, connector), b(timer_queue, acceptor) {}

  void Run(Duration span = {}) { timer_queue.Advance(span); }

  Result<void> Connect(const Offer& offer = {kQp, {3, 5}, ToBytes("hello")}) {
    return a->Connect(offer, [this] { return link.Open(0); });
  }
  void Request(Bytes data = ToBytes("hello")) {
    Must(Connect({kQp, {3, 5}, std::move(data)}));
    b->AwaitRequest(link.Open(1));
    Run();
  }
  Result<void> Accept(Bytes data = ToBytes("welcome")) {
    return b->Accept({kQp, {2, 3}, std::move(data)});
  }
  void Establish() {
    Request();
    Must(Accept());
    Run();
    a.events.clear();
    b.events.clear();
  }

  // Lets all time pass. Both sides must then have let go of everything.
  void Finish() {
    Run(1h);
    EXPECT_EQ(a.holds + b.holds, 0);
    EXPECT_EQ(timer_queue.pending(), 0);
  }

  TimerQueue timer_queue;
  TestLink link;
  Side a;
  Side b;
};

TEST(ConnectionTest, ConnectsAndDisconnectsInEachModeHoweverTheStreamIsCut) {
  constexpr RtrKinds kAll{true, true, true};
  constexpr Settings kModes[] = {
      {},
      {.crc = true},
      {.peer_to_peer = true},
      {.peer_to_peer = true, .crc = true, .rtr_kinds = {.read = true}},
      {.peer_to_peer = true, .rtr_kinds = {.send = true}},
  };
  for (const Settings& mode : kModes) {
    for (std::size_t piece_size = 1; piece_size <= 52; ++piece_size) {
      Pair p(mode, {.rtr_kinds = kAll}, piece_size);
      p.Request();
      Must(p.Accept());
      p.Run(1h);
      EXPECT_EQ(p.a.qp + p.b.qp, "rtsrts");
      Must(p.a->Disconnect());
      p.Finish();
      ASSERT_THAT(p.a.events, ElementsAre("established 3/2 welcome", "closed"));
      ASSERT_THAT(p.b.events, ElementsAre("request 5/3 hello", "established 2/3", "closed"));
      EXPECT_EQ(p.a.qp, "closing");
      EXPECT_EQ(p.b.qp, "error");
    }
  }
}

TEST(ConnectionTest, Revision1CarriesNoDepths) {
  Pair p({.revision = 1}, {.crc = true});
  p.Request();
  Must(p.Accept());
  p.Run();
  EXPECT_THAT(p.a.events, ElementsAre("established 3/5 welcome"));
  EXPECT_THAT(p.b.events, ElementsAre("request hello", "established 2/3"));
}

TEST(ConnectionTest, AnswersARequestAsSiwDoes) {
  struct Case {
    std::string_view rule;
    std::function<Result<void>(Pair&)> answer;
    int os_error;
    std::string connector_sees;
  };
  const auto accept = [](const Offer& offer) {
    return [=](Pair& p) { return p.b->Accept(offer); };
  };
  const auto reject = [](const Bytes& data) { return [=](Pair& p) { return p.b->Reject(data); }; };
  const Case cases[] = {
      {"a reject", reject(ToBytes("busy")), 0, "failed ECONNRESET busy"},
      {"the longest reject", reject(Bytes(251)), 0, "failed ECONNRESET 251 bytes"},
      {"a longer one is sent", reject(Bytes(252)), 0, "failed EINVAL"},
      {"one beyond MPA is not", reject(Bytes(509)), EINVAL, "failed ETIMEDOUT"},
      {"the longest accept", accept({kQp, {}, Bytes(251)}), 0, "established 3/0 251 bytes"},
      {"one byte more is sent", accept({kQp, {}, Bytes(252)}), 0, "failed EINVAL"},
      {"two are not", accept({kQp, {}, Bytes(253)}), EINVAL, "failed ECONNRESET"},
      {"too deep a read", accept({kQp, {0, 129}}), EINVAL, "failed ECONNRESET"},
      {"no such QP leaves it open", accept({kQp + 1}), EINVAL, "failed ETIMEDOUT"},
      {"so does a disconnect", [](Pair& p) { return p.b->Disconnect(); }, 0, "failed ETIMEDOUT"},
      {"a QP in use", [](Pair& p) { return p.b.qp = "rts", p.Accept(); }, EINVAL,
       "failed ECONNRESET"},
      {"the connector's QP in use", [](Pair& p) { return p.a.qp = "rts", p.Accept(); }, 0,
       "failed EINVAL welcome"},
      {"destroying it rejects", [](Pair& p) { return p.b.connection.reset(), Result<void>(); }, 0,
       "failed ECONNRESET"},
  };
  for (const Case& c : cases) {
    Pair p;
    p.Request();
    EXPECT_EQ(ErrnoOf(c.answer(p)), c.os_error) << c.rule;
    p.Run(1h);
    EXPECT_THAT(p.a.events, ElementsAre(c.connector_sees)) << c.rule;
    EXPECT_EQ(p.a.qp, c.connector_sees.starts_with("failed") ? "error" : "rts") << c.rule;
  }
}

TEST(ConnectionTest, DropsARequestThatIsTooLong) {
  Pair fits;
  fits.Request(Bytes(251));
  EXPECT_THAT(fits.b.events, ElementsAre("request 5/3 251 bytes"));

  Pair p;
  p.Request(Bytes(252));
  p.Finish();
  EXPECT_THAT(p.a.events, ElementsAre("failed ECONNRESET"));
  EXPECT_THAT(p.b.events, ElementsAre("no request EPROTO"));
}

TEST(ConnectionTest, RefusesWrongCalls) {
  Pair p;
  const auto refuse = []() -> Result<std::unique_ptr<Stream>> {
    return ErrnoError(ECONNREFUSED, "");
  };
  EXPECT_EQ(ErrnoOf(p.a->Connect({kQp + 1, {129, 0}}, refuse)), EINVAL);
  EXPECT_EQ(ErrnoOf(p.a->Connect({kQp, {}, Bytes(509)}, refuse)), EINVAL);
  EXPECT_EQ(ErrnoOf(p.a->Connect({kQp, {129, 0}}, refuse)), ENOMEM);
  EXPECT_EQ(ErrnoOf(p.a->Connect({kQp}, refuse)), ECONNREFUSED);
  EXPECT_EQ(ErrnoOf(p.Accept()), EINVAL);
  Must(p.a->Disconnect());

  p.Establish();
  for (Side* side : {&p.a, &p.b}) {
    EXPECT_EQ(ErrnoOf((*side)->Connect({kQp}, refuse)), EINVAL);
    EXPECT_EQ(ErrnoOf((*side)->Accept({kQp})), EINVAL);
    EXPECT_EQ(ErrnoOf((*side)->Reject({})), EINVAL);
    p.Run();
    EXPECT_THAT(side->events, IsEmpty());
    EXPECT_EQ(side->qp, "rts");
  }
}

TEST(ConnectionTest, LearnsThatThePeerHasGoneWhenItAnswers) {
  for (const bool accept : {true, false}) {
    Pair p;
    p.Request();
    p.a.connection.reset();
    p.Finish();
    EXPECT_EQ(ErrnoOf(p.b->Accept({kQp + 1})), EINVAL);
    EXPECT_EQ(ErrnoOf(accept ? p.Accept() : p.b->Reject({})), ECONNRESET);
    EXPECT_EQ(ErrnoOf(p.b->Reject({})), EINVAL);
    EXPECT_THAT(p.b.events, ElementsAre("request 5/3 hello"));
    EXPECT_EQ(p.b.qp, "idle");
  }
}

TEST(ConnectionTest, AnEarlyDisconnectWaitsForTheHandshake) {
  Pair p;
  p.Request();
  Must(p.a->Disconnect());
  Must(p.Accept());
  p.Finish();
  EXPECT_THAT(p.a.events, ElementsAre("established 3/2 welcome", "closed"));
  EXPECT_THAT(p.b.events, ElementsAre("request 5/3 hello", "established 2/3", "closed"));
}

TEST(ConnectionTest, CrossingAndRepeatedDisconnectsCloseOnce) {
  Pair p;
  p.Establish();
  for (Side* side : {&p.a, &p.b, &p.a}) Must((*side)->Disconnect());
  p.Finish();
  EXPECT_THAT(p.a.events, ElementsAre("closed"));
  EXPECT_THAT(p.b.events, ElementsAre("closed"));
}

TEST(ConnectionTest, ClosesWhenTheOwnerStopsTheQp) {
  Pair p;
  p.Establish();
  p.b.qp = "terminate";
  p.b.stop_qp();
  EXPECT_THAT(p.b.events, IsEmpty()) << "not inside the owner's call";
  p.Finish();
  EXPECT_THAT(p.a.events, ElementsAre("closed"));
  EXPECT_THAT(p.b.events, ElementsAre("closed"));
  EXPECT_EQ(p.b.qp, "terminate");
}

TEST(ConnectionTest, MayBeDestroyedInsideEachEvent) {
  for (const auto fatal :
       {Event::Type::kRequest, Event::Type::kEstablished, Event::Type::kClosed}) {
    Pair p;
    p.b->SetHandler([&](const Event& event) {
      if (event.type == fatal) return p.b.connection.reset();
      if (event.type != Event::Type::kRequest) return;
      Must(p.Accept());
      Must(p.b->Disconnect());
    });
    p.Request();
    p.Finish();
    EXPECT_FALSE(p.b.connection);
    EXPECT_EQ(p.a.events.back(), fatal == Event::Type::kRequest ? "failed ECONNRESET" : "closed");
  }
}

TEST(ConnectionTest, FailsWithNoRtrKindInCommon) {
  Pair p({.peer_to_peer = true, .crc = true, .rtr_kinds = {.send = true}});
  p.Request();
  Must(p.Accept());
  p.Finish();
  EXPECT_THAT(p.a.events, ElementsAre("failed EINVAL welcome"));
  EXPECT_THAT(p.b.events, ElementsAre("request 5/3 hello", "failed ECONNRESET"));
}

TEST(ConnectionTest, WaitsTenSecondsForAReply) {
  Pair p;
  Must(p.Connect());
  p.Run(10s - 1ns);
  EXPECT_THAT(p.a.events, IsEmpty());
  p.Run(1ns);
  EXPECT_THAT(p.a.events, ElementsAre("failed ETIMEDOUT"));
}

TEST(ConnectionTest, GivesTheQpWhatCameRightBehindTheReply) {
  Pair p;
  const auto peer = p.link.Open(1);
  Must(p.Connect());
  Bytes bytes = Encode(MakeReply(MakeRequest({}, {}, {}), {}, {}));
  std::ranges::copy(ToBytes("data"), std::back_inserter(bytes));
  peer->Write(bytes);
  p.Run();
  EXPECT_EQ(std::pair(p.a.qp, p.a.handed), std::pair(std::string("rts"), std::string("data")));
}

TEST(ConnectionTest, CopesWithAPeerThatBreaksTheRules) {
  struct Case {
    std::string_view rule;
    std::vector<Bytes> writes;  // A request is accepted as soon as it is whole.
    Duration wait;
    std::string last_event;
  };
  const Bytes request = Encode(MakeRequest({.peer_to_peer = true, .crc = true}, {}, {}));
  const Case cases[] = {
      {"half a request", {ToBytes("MPA ID")}, 5s, "no request ETIMEDOUT"},
      {"a reply", {Encode({.kind = Frame::Kind::kReply})}, {}, "no request EPROTO"},
      {"bytes after it", {ToBytes({"MPA ID Req Frame\0\1\0\0!", 21})}, {}, "no request EPROTO"},
      {"markers", {Encode({.markers = true})}, {}, "no request EOPNOTSUPP"},
      {"no RTR", {request}, 10s, "failed ETIMEDOUT"},
      {"another RTR", {request, EncodeEmpty(FpduKind::kEmptySend, true)}, {}, "failed EPROTO"},
      {"no CRC", {request, EncodeEmpty(FpduKind::kEmptyWrite, false)}, {}, "failed EBADMSG"},
      {"a Terminate",
       {request, EncodeTerminate(TerminateCode::kBadCrc, true)},
       {},
       "failed ECONNRESET"},
  };
  for (const Case& c : cases) {
    Pair p;
    const auto peer = p.link.Open(0);
    p.b->AwaitRequest(p.link.Open(1));
    for (const Bytes& bytes : c.writes) {
      peer->Write(bytes);
      p.Run();
      if (bytes == request) Must(p.Accept());
    }
    p.Run(c.wait);
    EXPECT_EQ(p.b.events.back(), c.last_event) << c.rule;
    EXPECT_EQ(p.b.holds, 0) << c.rule;
  }
}

// Good bytes, with a few changed, and perhaps cut short or run on.
Bytes Damaged(Bytes bytes, std::mt19937& random) {
  if (random() % 4 == 0) bytes.resize(1 + random() % (2 * bytes.size()));
  for (auto changes = random() % 3; changes > 0; --changes) {
    bytes[random() % bytes.size()] = static_cast<std::byte>(random());
  }
  return bytes;
}

TEST(ConnectionTest, EndsOnceWhateverComes) {
  constexpr Settings kMode{.peer_to_peer = true};
  const Frame request = MakeRequest(kMode, {3, 5}, ToBytes("hello"));
  const Frame reply = MakeReply(request, Grant({}, request, {}), ToBytes("welcome"));
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const bool active = seed % 2 == 0;
    Pair p(kMode, {}, 1 + random() % 40);
    auto peer = p.link.Open(active ? 1 : 0);
    active ? Must(p.Connect()) : p.b->AwaitRequest(p.link.Open(1));

    peer->Write(Damaged(Encode(active ? reply : request), random));
    p.Run();
    const bool accepted = static_cast<bool>(p.Accept());
    peer->Write(Damaged(EncodeEmpty(FpduKind::kEmptyWrite, false), random));
    peer.reset();
    p.Finish();

    std::string story;
    for (const std::string& event : (active ? p.a : p.b).events) story += event.front();
    // By initial: a request, established, and then closed; or failed; or no request.
    ASSERT_THAT(story, testing::MatchesRegex(active     ? "ec|f"
                                             : accepted ? "rec|rf"
                                                        : "n|r"))
        << seed;
  }
}

}  // namespace
}  // namespace portcap::iwarp
