// Our decoders, on what Linux sent. record.sh makes the captures.

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/cma/iwarp/negotiation.h"
#include "portcap/wire/ib/messages.h"
#include "portcap/wire/ib/transport.h"
#include "portcap/wire/icrc.h"
#include "portcap/wire/iwarp/ddp.h"
#include "portcap/wire/octets.h"
#include "portcap/wire/packets.h"

namespace portcap::cma {
namespace {

// The packets of a little-endian pcap file, from their IP headers on.
std::vector<Bytes> IpPackets(const std::string& name) {
  constexpr std::size_t kFileHeaderSize = 24;
  constexpr std::size_t kEthernetSize = 14;
  struct Record {
    std::uint32_t seconds, microseconds, size, size_as_sent;
  };
  const Bytes file = ToBytes(Must(ReadFile("tests/wire/recorded/" + name)));
  std::vector<Bytes> packets;
  for (ByteView rest = ByteView(file).subspan(kFileHeaderSize); !rest.empty();) {
    const ByteView frame = rest.subspan(sizeof(Record), Load<Record>(rest).size);
    packets.emplace_back(frame.begin() + kEthernetSize, frame.end());
    rest = rest.subspan(sizeof(Record) + frame.size());
  }
  return packets;
}

bool IsIpv4(ByteView packet) { return (packet.front() >> 4) == std::byte{4}; }
ByteView IpPayloadOf(ByteView packet) { return packet.subspan(IsIpv4(packet) ? 20 : 40); }
ByteView UdpPayloadOf(ByteView packet) { return IpPayloadOf(packet).subspan(8); }

ByteView TcpPayloadOf(ByteView packet) {
  constexpr std::size_t kWordsAt = 12;
  const ByteView tcp = IpPayloadOf(packet);
  return tcp.subspan(4 * std::to_integer<std::size_t>(tcp[kWordsAt] >> 4));
}

wire::UdpFlow FlowOf(ByteView packet) {
  const auto gid_at = [&](std::size_t ipv4, std::size_t ipv6) {
    if (!IsIpv4(packet)) return Load<Gid>(packet.subspan(ipv6));
    return IpAddress{.bytes = Load<decltype(IpAddress::bytes)>(packet.subspan(ipv4, 4))}.ToGid();
  };
  return {gid_at(12, 8), gid_at(16, 24),
          static_cast<std::uint16_t>(octets::ReadBig(IpPayloadOf(packet).first(2)))};
}

struct RxeCapture {
  std::string file;
  std::string client;
  std::string server;
};

void PrintTo(const RxeCapture& capture, std::ostream* out) { *out << capture.file; }

class RecordedRxeTest : public testing::TestWithParam<RxeCapture> {
 protected:
  static constexpr std::size_t kIcrcSize = 4;
  static constexpr std::size_t kAddressHeaderSize = 36;  // rdma_cm's, before the private data.

  static ByteView MadOf(ByteView packet) {
    return packet.last(sizeof(ib::Mad) + kIcrcSize).first(sizeof(ib::Mad));
  }
  ib::Message MessageAt(std::size_t index) const {
    return Must(ib::Decode(MadOf(packets.at(index))));
  }
  template <typename T>
  T BodyAt(std::size_t index) const {
    return std::get<T>(MessageAt(index).body);
  }

