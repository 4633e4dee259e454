#include "portcap/fabric/transport/iwarp_sender.h"

#include <algorithm>
#include <utility>

#include "portcap/fabric/transport/requests.h"

namespace portcap::fabric::transport {
namespace {

using iwarp::Opcode;
using iwarp::SegmentHeader;

constexpr std::uint32_t kMinFpduSize = 128;
constexpr std::uint32_t kMaxFpduSize = Packet::kUsualMaxSize / 4;

Opcode SendOpcodeOf(const SendWqe& work) {
  if (work.opcode != IBV_WR_SEND_WITH_INV) {
    return work.solicited ? Opcode::kSendSolicited : Opcode::kSend;
  }
  return work.solicited ? Opcode::kSendSolicitedInvalidate : Opcode::kSendInvalidate;
}

}  // namespace

iwarp::TerminateCode RdmapCodeOf(Denial denial) {
  using enum iwarp::TerminateCode;
  if (denial == Denial::kKey) return kInvalidStag;
  return denial == Denial::kBounds ? kOutOfBounds : kAccessDenied;
}

// Some cards take no FPDU that is longer than a TCP segment.
void IwarpSender::Open(const StreamOpened& opened) {
  fpdu_size_ = std::clamp(opened.segment_size, kMinFpduSize, kMaxFpduSize) / 4 * 4;
  if (!opened.handover.connector) return;
  if (opened.handover.rtr.send) ++send_msn_;
  if (opened.handover.rtr.read) ++read_msn_;
}

void IwarpSender::Advance() {
  int idle_turns = 0;
  while (fpdu_size_ != 0 && !qp_.HasStopped() && idle_turns < 2) {
    idle_turns = TakeTurn() ? 0 : idle_turns + 1;
    if (offset_ == 0) responding_ = !responding_;
  }
}

bool IwarpSender::SendRequest() {
  if (index_ == qp_.works().size()) return false;
  SendWqe& work = qp_.works()[index_];
  if (work.IsLocal()) {
    // Half a message has gone, so nothing else can follow it.
    if (offset_ > 0 && index_ > 0) qp_.Fail(IBV_EVENT_QP_FATAL);
    if (index_ == 0) FinishLocal(qp_);
    return index_ == 0;
  }
  if (reads_in_flight_ > 0 && offset_ == 0) {
    if (work.fenced) return false;
    if (work.Fetches() && reads_in_flight_ >= qp_.attributes().max_rd_atomic) return false;
  }
  if (!qp_.LinkHasRoom(nullptr)) return false;
  work.status = work.Fetches() ? SendRead(work) : SendData(work);
  if (work.status == IBV_WC_SUCCESS && offset_ == 0) {
    ++index_;
    CompleteSent();
  }
  return true;
}

// The wire names the sink, so it is checked first.
ibv_wc_status IwarpSender::SendRead(const SendWqe& work) {
  if (qp_.attributes().max_rd_atomic == 0) return IBV_WC_LOC_QP_OP_ERR;
  if (!qp_.MayBeSink(work)) return IBV_WC_LOC_PROT_ERR;
  SegmentHeader header = SegmentHeader::For(Opcode::kReadRequest);
  header.msn = read_msn_++;
  ++reads_in_flight_;
  const ibv_sge sink = SinkOf(work);
  Bytes request =
      iwarp::ReadRequest{sink.lkey, sink.addr, work.length, work.rkey, work.remote_address}
          .Encode();
  SendPart(header, iwarp::ReadRequest::kSize, MemoryCursor(request));
  return IBV_WC_SUCCESS;
}

ibv_wc_status IwarpSender::SendData(SendWqe& work) {
  SegmentHeader header = SegmentHeader::For(work.Writes() ? Opcode::kWrite : SendOpcodeOf(work));
  header.stag = work.rkey;
  if (header.tagged) header.offset = work.remote_address;
  header.msn = send_msn_;
  const std::optional<MemoryCursor> source =
      qp_.OpenSource(work, offset_, NextPart(header, work.length));
  if (!source) return IBV_WC_LOC_PROT_ERR;
  SendPart(header, work.length, *source);
  if (!header.tagged && offset_ == 0) ++send_msn_;
  return IBV_WC_SUCCESS;
}

// Work completes in order, so what follows a READ waits for it.
void IwarpSender::CompleteSent() {
  for (; index_ > 0 && !qp_.works().front().Fetches(); --index_) qp_.CompleteFirst(IBV_WC_SUCCESS);
}

const SendWqe* IwarpSender::AwaitedRead() { return index_ > 0 ? &qp_.works().front() : nullptr; }

void IwarpSender::FinishRead() {
  --reads_in_flight_;
  --index_;
  qp_.CompleteFirst(IBV_WC_SUCCESS);
  CompleteSent();
}

bool IwarpSender::QueueResponse(const SegmentHeader& header, const iwarp::ReadRequest& request) {
  if (responses_.size() >= qp_.attributes().max_dest_rd_atomic) return false;
  responses_.Push({header, request});
  Advance();
  return true;
}

bool IwarpSender::SendResponse() {
  if (responses_.empty() || !qp_.LinkHasRoom(nullptr)) return false;
  const auto [asked, request] = responses_.front();
  SegmentHeader header = SegmentHeader::For(Opcode::kReadResponse);
  header.stag = request.sink_stag;
  header.offset = request.sink_offset;
  const auto source =
      qp_.OpenRemote(0, {request.source_offset, request.length, request.source_stag},
                     IBV_ACCESS_REMOTE_READ, offset_, NextPart(header, request.length));
  if (const auto* denial = std::get_if<Denial>(&source)) {
    SendTerminate(iwarp::Terminate::About(RdmapCodeOf(*denial), {asked, request.Encode()}));
    qp_.Fail(IBV_EVENT_QP_ACCESS_ERR);
    return false;
  }
  SendPart(header, request.length, MemoryCursor(std::get<Memory>(source)));
  if (offset_ == 0) responses_.Pop();
  return true;
}

std::uint32_t IwarpSender::MaxPayload(const SegmentHeader& header) const {
  return fpdu_size_ - static_cast<std::uint32_t>(iwarp::FpduSize(header, 0));
}

// How many bytes of a message go to the link together.
std::uint32_t IwarpSender::NextPart(const SegmentHeader& header, std::uint32_t length) const {
  return std::min(length - offset_, Packet::kUsualMaxSize / fpdu_size_ * MaxPayload(header));
}

// `header` is that of the message's first segment.
void IwarpSender::SendPart(SegmentHeader header, std::uint32_t length, MemoryCursor source) {
  const std::uint32_t most = MaxPayload(header);
  const std::uint32_t size = NextPart(header, length);
  const std::uint32_t full = ib::PacketsIn(size, most) - 1;
  const std::uint32_t rest = size - (full * most);
  PacketBuffer content =
      qp_.Allocate((std::size_t{full} * fpdu_size_) + iwarp::FpduSize(header, rest), nullptr);
  header.offset += offset_;
  header.last = false;
  Memory out = content;
  for (std::uint32_t i = 0; i < full; ++i) {
    source.Read(iwarp::Encode(header, most, out.first(fpdu_size_)));
    out = out.subspan(fpdu_size_);
    header.offset += most;
  }
  header.last = offset_ + size == length;
  source.Read(iwarp::Encode(header, rest, out));
  offset_ = header.last ? 0 : offset_ + size;
  const bool one_sided = header.opcode == Opcode::kWrite || header.opcode == Opcode::kReadRequest;
  qp_.Transmit(std::move(content), {fpdu_size_, full + 1, one_sided});
}

void IwarpSender::SendTerminate(const iwarp::Terminate& cause) {
  qp_.CountRefusal();
  const Bytes fpdu = cause.EncodeFpdu();
  PacketBuffer content = qp_.Allocate(fpdu.size(), nullptr);
  std::ranges::copy(fpdu, content.begin());
  qp_.Transmit(std::move(content), {fpdu_size_});
}

}  // namespace portcap::fabric::transport
