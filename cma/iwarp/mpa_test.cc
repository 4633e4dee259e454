#include "portcap/cma/iwarp/mpa.h"

#include <cerrno>
#include <string_view>

#include "portcap/base/testing.h"
#include "portcap/cma/iwarp/fpdu.h"
#include "portcap/cma/iwarp/negotiation.h"
#include "portcap/cma/iwarp/octets.h"

namespace portcap::cma::iwarp {
namespace {

using namespace std::string_view_literals;
using enum FpduKind;
using enum Frame::Kind;

// Cuts `bytes` at each place. `take` must wait for the second part, and leave what follows.
void ExpectTakenWhenWhole(ByteView bytes, const auto& expected, auto take) {
  for (std::size_t cut = 0; cut < bytes.size(); ++cut) {
    Bytes unread;
    octets::Append(unread, bytes.first(cut));
    ASSERT_EQ(Must(take(unread)), std::nullopt) << cut;
    octets::Append(unread, bytes.subspan(cut));
    octets::Append(unread, ToBytes("next"));
    ASSERT_EQ(Must(take(unread)), expected) << cut;
    ASSERT_EQ(unread, ToBytes("next")) << cut;
  }
}

TEST(MpaTest, WritesEachFrameAndReadsItWhereverItIsCut) {
  const std::pair<Frame, std::string_view> cases[] = {
      {{.revision = 1}, "MPA ID Req Frame\x00\x01\x00\x00"sv},
      {{.revision = 1, .markers = true, .private_data = ToBytes("hi")},
       "MPA ID Req Frame\x80\x01\x00\x02hi"sv},
      {{.kind = kReply, .crc = true, .reject = true}, "MPA ID Rep Frame\x60\x02\x00\x00"sv},
      {{.enhancement = {{{3, 5}}}, .private_data = ToBytes("hi")},
       "MPA ID Req Frame\x10\x02\x00\x06\x00\x05\x00\x03hi"sv},
      {{.enhancement = {{{kNotNegotiated, 128}, true, {.write = true}}}},
       "MPA ID Req Frame\x10\x02\x00\x04\x80\x80\xbf\xff"sv},
      {{.kind = kReply, .enhancement = {{{1, 2}, false, {.send = true, .read = true}}}},
       "MPA ID Rep Frame\x10\x02\x00\x04\x40\x02\x40\x01"sv},
  };
  for (const auto& [frame, wire] : cases) {
    EXPECT_EQ(Encode(frame), ToBytes(wire));
    ExpectTakenWhenWhole(ToBytes(wire), frame, [](Bytes& unread) { return TakeFrame(unread); });
  }
}

TEST(MpaTest, RefusesAFrameByItsHeader) {
  constexpr std::pair<std::string_view, const char*> kCases[] = {
      {"GET / HTTP/1.1\r\nHost", "key"},
      {"MPA ID Req Frame\x00\x03\x00\x00"sv, "revision 3"},
      {"MPA ID Req Frame\x00\x01\x02\x01"sv, "513 bytes"},
      {"MPA ID Req Frame\x10\x02\x00\x03"sv, "read depths"},
  };
  for (const auto& [wire, words] : kCases) {
    Bytes unread = ToBytes(wire);
    EXPECT_THAT(TakeFrame(unread), FailsWith(ErrorCode::kInvalidArgument, words));
  }
}

TEST(FpduTest, ReadsEachMessageWhereverItIsCut) {
  for (const bool crc : {false, true}) {
    const auto take = [crc](Bytes& unread) { return TakeFpdu(unread, crc); };
    for (const FpduKind kind : {kEmptySend, kEmptyWrite, kEmptyRead, kEmptyReadResponse}) {
      ExpectTakenWhenWhole(EncodeEmpty(kind, crc), kind, take);
    }
    ExpectTakenWhenWhole(EncodeTerminate(TerminateCode::kBadCrc, crc), kTerminate, take);
  }
}

TEST(FpduTest, TellsAMessageWithDataFromAnEmptyOne) {
  Bytes write = EncodeEmpty(kEmptyWrite, false);
  write[1] = std::byte{15};  // One byte of data, and three of padding.
  write.resize(write.size() + 4);
  Bytes read = EncodeEmpty(kEmptyRead, false);
  read[35] = std::byte{1};  // The size to read.
  for (const Bytes& bytes : {write, read, Bytes(8)}) {
    ExpectTakenWhenWhole(bytes, kOther, [](Bytes& unread) { return TakeFpdu(unread, false); });
  }
}

TEST(FpduTest, NoticesAFlippedBit) {
  const Bytes good = EncodeEmpty(kEmptyRead, true);
  for (std::size_t at = 2; at < good.size(); ++at) {
    Bytes bad = good;
    bad[at] ^= std::byte{1};
    EXPECT_THAT(TakeFpdu(bad, true), FailsWith(ErrorCode::kTransferFailed, "CRC")) << at;
  }
}

TEST(NegotiationTest, BendsReadDepthsToFit) {
  struct Case {
    std::string_view rule;
    int revision;
    ReadDepths asked, offered, connector, acceptor;
  };
  constexpr Case kCases[] = {
      {"depths that match stay", 2, {3, 5}, {5, 3}, {3, 5}, {5, 3}},
      {"the acceptor's ORD is lowered", 2, {3, 5}, {9, 3}, {3, 5}, {5, 3}},
      {"the acceptor's IRD is raised", 2, {3, 5}, {5, 0}, {3, 5}, {5, 3}},
      {"the connector takes what the reply says", 2, {3, 5}, {1, 9}, {9, 1}, {1, 9}},
      {"no reads", 2, {0, 0}, {0, 0}, {0, 0}, {0, 0}},
      {"the limit", 2, {128, 128}, {128, 128}, {128, 128}, {128, 128}},
      {"a deeper request is cut down", 2, {900, 900}, {128, 0}, {128, 128}, {128, 128}},
      {"revision 1 exchanges none", 1, {3, 5}, {9, 0}, {3, 5}, {9, 0}},
  };
  for (const Case& c : kCases) {
    const Frame request = MakeRequest({.revision = c.revision}, c.asked, {});
    const Terms granted = Grant({}, request, c.offered);
    const auto verdict = JudgeReply(request, c.asked, MakeReply(request, granted, {}));
    EXPECT_EQ(granted.depths, c.acceptor) << c.rule;
    EXPECT_EQ(std::get<Terms>(verdict).depths, c.connector) << c.rule;
  }
}

TEST(NegotiationTest, JudgesAReply) {
  struct Case {
    std::string_view rule;
    Settings settings;
    Frame reply;
    std::variant<Terms, Objection> verdict;
  };
  const auto reply = [](Enhancement enhancement) {
    return Frame{.kind = kReply, .enhancement = enhancement};
  };
  const Case cases[] = {
      {"a request is no reply", {}, {}, Objection{EINVAL, TerminateCode::kBadFrame}},
      {"a reject", {}, {.kind = kReply, .reject = true}, Objection{ECONNRESET}},
      {"markers", {}, {.kind = kReply, .markers = true}, Objection{ECONNREFUSED}},
      {"a CRC withheld", {.crc = true}, reply({}), Objection{ECONNREFUSED}},
      {"a CRC added", {.revision = 1}, {.kind = kReply, .crc = true}, Terms{{3, 5}, true}},
      {"no depths", {}, {.kind = kReply, .revision = 1}, Objection{ECONNRESET}},
      {"depths left open", {}, reply({{kNotNegotiated, kNotNegotiated}}), Terms{{3, 5}}},
      {"too deep an ORD",
       {},
       reply({{129, 1}}),
       Objection{EINVAL, TerminateCode::kInsufficientIrd}},
      {"an RTR not offered",
       {.peer_to_peer = true},
       reply({{}, true, {.send = true}}),
       Objection{EINVAL, TerminateCode::kNoMatchingRtr}},
      {"an RTR offered",
       {.peer_to_peer = true},
       reply({{0, 1}, true, {.read = true}}),
       Terms{{1, 0}, false, kEmptyRead}},
  };
  for (const Case& c : cases) {
    EXPECT_EQ(JudgeReply(MakeRequest(c.settings, {3, 5}, {}), {3, 5}, c.reply), c.verdict)
        << c.rule;
  }
}

}  // namespace
}  // namespace portcap::cma::iwarp