  const std::vector<Bytes> packets = IpPackets(GetParam().file);
};

INSTANTIATE_TEST_SUITE_P(
    Families, RecordedRxeTest,
    testing::Values(RxeCapture{"rxe_ipv4.pcap", "::ffff:192.0.2.2", "::ffff:192.0.2.1"},
                    RxeCapture{"rxe_ipv6.pcap", "2001:db8::2", "2001:db8::1"}));

TEST_P(RecordedRxeTest, EncodingGivesBackEachMessageAndItsCrc) {
  ASSERT_EQ(packets.size(), 9);
  for (const ByteView packet : packets) {
    EXPECT_THAT(Must(ib::Encode(Must(ib::Decode(MadOf(packet))))),
                testing::ElementsAreArray(MadOf(packet).begin(), MadOf(packet).end()));
    EXPECT_TRUE(wire::HasRightIcrc(FlowOf(packet), UdpPayloadOf(packet)));
  }
}

TEST_P(RecordedRxeTest, ReadsAHandshake) {
  const auto req = BodyAt<ib::Req>(0);
  EXPECT_EQ(req.service_id, 0x0106'0000 + 7471);
  EXPECT_EQ(req.transport, ib::Transport::kRc);
  EXPECT_EQ(req.responder_resources, 5);
  EXPECT_EQ(req.initiator_depth, 3);
  EXPECT_EQ(req.retry_count, 6);
  EXPECT_EQ(req.rnr_retry_count, 4);
  EXPECT_EQ(req.max_cm_retries, 15);
  EXPECT_EQ(req.remote_response_timeout, 20);
  EXPECT_EQ(req.pkey, kDefaultPkey);
  EXPECT_EQ(req.mtu, 3);
  EXPECT_EQ(req.primary.local_gid.ToString(), GetParam().client);
  EXPECT_EQ(req.primary.remote_gid.ToString(), GetParam().server);
  EXPECT_EQ(req.primary.hop_limit, 64);
  EXPECT_EQ(req.primary.ack_timeout, 17);
  const std::uint32_t source_port = octets::ReadBig(ByteView(req.private_data).subspan(2, 2));
  EXPECT_EQ(req.primary.flow_label, (31 * source_port + 7471) & 0xfffff);
  EXPECT_EQ(req.alternate, std::nullopt);
  EXPECT_EQ(TextOf(ByteView(req.private_data).subspan(kAddressHeaderSize)), "hello");

  const auto rep = BodyAt<ib::Rep>(1);
  EXPECT_EQ(rep.responder_resources, 3);
  EXPECT_EQ(rep.initiator_depth, 2);
  EXPECT_EQ(rep.rnr_retry_count, 4);
  EXPECT_EQ(rep.target_ack_delay, 15);
  EXPECT_TRUE(rep.flow_control);
  EXPECT_EQ(TextOf(rep.private_data), "welcome");
  EXPECT_EQ(MessageAt(1).remote_id, MessageAt(0).local_id);

  const ib::Message rtu{MessageAt(0).transaction, MessageAt(0).local_id, MessageAt(1).local_id,
                        ib::Rtu{Bytes(ib::Rtu::kPrivateDataSize)}};
  EXPECT_EQ(MessageAt(2), rtu);
}

TEST_P(RecordedRxeTest, ReadsADisconnect) {
  EXPECT_EQ(BodyAt<ib::Dreq>(3).remote_qp_number, BodyAt<ib::Rep>(1).qp_number);
  const ib::Message drep{MessageAt(3).transaction, MessageAt(1).local_id, MessageAt(0).local_id,
                         ib::Drep{Bytes(ib::Drep::kPrivateDataSize)}};
  EXPECT_EQ(MessageAt(4), drep);
}

TEST_P(RecordedRxeTest, ReadsAReject) {
  const auto rej = BodyAt<ib::Rej>(6);
  EXPECT_EQ(rej.reason, ib::RejectReason::kConsumerDefined);
  EXPECT_EQ(rej.answered, ib::Answered::kReq);
  EXPECT_EQ(rej.additional_info, Bytes());
  EXPECT_EQ(TextOf(rej.private_data), "busy");
  EXPECT_EQ(MessageAt(6).remote_id, MessageAt(5).local_id);
}

TEST_P(RecordedRxeTest, ReadsALookup) {
  const auto req = BodyAt<ib::SidrReq>(7);
  EXPECT_EQ(req.service_id, 0x0111'0000 + 7471);
  EXPECT_EQ(req.pkey, kDefaultPkey);
  EXPECT_EQ(TextOf(ByteView(req.private_data).subspan(kAddressHeaderSize)), "hello");

  const auto rep = BodyAt<ib::SidrRep>(8);
  EXPECT_EQ(rep.status, ib::SidrStatus::kSuccess);
  EXPECT_EQ(rep.service_id, req.service_id);
  EXPECT_EQ(rep.qkey, 0x01234567);
  EXPECT_EQ(TextOf(rep.private_data), "welcome");
  EXPECT_EQ(MessageAt(8).local_id, MessageAt(7).local_id);
}

TEST(RecordedRxeDataTest, EncodingGivesBackEachPacketAndItsCrc) {
  std::set<unsigned> opcodes;
  for (const ByteView packet : IpPackets("rxe_data.pcap")) {
    const ByteView datagram = UdpPayloadOf(packet);
    const auto ip_id = static_cast<std::uint16_t>(octets::ReadBig(packet.subspan(4, 2)));
    Bytes ours =
        ib::Burst::Decode(datagram.first(datagram.size() - wire::kIcrcSize)).value().Encode();
    const std::uint32_t icrc = wire::RoceV2Icrc(FlowOf(packet), ip_id, {ours});
    octets::Append(ours, BytesOf(icrc));
    EXPECT_EQ(ours, Bytes(datagram.begin(), datagram.end()));
    opcodes.insert(std::to_integer<unsigned>(datagram.front()));
  }
  // Each of RC's up to FetchAdd but those of a message in one packet, three of UC's and UD's SEND.
  EXPECT_THAT(opcodes, testing::ElementsAre(0, 1, 2, 3, 6, 7, 8, 9, 10, 12, 13, 14, 15, 17, 18, 19,
                                            20, 32, 33, 34, 100));
}

TEST(RecordedSiwDataTest, EncodingGivesBackEachFpdu) {
  using namespace iwarp;
  std::map<std::uint32_t, Bytes> streams;  // By the sender's port.
  for (const ByteView packet : IpPackets("siw_data.pcap")) {
    octets::Append(streams[octets::ReadBig(IpPayloadOf(packet).first(2))], TcpPayloadOf(packet));
  }
  std::set<Opcode> opcodes;
  for (auto& [port, stream] : streams) {
    ASSERT_TRUE(Must(TakeFrame(stream)));
    for (ByteView rest = stream; !rest.empty(); rest = rest.subspan(FpduSizeAt(rest))) {
      const ByteView fpdu = rest.first(FpduSizeAt(rest));
      Segment segment = Segment::Decode(fpdu).value();
      Bytes payload(segment.payload.begin(), segment.payload.end());
      const Opcode opcode = segment.header.opcode;
      if (opcode == Opcode::kReadRequest) payload = ReadRequest::Decode(payload).value().Encode();
      if (opcode == Opcode::kTerminate) {
        // siw puts the flags M and D at the other end of their byte than RFC 5040 does.
        constexpr std::byte kSiwsFlags{0x03};
        constexpr std::byte kRfcsFlags{0xc0};
        ASSERT_EQ(std::exchange(payload.at(2), kRfcsFlags), kSiwsFlags);
        payload = Terminate::Decode(payload).value().Encode();
        ASSERT_EQ(std::exchange(payload.at(2), kSiwsFlags), kRfcsFlags);
      }
      segment.payload = payload;
      EXPECT_EQ(segment.Encode(), Bytes(fpdu.begin(), fpdu.end()));  // siw asks for no CRC.
      opcodes.insert(opcode);
    }
  }
  EXPECT_THAT(opcodes,
              testing::ElementsAre(Opcode::kWrite, Opcode::kReadRequest, Opcode::kReadResponse,
                                   Opcode::kSend, Opcode::kTerminate));
}

TEST(RecordedSiwTest, SendsTheFramesThatWeWould) {
  Bytes sent;
  for (const ByteView packet : IpPackets("siw_ipv4.pcap"))
    octets::Append(sent, TcpPayloadOf(packet));

  using namespace iwarp;
  const Frame request = MakeRequest({}, {3, 5}, ToBytes("hello"));
  const Frame accept = MakeReply(request, Grant({}, request, {2, 3}), ToBytes("welcome"));
  const Frame reject = MakeReject({}, request, ToBytes("busy"));
  Bytes unread = sent;
  Bytes ours;
  for (const Frame& frame : {request, accept, request, reject}) {
    EXPECT_EQ(Must(TakeFrame(unread)), frame);
    octets::Append(ours, Encode(frame));
  }
  EXPECT_EQ(ours, sent);
}

}  // namespace
}  // namespace portcap::cma
