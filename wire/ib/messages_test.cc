#include "portcap/wire/ib/messages.h"

#include <fmt/format.h>

#include <random>

#include "portcap/base/testing.h"
#include "portcap/wire/ib/info.h"

namespace portcap::ib {
namespace {

std::string Hex(ByteView bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", std::to_integer<int>(byte));
  return text;
}

std::string Squeezed(std::string text) {
  std::erase(text, ' ');
  return text;
}

const Gid kNear = *Gid::Parse("a0::a1");
const Gid kFar = *Gid::Parse("b0::b1");
const std::string kNearHex = "00a0 0000 0000 0000 0000 0000 0000 00a1";
const std::string kFarHex = "00b0 0000 0000 0000 0000 0000 0000 00b1";
const WirePath kPath{0x0102, 0x0304, kNear, kFar, 0xabcde, 0x21, 0x55, 0x66, 9, true, 17};

TEST(MessagesTest, PutsEachFieldWhereTheSpecificationDoes) {
  struct Case {
    Body body;
    std::string attribute_and_modifier;
    std::string fields;  // After the sender's id. Zeros follow, up to the private data.
  };
  const Ece ece{0xe1e2e3, 0xd1d2d3d4};
  const std::string ends = "0102 0304" + kNearHex + kFarHex;
  const std::string path = ends + "abcde021 55 66 98 88";
  const Case cases[] = {
      {Req{0x1112131415161718,
           Transport::kXrc,
           0x212223,
           0x313233,
           0x41424344,
           5,
           6,
           20,
           18,
           15,
           3,
           2,
           true,
           true,
           ece,
           {},
           Guid{0x5152535455565758},
           Pkey{0x8001},
           4,
           kPath,
           kPath},
       "0010 0000 d1d2d3d4",
       "00e1e2e3 1112131415161718 5152535455565758 00000000 41424344 212223 05 000000 06"
       "000000 a7 313233 93 8001 42 f9" +
           path + path},
      {Mra{24, {}, Answered::kRep}, "0011 0000 00000000", "0b0b0b0b 40 c0"},
      {Rej{RejectReason{0x1234}, ToBytes("xyz"), {}, Answered::kOther}, "0012 0000 00000000",
       "0b0b0b0b 80 06 1234 78797a"},
      {Rep{0x212223,
           0x313233,
           0x41424344,
           5,
           6,
           7,
           2,
           true,
           true,
           ece,
           {},
           Guid{0x5152535455565758},
           15,
           0x616263},
       "0013 0000 d1d2d3d4",
       "0b0b0b0b 41424344 212223 e1 616263 e2 313233 e3 05 06 7d f0 5152535455565758"},
      {Rtu{}, "0014 0000 00000000", "0b0b0b0b"},
      {Dreq{{}, 0x212223}, "0015 0000 00000000", "0b0b0b0b 212223"},
      {Drep{}, "0016 0000 00000000", "0b0b0b0b"},
      {SidrReq{0x1112131415161718, {}, Pkey{0x8001}}, "0017 0000 00000000",
       "8001 0000 1112131415161718"},
      {SidrRep{SidrStatus{0xee}, 0x212223, 0x41424344, ece, ToBytes("xy"), {}, 0x1112131415161718},
       "0018 0000 d1d2d3d4", "ee 02 e1e2 212223 e3 1112131415161718 41424344 7879"},
      {Lap{{}, 0x212223, 20, kPath}, "0019 0000 00000000",
       "0b0b0b0b 00000000 212223 a0 00000000" + ends + "abcde0 55 66 21 98 88"},
      {Apr{AprStatus{0xee}, ToBytes("x"), {}}, "001a 0000 00000000", "0b0b0b0b 01 ee 0000 78"},
  };
  for (const Case& c : cases) {
    SCOPED_TRACE(c.attribute_and_modifier);
    Message message{0x0102030405060708, 0x0a0a0a0a, 0, c.body};
    if (c.fields.starts_with("0b0b")) message.remote_id = 0x0b0b0b0b;
    const auto [data, room] =
        std::visit([](auto& body) { return std::pair(&body.private_data, body.kPrivateDataSize); },
                   message.body);
    data->assign(room, std::byte{0xdd});

    std::string expected = Squeezed("01070203 00000000 0102030405060708" +
                                    c.attribute_and_modifier + "0a0a0a0a" + c.fields);
    expected.resize(2 * (sizeof(Mad) - room), '0');
    expected.resize(2 * sizeof(Mad), 'd');
    const Mad mad = Must(Encode(message));
    EXPECT_EQ(Hex(mad), expected);
    EXPECT_TRUE(Must(Decode(mad)) == message);

    data->emplace_back();
    EXPECT_THAT(Encode(message), FailsWith(ErrorCode::kInvalidArgument, std::to_string(room + 1)));
  }
}

TEST(MessagesTest, PadsPrivateDataAndLeavesOutAnAbsentPath) {
  const Mad mad = Must(Encode({.body = Req{.private_data = ToBytes("hi")}}));
  const Req req = std::get<Req>(Must(Decode(mad)).body);
  EXPECT_EQ(req.private_data.size(), 92);
  EXPECT_EQ(TextOf(req.private_data), "hi");
  EXPECT_FALSE(req.alternate);
}

TEST(MessagesTest, SaysWhyBytesAreNotAMessage) {
  const auto changed = [](std::size_t at, std::byte value) {
    Mad mad = Must(Encode({.body = Rej{}}));
    mad[at] = value;
    return Decode(mad);
  };
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  EXPECT_THAT(Decode(Bytes(255)), FailsWith(kInvalid, "not 255"));
  EXPECT_THAT(changed(1, std::byte{3}), FailsWith(kInvalid, "01030203"));
  EXPECT_THAT(changed(17, std::byte{0x1b}), FailsWith(kInvalid, "0x001b"));
  EXPECT_THAT(Encode({.body = Rej{.additional_info = Bytes(73)}}), FailsWith(kInvalid, "73 bytes"));
  EXPECT_EQ(std::get<Rej>(Must(changed(33, std::byte{0xfe})).body).additional_info.size(), 72);
}

TEST(MessagesTest, KeepsWhateverItReadsFromRandomBytes) {
  std::mt19937 random(1);
  const Mad header = Must(Encode({}));
  for (unsigned i = 0; i < 1100; ++i) {
    Mad mad;
    for (std::byte& byte : mad) byte = static_cast<std::byte>(random());
    EXPECT_FALSE(Decode(ByteView(mad).first(i % 257)));
    std::copy_n(header.begin(), 17, mad.begin());
    mad[17] = static_cast<std::byte>(0x10 + i % 11);
    const Message message = Must(Decode(mad));
    ASSERT_TRUE(Must(Decode(Must(Encode(message)))) == message) << Hex(mad);
  }
}

TEST(InfoTest, GivesEachStatusItsValue) {
  struct Case {
    InfoKind kind;
    Info value;
    std::string bytes;
  };
  const Redirect redirect{kFar, 0x55, 9, 0xabcde, 0x0304, Pkey{0x8001}, 1, 0x80010000};
  const Case cases[] = {
      {InfoKindOf(RejectReason::kTimeout), Guid{0xca01}, "000000000000ca01"},
      {InfoKindOf(RejectReason::kPortRedirect), kNear, kNearHex},
      {InfoKindOf(RejectReason::kInvalidAlternateLid), 0x0304U, "0304"},
      {InfoKindOf(RejectReason::kInvalidServiceLevel), 9U, "90"},
      {InfoKindOf(RejectReason::kInvalidMtu), 5U, "50"},
      {InfoKindOf(RejectReason::kInvalidRate), 0x21U, "84"},
      {InfoKindOf(AprStatus::kInvalidFlowLabel), 0xabcdeU, "abcde0"},
      {InfoKindOf(AprStatus::kInvalidHopLimit), 64U, "40"},
      {InfoKindOf(SidrStatus::kRedirect), redirect,
       "0102 0000 00000000" + kFarHex + "559abcde 0304 8001 00000001 80010000" +
           std::string(64, '0')},
  };
  for (const Case& c : cases) {
    Bytes bytes = Must(EncodeInfo(c.kind, c.value));
    EXPECT_EQ(Hex(bytes), Squeezed(c.bytes));
    EXPECT_TRUE(DecodeInfo(c.kind, bytes) == c.value) << c.bytes;
    bytes.pop_back();
    EXPECT_FALSE(DecodeInfo(c.kind, bytes)) << c.bytes;
  }
  EXPECT_EQ(InfoKindOf(RejectReason::kConsumerDefined), InfoKind::kNone);
  EXPECT_FALSE(DecodeInfo(InfoKind::kNone, Bytes(72)));
  EXPECT_THAT(EncodeInfo(InfoKind::kGid, 1U), FailsWith(ErrorCode::kInvalidArgument, "type"));
}

TEST(StatusTest, IsNumberedAsOnTheWire) {
  EXPECT_EQ(NameOf(RejectReason{28}), "consumer_defined");
  EXPECT_EQ(NameOf(RejectReason{33}), "invalid_alternate_flow_label");
  EXPECT_EQ(NameOf(RejectReason{99}), "unknown");
  EXPECT_EQ(NameOf(AprStatus{13}), "invalid_service_level");
  EXPECT_EQ(NameOf(SidrStatus{4}), "redirect");
}

}  // namespace
}  // namespace portcap::ib
