#include <fmt/format.h>

#include <string>
#include <vector>

#include "portcap/base/testing.h"
#include "portcap/cma/iwarp/connection.h"
#include "portcap/cma/iwarp/test_link.h"
#include "portcap/fabric/qp_table.h"
#include "portcap/tests/wire/tshark.h"

namespace portcap::iwarp {
namespace {

using Kind = fabric::Segment::Kind;

Endpoint At(std::string_view address, std::uint16_t port) {
  return {IpAddress::Parse(address).value(), port};
}

class MpaCaptureTest : public TsharkTest {
 protected:
  // One connection from start to end. It sends "hi", and is accepted with "yes" or refused with
  // "no".
  void Play(const Settings& connector, const Settings& acceptor = {}, bool accept = true) {
    const std::array ends{At("192.0.2.1", ++last_port_), At("192.0.2.2", 7471)};
    const auto show = [&](int side, Kind kind, ByteView data = {}) {
      capture.OnSegment({},
                        {kind, side == 0 ? ends[0] : ends[1], side == 0 ? ends[1] : ends[0], data});
    };
    show(0, Kind::kOpen);
    show(1, Kind::kOpened);

    TimerQueue timer_queue;
    TestLink link(timer_queue, TestLink::kUncut, [&](int side, ByteView bytes) {
      show(side, bytes.empty() ? Kind::kClose : Kind::kData, bytes);
    });
    fabric::QpTable qps;
    const QpHook hold = [&](std::uint32_t number) { return qps.Hold(number); };
    Connection a(timer_queue, hold, connector, {});
    Connection b(timer_queue, hold, acceptor, {});

    Must(a.Connect({Must(qps.Create(true)), {3, 5}, ToBytes("hi")}, [&] { return link.Open(0); }));
    b.AwaitRequest(link.Open(1));
    timer_queue.Advance({});
    Must(accept ? b.Accept({Must(qps.Create(true)), {2, 4}, ToBytes("yes")})
                : b.Reject(ToBytes("no")));
    timer_queue.Advance({});
  }

 private:
  std::uint16_t last_port_ = 40000;
};

// tshark 4.0 predates revision 2: to it the flag is reserved, and the depths are private data.
std::string Opening(std::string_view key, int revision, bool crc, std::string_view payload,
                    bool reject = false) {
  return fmt::format(
      "iwarp_mpa: .key.{} .rev={} .res={} .marker_flag=0 .crc_flag={:d} .rej_flag={:d} "
      ".pdlength={} .privatedata={}",
      key, revision, revision == 2 ? 0x10 : 0, crc, reject, payload.size() / 2, payload);
}
constexpr std::string_view kRequest = "req=4d504120494420526571204672616d65";
constexpr std::string_view kReply = "rep=4d504120494420526570204672616d65";

std::string Fpdu(int opcode, int size, std::string_view more) {
  return fmt::format(
      "iwarp_mpa.ulpdulength={} iwarp_rdma: .version=1 .opcode={} iwarp_ddp: .dv=1 .last_flag=1 {}",
      size, opcode, more);
}

TEST_F(MpaCaptureTest, ShowsEachKindOfHandshake) {
  const auto ready_by = [](RtrKinds kinds) {
    return Settings{.peer_to_peer = true, .crc = true, .rtr_kinds = kinds};
  };
  Play({.revision = 1});
  Play({.revision = 1}, {}, /*accept=*/false);
  Play({});
  Play({}, {}, /*accept=*/false);
  Play(ready_by({.write = true, .read = true}));
  Play(ready_by({.read = true}));
  Play(ready_by({.send = true}), ready_by({.send = true}));
  Play(ready_by({.send = true}));

  ExpectPackets(
      {
          Opening(kRequest, 1, false, "6869"),
          Opening(kReply, 1, false, "796573"),

          Opening(kRequest, 1, false, "6869"),
          Opening(kReply, 1, false, "6e6f", /*reject=*/true),

          Opening(kRequest, 2, false, "000500036869"),
          Opening(kReply, 2, false, "00040002796573"),

          Opening(kRequest, 2, false, "000500036869"),
          Opening(kReply, 2, false, "000300056e6f", /*reject=*/true),

          Opening(kRequest, 2, true, "8005c0036869"),
          Opening(kReply, 2, true, "80048002796573"),
          Fpdu(0, 14, ".tagged_flag=1 .stag=1 .tagged_offset=0"),

          Opening(kRequest, 2, true, "800540036869"),
          Opening(kReply, 2, true, "80044002796573"),
          Fpdu(1, 46, ".qn=1 .msn=1 .mo=0 iwarp_rdma: .sinkstag=1 .rdmardsz=0 .srcstag=1"),
          Fpdu(2, 14, ".tagged_flag=1 .stag=1 tcp.srcport=7471"),

          Opening(kRequest, 2, true, "c00500036869"),
          Opening(kReply, 2, true, "c0040002796573"),
          Fpdu(3, 18, ".tagged_flag=0 .qn=0 .msn=1 .mo=0"),

          Opening(kRequest, 2, true, "c00500036869"),
          Opening(kReply, 2, true, "80048002796573"),
          Fpdu(7, 22,
               ".qn=2 .msn=1 iwarp_rdma: .term_layer=2 .term_etype_llp=0 .term_errcode_llp=7"),
      },
      "tcp.len > 0");
  EXPECT_THAT(Details("iwarp_mpa"), testing::ContainsRegex("(Good CRC32.*){5}"));
}

TEST_F(MpaCaptureTest, NumbersTcpSegmentsEvenWhenPortsAreUsedAgain) {
  const Endpoint a = At("2001:db8::1", 40000);
  const Endpoint b = At("2001:db8::2", 7471);
  const Bytes odd = ToBytes("odd");
  for (const fabric::Segment& segment : std::vector<fabric::Segment>{{Kind::kOpen, a, b},
                                                                     {Kind::kReset, b, a},
                                                                     {Kind::kOpen, a, b},
                                                                     {Kind::kOpened, b, a},
                                                                     {Kind::kData, a, b, odd},
                                                                     {Kind::kClose, b, a},
                                                                     {Kind::kClose, a, b}}) {
    capture.OnSegment({}, segment);
  }
  ExpectPackets({
      "tcp: .stream=0 .flags=0x02 .srcport=40000 .dstport=7471 ipv6.src=2001:db8::1",
      "tcp: .stream=0 .flags=0x14 .ack=1",
      "tcp: .stream=1 .flags=0x02 .seq=0",
      "tcp: .stream=1 .flags=0x12 .seq=0 .ack=1",
      "tcp: .stream=1 .flags=0x10 .seq=1 .ack=1",
      "tcp: .stream=1 .flags=0x18 .seq=1 .ack=1 .payload=6f6464",
      "tcp: .stream=1 .flags=0x11 .seq=1 .ack=4",
      "tcp: .stream=1 .flags=0x11 .seq=4 .ack=2",
  });
}

}  // namespace
}  // namespace portcap::iwarp
