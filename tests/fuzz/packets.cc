// A connected QP of each transport, whose peer sends any packets or any stream.

#include <algorithm>
#include <list>

#include "portcap/fabric/real/burst_joiner.h"
#include "portcap/fabric/verbs/test_end.h"
#include "portcap/tests/fuzz/target.h"
#include "portcap/wire/icrc.h"
#include "portcap/wire/iwarp/mpa_crc.h"

namespace portcap::fuzz {
namespace {

using namespace fabric;
using namespace fabric::verbs;

enum class Kind : std::uint8_t { kRc, kUc, kUd, kXrc, kIwarp, kIwarpWithCrc, kCount };

enum class Step : std::uint8_t {
  kArrive,   // Then the bytes. Packets that arrive in a row are joined, as from a socket.
  kPost,     // Then an opcode and a length.
  kReceive,  // Then a length.
  kWait,
  kCount,
};

constexpr std::size_t kPage = 4096;
constexpr std::size_t kRegionSize = 3 * kPage;
constexpr std::uint64_t kIova = 1 << 20;
constexpr std::uint32_t kPsn = ib::kPsnMask - 2;
constexpr std::uint8_t kSecret = 0xa5;  // Fills the memory on both sides of the region.
constexpr std::size_t kLongestInput = 8192;

// Sees what is sent.
struct Watcher final : Tap {
  void OnPacket(Duration, const ib::PathRecord&, ByteView packet) override { Check(packet); }
  void OnSegment(Duration, const Segment& segment) override { Check(segment.data); }
  void Check(ByteView bytes) {
    leaked = leaked || !std::ranges::search_n(bytes, 4, std::byte{kSecret}).empty();
  }

  bool leaked = false;
};

// b is the QP under test. The QP at the other end hears nothing, and so says nothing.
class Victim {
 public:
  explicit Victim(Kind kind)
      : stream_(kind >= Kind::kIwarp),
        pair_(stream_ ? kIwarp : kIb, TypeOf(kind), {.tap = &watcher}, kRegionSize + (3 * kPage)) {
    End& b = pair_.b;
    std::ranges::fill(b.memory, kSecret);
    const std::size_t start = kPage + (-reinterpret_cast<std::uintptr_t>(b.memory.data()) % kPage);
    region_ = std::span(b.memory).subspan(start, kRegionSize);
    std::ranges::fill(region_, 0);
    DeregMr(b.mr);
    b.mr =
        Made(RegMrIova(b.pd, region_.data(), kRegionSize, kIova, kAllAccess | IBV_ACCESS_MW_BIND));
    pair_.wire.Deafen(0);
    if (kind == Kind::kXrc) MakeXrcReceiver();
    if (stream_) {
      pair_.wire.ConnectStream(pair_.a.name(), b.name(), {2, 2},
                               {.crc = kind == Kind::kIwarpWithCrc});
    } else {
      Require(b.Start(b.WiringTo(pair_.a)) == 0, "the QP starts");
      path_.remote_lid = b.AddressOf(pair_.a).dlid;
    }
  }

  std::uint32_t rkey() const { return pair_.b.mr->rkey; }
  std::uint32_t srq_number() const { return srq_ != nullptr ? srq_->handle : 0; }

  void Arrive(const Bytes& bytes) {
    if (!stream_) {
      joiner_.Add(path_, arrived_.emplace_back(bytes));
    } else if (pair_.a.state() == IBV_QPS_RTS) {
      pair_.wire.WriteToStream(bytes);
    }
  }

  void Take(Step step, ScriptReader& script) {
    End& b = pair_.b;
    joiner_.Flush();
    if (step == Step::kWait) return pair_.wire.timer_queue.Advance(std::chrono::milliseconds(150));
    const auto opcode =
        static_cast<ibv_wr_opcode>(step == Step::kPost ? script.Take<std::uint8_t>() % 10 : 0);
    const ibv_sge sge{kIova, script.Take<std::uint16_t>(), b.mr->lkey};
    if (step == Step::kReceive) {
      b.Receive({sge}, 0, srq_);
      return;
    }
    End::Request request = b.To(pair_.a, opcode);
    if (opcode == IBV_WR_BIND_MW) {
      request =
          b.Binding(ibv_alloc_mw(b.pd, IBV_MW_TYPE_2), {b.mr, kIova + 1, sge.length, kAllAccess});
    } else if (b.qp->qp_type != IBV_QPT_UD) {
      request.wr.wr.rdma.remote_addr = 0;  // So that no pointer's bytes go on the wire.
    }
    request.sges = {sge};
    b.Post(request);
  }

