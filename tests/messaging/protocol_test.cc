// Peers that are not what they should be.

#include <fmt/format.h>

#include <future>

#include "fixture.h"
#include "portcap/tests/messaging/frames.h"

namespace portcap::messaging {
namespace {

constexpr SessionKey kKey{1, {2, 3}};

Bytes Stream(std::initializer_list<ByteView> parts, std::uint64_t offset = 0) {
  return Frame({.kind = FrameHeader::Kind::kStream, .offset = offset}, parts);
}

class ProtocolTest : public SessionTest {
 protected:
  Result<Connection, ConnectError> Dial(Bytes hello) {
    return Connect(kServerAddress, {.private_data = std::move(hello), .max_inline_data = 256},
                   On("b"));
  }

  static Hello::Kind AnswerIn(const Result<Connection, ConnectError>& refused) {
    return Hello::Decode(refused.error().event.value().parameters.private_data).value().kind;
  }

  // Against a server that is no messenger. Without `accepts` it rejects.
  Result<Session> ConnectTo(const Bytes& answer, bool accepts) {
    Listener listener = Must(Listener::Open(kServerAddress, On("a")));
    auto server = std::async([&]() -> Result<Connection> {
      Request request = Must(listener.AwaitRequest(kLongWait));
      if (accepts) return PORTCAP_TRY(std::move(request).Accept({.private_data = answer}));
      Must(std::move(request).Reject(answer));
      return Error{};
    });
    Result<Session> session = Must(Messenger::Create({}, On("b"))).Connect(kServerAddress);
    server.wait();
    return session;
  }
};

// docs/session-protocol.md gives these layouts.
TEST_F(ProtocolTest, TheBytesAreThoseOfVersionOne) {
  const auto hex = [](ByteView bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); };
  EXPECT_EQ(hex(Hello{.kind = Hello::Kind::kJoin, .rail = 9, .max_message_size = 8, .key = kKey}
                    .Encode()),
            "50434d53"
            "0001"
            "02"
            "00"
            "00000009"
            "0000000000000008"
            "0000000000000001"
            "0000000000000002"
            "0000000000000003");
  EXPECT_EQ(hex(Frame({FrameHeader::Kind::kEnd, 5, 6, {9, 7}})),
            "03"
            "00"
            "0005"
            "00000002"
            "0000000000000006"
            "0000000000000009");
  EXPECT_EQ(hex(RecordHeader{RecordHeader::Kind::kOffer, 16}.Encode()), "01000010");
  EXPECT_THAT(hex(ByteView(ControlFrame(KeyGrant{1, Refusal::kNoAccess, true, false, 3, 4, 5}))
                      .last(kControlSize)),
              testing::StartsWith("01"
                                  "0000000000000001"
                                  "02"
                                  "01"
                                  "00"
                                  "00000003"
                                  "0000000000000004"
                                  "0000000000000005"
                                  "00"));
  const ListenAddress address{IpAddress::Parse("192.0.2.1").value(), 7, 8,
                              ListenAddress::Transport::kIwarp, true};
  EXPECT_EQ(hex(EncodeAddresses({&address, 1})),
            "00000000000000000000ffffc0000201"
            "0007"
            "00000008"
            "02"
            "01");
}

TEST_F(ProtocolTest, AServerThatIsNoMessengerGetsAClearError) {
  EXPECT_THAT(ConnectTo({}, true), FailsWith(ErrorCode::kUnsupported, "not a portcap Messenger"));
  EXPECT_THAT(ConnectTo(Hello{}.Encode(), true),
              FailsWith(ErrorCode::kUnsupported, "not a portcap Messenger"));
  EXPECT_THAT(ConnectTo({}, false).error().remedy, testing::HasSubstr("is a portcap Messenger"));
  for (const bool accepts : {false, true}) {
    EXPECT_THAT(ConnectTo(Hello{.version = 2}.Encode(), accepts),
                FailsWith(ErrorCode::kUnsupported,
                          "version 2 of the session protocol, and this side version 1"));
  }
}

TEST_F(ProtocolTest, AClientThatIsNoMessengerIsRejectedAndNeverSeen) {
  Messenger listening = Must(Messenger::Listen(":7000", {}, On("a")));
  for (const Bytes& hello : {Bytes(), ToBytes("GET / HTTP/1.1"), Hello{.version = 2}.Encode()}) {
    EXPECT_EQ(AnswerIn(Dial(hello)), Hello::Kind::kOtherVersion);
  }
  const Connection silent = Must(Dial(Hello{.key = kKey}.Encode()));
  EXPECT_THAT(listening.Accept(20ms), FailsWith(ErrorCode::kTimedOut, "no session"));
}

TEST_F(ProtocolTest, AClientThatNeverSpeaksLosesItsPlace) {
  const Messenger listening =
      Must(Messenger::Listen(":7000", {.max_sessions = 1, .outage_timeout = 200ms}, On("a")));
  Connection silent = Must(Dial(Hello{.key = kKey}.Encode()));
  EXPECT_THAT(silent.AwaitCompletion(kLongWait), FailsWith(ErrorCode::kDisconnected, ""));
  Must(Must(Messenger::Create({}, On("b"))).Connect(kServerAddress));
}

TEST_F(ProtocolTest, OnlyTheWholeKeyJoinsASession) {
  const Messenger listening = Must(Messenger::Listen(":7000", {}, On("a")));
  const Connection first = Must(Dial(Hello{.key = kKey}.Encode()));
  for (const Hello::Kind kind : {Hello::Kind::kJoin, Hello::Kind::kOpen}) {
    for (const SessionKey& guess : {SessionKey{1, {2, 4}}, SessionKey{1, {0, 3}}}) {
      EXPECT_EQ(AnswerIn(Dial(Hello{.kind = kind, .key = guess}.Encode())),
                Hello::Kind::kUnknownSession);
    }
  }
  EXPECT_EQ(AnswerIn(Dial(Hello{.kind = Hello::Kind::kJoin, .key = {2, {2, 3}}}.Encode())),
            Hello::Kind::kUnknownSession);
  Must(Dial(Hello{.kind = Hello::Kind::kJoin, .key = kKey}.Encode()));
  EXPECT_FALSE(SessionKey::Random().HasSecretOf(SessionKey::Random()));
}

TEST_F(ProtocolTest, AMalformedFrameEndsItsSessionAloneAndBothSidesAreTold) {
  using enum RecordHeader::Kind;
  const auto offer = RecordHeader{kOffer, Region::kEncodedSize}.Encode();
  const auto close = RecordHeader{kClose}.Encode();
  const std::vector<std::pair<Bytes, std::string>> cases{
      {ToBytes("hello"), "a frame of 5 bytes"},
      {Frame({.kind = FrameHeader::Kind{9}}), "unknown kind 9"},
      {Frame({.credits = 17}), "credits"},
      {Frame({.ack = {4, 4}}), "acknowledged offset 4"},
      {Frame({}, {close}), "4 bytes of controls"},
      {Frame({.kind = FrameHeader::Kind::kAddresses}), "sent addresses"},
      {Stream({close}, 1), "offset 1 of the stream before 0"},
      {Stream({RecordHeader{kMessage, 65537}.Encode()}), "length 65537"},
      {Stream({close, close}), "after it had closed"},
      {Stream({offer, Region{1, (1 << 20) + 1}.Encode()}), "at most 1048576"},
      {Stream({offer, Region{1, 0}.Encode()}), "empty message"},
      {ControlFrame(KeyGrant{}), "not asked for"},
      {ControlFrame(AtomicRequest{.sequence = 2}), "skipped an atomic"},
      {ControlFrame(AtomicAnswer{.sequence = 1}), "never sent"},
      {ControlFrame(CopyRequest{}), "an empty copy"},
      {ControlFrame(CopyDone{}), "not complete"},
      {Frame({.kind = FrameHeader::Kind::kWriteData}, {close}), "data of no write"},
      {Frame({.kind = FrameHeader::Kind::kReadData}, {close}), "not asked for"},
  };
  Ends ends = Open({.max_message_size = 1 << 20});
  const Buffer inbox(kFrameSize);
  for (const auto& [frame, words] : cases) {
    Connection raw = Must(Dial(Hello{.key = SessionKey::Random()}.Encode()));
    for (int i = 0; i <= kCredits; ++i) Must(raw.PostReceive(inbox));
    Must(raw.Post({.inline_data = Frame({.credits = kCredits}), .signaled = false}));
    const Session session = Must(ends.listening.Accept(kLongWait));
    Must(raw.Post({.inline_data = frame, .signaled = false}));
    while (raw.AwaitCompletion(kLongWait)) continue;
    EXPECT_THAT(session.Close(kLongWait), FailsWith(ErrorCode::kWrongResult, words));
    EXPECT_THAT(TextOf(inbox.bytes().subspan(FrameHeader::kSize)), testing::HasSubstr(words));
    raw.Abort();
  }
  Must(ends.client.Send("unharmed"));
  EXPECT_EQ(NextText(ends.server), "unharmed");
}

}  // namespace
}  // namespace portcap::messaging
