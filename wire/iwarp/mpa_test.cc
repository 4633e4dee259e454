#include "portcap/wire/iwarp/mpa.h"

#include <cerrno>
#include <string_view>

#include "portcap/base/testing.h"
#include "portcap/wire/iwarp/fpdu.h"
#include "portcap/wire/octets.h"

namespace portcap::iwarp {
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

TEST(FpduTest, TheResponseToAnEmptyReadNamesItsSink) {
  const Bytes request = ReadRequest{.sink_stag = 0x1234, .sink_offset = 0x5678}.Encode();
  const Bytes response =
      EncodeResponseTo(Segment{SegmentHeader::For(Opcode::kReadRequest), request}.Encode(), false);
  const SegmentHeader header = Segment::Decode(response).value().header;
  EXPECT_EQ(header.opcode, Opcode::kReadResponse);
  EXPECT_EQ(header.stag, 0x1234);
  EXPECT_EQ(header.offset, 0x5678);
}

}  // namespace
}  // namespace portcap::iwarp