  bool GuardsAreWhole() {
    joiner_.Flush();
    pair_.wire.Settle();
    std::ranges::fill(region_, kSecret);
    return std::ranges::count(pair_.b.memory, kSecret) == std::ssize(pair_.b.memory);
  }

  Watcher watcher;

 private:
  static ibv_qp_type TypeOf(Kind kind) {
    if (kind == Kind::kUc) return IBV_QPT_UC;
    return kind == Kind::kUd ? IBV_QPT_UD : IBV_QPT_RC;
  }

  void MakeXrcReceiver() {
    End& b = pair_.b;
    ibv_xrcd_init_attr unshared{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    ibv_srq_init_attr_ex options{.attr = {.max_wr = 4, .max_sge = 1},
                                 .comp_mask = IBV_SRQ_INIT_ATTR_TM - 1,
                                 .srq_type = IBV_SRQT_XRC,
                                 .pd = b.pd,
                                 .xrcd = Made(ibv_open_xrcd(b.context, &unshared)),
                                 .cq = b.cq};
    srq_ = Made(verbs_get_ctx(b.context)->create_srq_ex(b.context, &options));
    b.qp = Made(b.TryQp(
        {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = options.xrcd}));
  }

  const bool stream_;
  Pair pair_;
  std::span<std::uint8_t> region_;
  ibv_srq* srq_ = nullptr;
  ib::PathRecord path_;
  std::list<Bytes> arrived_;
  real::BurstJoiner joiner_{[](std::size_t size) { return PacketBuffer(size); },
                            [this](Packet packet) {
                              packet.local = pair_.b.name();
                              packet.port = 1;
                              pair_.wire.Inject(1, packet);
                            }};
};

void CheckCodecs(const Bytes& bytes) {
  if (const std::optional<ib::Burst> packet = ib::Burst::Decode(bytes)) {
    const Bytes written = packet->Encode();
    const std::optional<ib::Burst> again = ib::Burst::Decode(written);
    Require(again && again->headers == packet->headers &&
                std::ranges::equal(again->payload, packet->payload),
            "a packet is written back");
  }
  if (const std::optional<iwarp::Segment> segment = iwarp::Segment::Decode(bytes)) {
    const Bytes written = segment->Encode();
    Require(iwarp::Segment::Decode(written).value().header == segment->header,
            "an FPDU is written back");
  }
  if (const std::optional<iwarp::Terminate> cause = iwarp::Terminate::Decode(bytes)) {
    Require(iwarp::Terminate::Decode(cause->Encode()).value().code == cause->code,
            "a Terminate is written back");
  }

  const std::size_t half = bytes.size() / 2;
  iwarp::CrcChecker checker;
  std::size_t good = checker.Check(ByteView(bytes).first(half));
  if (good == half) good += checker.Check(ByteView(bytes).subspan(half));
  Require(good == iwarp::CrcChecker().Check(bytes),
          "a CRC's verdict does not depend on the cutting");

  if (bytes.size() < 12) return;
  const wire::UdpFlow flow{*Gid::Parse("::ffff:192.0.2.1"), *Gid::Parse("::ffff:192.0.2.2"), 1};
  const std::uint32_t crc = htole32(wire::RoceV2Icrc(flow, Load<std::uint16_t>(bytes), {bytes}));
  Bytes datagram = bytes;
  datagram.insert(datagram.end(), BytesOf(crc).begin(), BytesOf(crc).end());
  Require(wire::HasRightIcrc(flow, datagram), "any IP identification is allowed for");
}

void Run(std::string_view input) {
  ScriptReader script(input.substr(0, kLongestInput));
  Victim victim(script.Choose<Kind>());
  while (!script.done()) {
    const auto step = script.Choose<Step>();
    if (step != Step::kArrive) {
      victim.Take(step, script);
      continue;
    }
    const Bytes bytes = script.TakeBytes();
    CheckCodecs(bytes);
    victim.Arrive(bytes);
  }
  Require(victim.GuardsAreWhole(), "no byte outside the region is written");
  // A script can also put the secret into the region itself.
  const bool knows_secret = input.find(static_cast<char>(kSecret)) != std::string_view::npos;
  Require(!victim.watcher.leaked || knows_secret, "no byte outside the region is read");
}

std::string IbSeed(Kind kind) {
  using enum ib::Operation;
  const Victim victim(kind);
  constexpr std::array kServices{ib::Service::kRc, ib::Service::kUc, ib::Service::kUd,
                                 ib::Service::kXrc};
  std::string seed =
      Script(kind, Step::kReceive, std::uint16_t{3000}, Step::kReceive, std::uint16_t{99});
  std::uint32_t psn = kPsn;
  const auto add = [&](ib::Operation operation, std::uint32_t size, std::uint32_t length) {
    ib::Headers headers{.service = kServices.at(static_cast<std::size_t>(kind)),
                        .operation = operation,
                        .pkey = kDefaultPkey.value,
                        .psn = psn & ib::kPsnMask,
                        .qkey = kQkey,
                        .xrc_srq = victim.srq_number(),
                        .address = kIova + kRegionSize - std::max(length, 8U),
                        .rkey = victim.rkey(),
                        .length = length};
    if (operation == kWrite) headers.immediate = 1;
    const Bytes payload(size, std::byte{1});
    const ib::Burst burst{headers, payload, 1024};
    for (std::uint32_t i = 0; i < burst.count(); ++i)
      seed += Script(Step::kArrive, burst.PacketAt(i).Encode());
    psn += ib::PacketsIn(std::max(size, length), 1024);
  };
  add(kSend, kind == Kind::kUd ? 100 : 1100, 0);
  add(kWrite, 1030, 1030);
  add(kRead, 0, 2500);
  add(kFetchAdd, 0, 0);
  psn -= 4;
  add(kRead, 0, 2500);
  add(kCompareSwap, 0, 0);
  psn = kPsn;
  seed += Script(Step::kPost, std::uint8_t{IBV_WR_RDMA_READ}, std::uint16_t{1100}, Step::kPost,
                 std::uint8_t{IBV_WR_ATOMIC_CMP_AND_SWP}, std::uint16_t{8}, Step::kPost,
                 std::uint8_t{IBV_WR_SEND}, std::uint16_t{2000}, Step::kWait);
  add(kReadResponse, 1100, 0);
  add(kAtomicAcknowledge, 0, 0);
  add(kAcknowledge, 0, 0);
  return seed;
}

std::string IwarpSeed(Kind kind) {
  using iwarp::Opcode;
  const std::uint32_t rkey = Victim(kind).rkey();
  std::string seed = Script(kind, Step::kReceive, std::uint16_t{99}, Step::kPost,
                            std::uint8_t{IBV_WR_RDMA_READ}, std::uint16_t{40});
  const auto add = [&](Opcode opcode, const Bytes& payload, std::uint64_t offset, bool last) {
    iwarp::SegmentHeader header = iwarp::SegmentHeader::For(opcode);
    header.stag = header.tagged ? rkey : 0;
    header.offset = offset;
    header.last = last;
    Bytes fpdu = iwarp::Segment{header, payload}.Encode();
    iwarp::FillCrcs(fpdu);
    seed += Script(Step::kArrive, fpdu);
  };
  const Bytes data(20, std::byte{1});
  for (const auto& [opcode, start] :
       {std::pair(Opcode::kSend, 0UL), std::pair(Opcode::kReadResponse, kIova),
        std::pair(Opcode::kWrite, kIova + kRegionSize - 40)}) {
    add(opcode, data, start, false);
    add(opcode, data, start + data.size(), true);
  }
  add(Opcode::kReadRequest, iwarp::ReadRequest{1, 0, 0, rkey, kIova + kRegionSize}.Encode(), 0,
      true);
  add(Opcode::kTerminate, iwarp::Terminate::About(iwarp::TerminateCode::kInvalidStag, {}).Encode(),
      0, true);
  return seed;
}

std::vector<std::string> Seeds() {
  return {IbSeed(Kind::kRc),  IbSeed(Kind::kUc),       IbSeed(Kind::kUd),
          IbSeed(Kind::kXrc), IwarpSeed(Kind::kIwarp), IwarpSeed(Kind::kIwarpWithCrc)};
}

const bool kRegistered = Register({"packets", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
