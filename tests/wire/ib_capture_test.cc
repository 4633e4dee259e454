#include <fmt/format.h>

#include <chrono>
#include <string>
#include <vector>

#include "portcap/base/testing.h"
#include "portcap/tests/wire/tshark.h"
#include "portcap/wire/ib/datagram.h"
#include "portcap/wire/ib/messages.h"

namespace portcap::ib {
namespace {

using IbCaptureTest = TsharkTest;

Gid G(std::string_view text) { return Gid::Parse(text).value(); }

// Bytes that differ from each other, so that a shift shows.
Bytes Pattern(std::size_t size) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(0xff - i);
  return bytes;
}

std::string PatternInHex(std::size_t size) {
  std::string hex;
  for (const std::byte byte : Pattern(size)) hex += fmt::format("{:02x}", static_cast<int>(byte));
  return hex;
}

struct Sample {
  Body body;
  std::string fields;
};

const WirePath kPrimary{0x0102, 0x0304, G("fe80::a"), G("fe80::b"), 0x5678d, 7, 0x21, 0x22, 9,
                        true,   19};
const WirePath kAlternate{0x0506, 0x0708, G("fe80::c"), G("fe80::d"), 0x9abc1, 11, 0x31, 0x32, 6,
                          false,  21};
constexpr Ece kEce{.vendor_id = 0xe1e2e3, .options = 0xd1d2d3d4};

Sample ReqSample() {
  return {Req{.service_id = 0x1020304050607080,
              .transport = Transport::kXrc,
              .qp_number = 0xa1a2a3,
              .starting_psn = 0xb1b2b3,
              .qkey = 0xc1c2c3c4,
              .responder_resources = 0x41,
              .initiator_depth = 0x42,
              .remote_response_timeout = 20,
              .local_response_timeout = 18,
              .max_cm_retries = 13,
              .retry_count = 6,
              .rnr_retry_count = 5,
              .flow_control = true,
              .srq = true,
              .ece = kEce,
              .private_data = Pattern(92),
              .ca_guid = {0x0002c90300f9bfa0},
              .pkey = {0x8003},
              .mtu = 4,
              .primary = kPrimary,
              .alternate = kAlternate},
          "infiniband.mad: .attributeid=0x10 .attributemodifier=0xd1d2d3d4 "
          "infiniband.cm.req=0x11121314 infiniband.cm.req: .serviceid=0x1020304050607080 "
          ".transpsvctype=3 .ext_transport=1 .localqpn=0xa1a2a3 .startpsn=0xb1b2b3 "
          ".localqkey=0xc1c2c3c4 .responderres=0x41 .initdepth=0x42 .remoteresptout=20 "
          ".localresptout=18 .maxcmretr=13 .retrcount=6 .rnrretrcount=5 .e2eflowctrl=1 .srq=1 "
          ".localcaguid=0x0002c90300f9bfa0 .pkey=0x8003 .pppmtu=4 .rdcexist=0 .localeecn=0 "
          ".remoteeecn=0 .prim_locallid=0x0102 .prim_remotelid=0x0304 .prim_localgid=fe80::a "
          ".prim_remotegid=fe80::b .prim_tfcclass=0x21 "
          ".prim_hoplim=0x22 .prim_sl=9 .prim_subnetlocal=1 .prim_localacktout=19 "
          ".alt_locallid=0x0506 .alt_remotelid=0x0708 "
          ".alt_localgid=fe80000000000000000000000000000c "
          ".alt_remotegid=fe80000000000000000000000000000d "
          ".alt_tfcclass=0x31 .alt_hoplim=0x32 .alt_sl=6 .alt_subnetlocal=0 .alt_localacktout=21 "
          ".private=" +
              PatternInHex(92)};
}

Sample RepSample() {
  return {Rep{.qp_number = 0xa4a5a6,
              .starting_psn = 0xb4b5b6,
              .qkey = 0xc5c6c7c8,
              .responder_resources = 0x43,
              .initiator_depth = 0x44,
              .rnr_retry_count = 3,
              .failover = 2,
              .flow_control = true,
              .srq = true,
              .ece = kEce,
              .private_data = Pattern(196),
              .ca_guid = {0x0002c90300f9bfa1},
              .target_ack_delay = 17,
              .ee_context = 0x919293},
          "infiniband.mad: .attributeid=0x13 .attributemodifier=0xd1d2d3d4 "
          "infiniband.cm.rep=0x11121314 infiniband.cm.rep: .remotecommid=0x21222324 "
          ".localqpn=0xa4a5a6 .startpsn=0xb4b5b6 .localqkey=0xc5c6c7c8 .respres=0x43 "
          ".initdepth=0x44 .rnrretrcount=3 .failoveracc=2 .e2eflowctrl=1 .srq=1 "
          ".localcaguid=0x0002c90300f9bfa1 .tgtackdelay=17 .localeecn=0x919293 "
          ".private=" +
              PatternInHex(196)};
}

// For a message that tshark knows.
std::string Named(int attribute, std::string_view name, std::size_t private_size,
                  std::string_view more = "") {
  return fmt::format(
      "infiniband.mad.attributeid={} infiniband.cm.{}: .localcommid=0x11121314 "
      ".remotecommid=0x21222324 .private={} {}",
      attribute, name, PatternInHex(private_size), more);
}

// For one that it names but does not take apart: the bytes that the standard's table calls for.
std::string Raw(int attribute, std::string hex, std::size_t private_size) {
  std::erase(hex, ' ');
  return fmt::format("infiniband.mad: .attributeid={} .data={}{}", attribute, hex,
                     PatternInHex(private_size));
}

std::vector<Sample> Samples() {
  const std::string ids = "11121314 21222324 ";
  const Bytes info = Pattern(kAdditionalInfoSize);
  const std::string info_in_hex = PatternInHex(kAdditionalInfoSize);
  return {
      ReqSample(),
      RepSample(),
      {Rtu{Pattern(224)}, Named(0x14, "rtu", 224)},
      {Dreq{Pattern(220), 0xa4a5a6},
       Named(0x15, "dreq", 220, "infiniband.cm.req.remoteqpneecn=0xa4a5a6")},
      {Drep{Pattern(224)}, Named(0x16, "drsp", 224)},
      {Rej{RejectReason::kPortAndCmRedirect, info, Pattern(148), Answered::kRep},
       Named(0x12, "rej", 148, ".msgrej=1 .reason=24 .rejinfolen=72 .ari=" + info_in_hex)},
      {Mra{25, Pattern(222), Answered::kRep}, Raw(0x11, ids + "40 c8", 222)},
      {SidrReq{0x1020304050607080, Pattern(216), {0x8003}},
       Raw(0x17, "11121314 8003 0000 1020304050607080", 216)},
      {SidrRep{SidrStatus::kRedirect, 0xa1a2a3, 0xc1c2c3c4, kEce, info, Pattern(136),
               0x1020304050607080},
       Raw(0x18, "11121314 04 48 e1e2 a1a2a3 e3 1020304050607080 c1c2c3c4" + info_in_hex, 136)},
      {Lap{Pattern(168), 0xa4a5a6, 20, kPrimary},
       Raw(0x19,
           ids + "00000000 a4a5a6 a0 00000000 0102 0304 fe80000000000000000000000000000a "
                 "fe80000000000000000000000000000b 5678d0 21 22 07 98 98",
           168)},
      {Apr{AprStatus::kRedirect, info, Pattern(148)},
       Raw(0x1a, ids + "48 04 0000" + info_in_hex, 148)},
  };
}

struct Carrier {
  PathRecord path;
  std::string fields;
};

std::vector<Carrier> Carriers() {
  const auto path = [](GidType type, const char* from, const char* to, std::uint8_t hop_limit) {
    return PathRecord{.local_gid = G(from),
                      .remote_gid = G(to),
                      .local_lid = 5,
                      .remote_lid = 6,
                      .pkey = {0x8001},
                      .flow_label = 0x12345,
                      .traffic_class = 0x68,
                      .hop_limit = hop_limit,
                      .service_level = 3,
                      .gid_type = type};
  };
  const std::string lrh = "infiniband.lrh: .slid=5 .dlid=6 .sl=3 ";
  const std::string grh =
      " infiniband.grh: .sgid=fe80::1 .dgid=fe80::2 .tclass=0x68 .flowlabel=0x12345 .hoplmt=9 "
      ".paylen=280 .nxthdr=0x1b";
  const std::string udp = " udp: .srcport=0xe341 .dstport=4791 .length=288";
  return {
      {path(GidType::kIb, "fe80::1", "fe80::2", 0), lrh + ".lnh=2 .pktlen=72 frame.len=290"},
      {path(GidType::kIb, "fe80::1", "fe80::2", 9), lrh + ".lnh=3 .pktlen=82 frame.len=330" + grh},
      {path(GidType::kRoceV1, "fe80::1", "fe80::2", 9),
       "eth: .type=0x8915 .src=02:00:00:00:00:01 .dst=02:00:00:00:00:02" + grh},
      // Over IPv4, tshark shows only the last four bytes of a REQ's primary GIDs.
      {path(GidType::kRoceV2, "::ffff:192.0.2.1", "::ffff:192.0.2.2", 9),
       "infiniband.cm.req: .prim_localgid= .prim_remotegid= "
       "ip: .src=192.0.2.1 .dst=192.0.2.2 .dsfield=0x68 .ttl=9" +
           udp},
      {path(GidType::kRoceV2, "2001:db8::1", "2001:db8::2", 9),
       "ipv6: .src=2001:db8::1 .dst=2001:db8::2 .tclass=0x68 .flow=0x12345 .hlim=9" + udp},
  };
}

TEST_F(IbCaptureTest, ShowsEveryMessageOnEveryCarrier) {
  constexpr std::string_view kCommon =
      "frame.time_epoch=5000.000250000 infiniband.bth: .opcode=100 .p_key=0x8001 .destqp=1 "
      "infiniband.deth: .q_key=0x80010000 .srcqp=1 infiniband.mad: .baseversion=1 .mgmtclass=7 "
      ".classversion=2 .method=3 .status=0 .transactionid=0x0102030405060708";
  std::vector<std::string> packets;
  for (const Carrier& carrier : Carriers()) {
    for (const Sample& sample : Samples()) {
      const Mad mad = Must(Encode({0x0102030405060708, 0x11121314, 0x21222324, sample.body}));
      capture.OnPacket(std::chrono::microseconds(5'000'000'250), carrier.path,
                       ib::MadPacket({carrier.path, mad}, 0));
      packets.push_back(fmt::format("{} {} {}", kCommon, sample.fields, carrier.fields));
    }
  }
  ASSERT_EQ(Samples().size(), std::variant_size_v<Body>);
  // tshark 4.0 misreads a REQ's flow labels and rates, Linux's too, and skips vendor IDs.
  ExpectPackets(
      packets,
      "(!infiniband.cm.req || (infiniband.mad.data[88:4] == 56:78:d0:07 && "
      "infiniband.mad.data[132:4] == 9a:bc:10:0b && infiniband.mad.data[5:3] == e1:e2:e3)) "
      "&& (!infiniband.cm.rep || infiniband.mad.data[15,19,23] == e1:e2:e3)");
}

TEST_F(IbCaptureTest, OpensWhenEmpty) { ExpectPackets({}); }

TEST(CaptureTest, SaysWhyItCannotSave) {
  const auto saved = fabric::Capture().Save("/nonexistent/capture.pcapng");
  ASSERT_FALSE(saved);
  EXPECT_THAT(saved.error().cause, testing::HasSubstr("/nonexistent"));
}

}  // namespace
}  // namespace portcap::ib
