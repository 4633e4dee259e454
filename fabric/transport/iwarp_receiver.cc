#include "portcap/fabric/transport/iwarp_receiver.h"

#include <algorithm>
#include <utility>

namespace portcap::fabric::transport {
namespace {

using iwarp::Opcode;
using iwarp::Segment;
using iwarp::SegmentHeader;
using iwarp::TerminateCode;

bool Continues(const Segment& before, const Segment& segment) {
  SegmentHeader due = before.header;
  due.offset += before.payload.size();
  due.last = segment.header.last;
  return !before.header.last && segment.header == due;
}

std::optional<TerminateCode> CheckHeader(const SegmentHeader& header) {
  using enum TerminateCode;
  const SegmentHeader usual = SegmentHeader::For(header.opcode);
  if (header.ddp_version != usual.ddp_version) {
    return header.tagged ? kTaggedBadVersion : kUntaggedBadVersion;
  }
  if (header.rdmap_version != usual.rdmap_version) return kBadRdmapVersion;
  if (header.opcode > Opcode::kTerminate || header.tagged != usual.tagged) return kUnexpectedOpcode;
  return header.queue == usual.queue ? std::nullopt : std::optional(kInvalidQueue);
}

// DDP checks a tagged buffer's key and bounds, and RDMAP its access rights.
TerminateCode TaggedCodeOf(Denial denial) {
  if (denial == Denial::kKey) return TerminateCode::kTaggedInvalidStag;
  return denial == Denial::kBounds ? TerminateCode::kTaggedOutOfBounds : RdmapCodeOf(denial);
}

}  // namespace

void IwarpReceiver::Run::PlaceIn(MemoryCursor memory) const {
  for (const Segment& segment : segments) memory.Write(segment.payload);
}

void IwarpReceiver::Open(const iwarp::Handover& handover) {
  awaits_empty_response_ = handover.connector && handover.rtr.read;
  if (handover.connector) return;
  if (handover.rtr.send) ++send_msn_;
  if (handover.rtr.read) ++read_msn_;
}

void IwarpReceiver::OnBytes(ByteView bytes) {
  while (!partial_.empty() && !bytes.empty()) {
    const bool sized = partial_.size() >= iwarp::kLengthSize;
    const std::size_t wanted = sized ? iwarp::FpduSizeAt(partial_) : iwarp::kLengthSize;
    const ByteView more = bytes.first(std::min(wanted - partial_.size(), bytes.size()));
    partial_.insert(partial_.end(), more.begin(), more.end());
    bytes = bytes.subspan(more.size());
    if (TakeFpdus(partial_) > 0) partial_.clear();
  }
  bytes = bytes.subspan(TakeFpdus(bytes));
  partial_.insert(partial_.end(), bytes.begin(), bytes.end());
}

// Returns how many bytes it has used.
std::size_t IwarpReceiver::TakeFpdus(ByteView bytes) {
  segments_.clear();
  ByteView rest = bytes;
  bool malformed = false;
  while (rest.size() >= iwarp::kLengthSize && !malformed) {
    const std::size_t size = iwarp::FpduSizeAt(rest);
    if (size > rest.size()) break;
    const std::optional<Segment> segment = Segment::Decode(rest.first(size));
    if (segment) segments_.push_back(*segment);
    malformed = !segment;
    rest = rest.subspan(size);
  }

  for (std::span<const Segment> left = segments_; !left.empty() && !qp_.HasStopped();) {
    std::size_t count = 1;
    std::size_t size = left[0].payload.size();
    for (; count < left.size() && Continues(left[count - 1], left[count]); ++count) {
      size += left[count].payload.size();
    }
    TakeRun({left.first(count), static_cast<std::uint32_t>(size)});
    left = left.subspan(count);
  }
  if (malformed && !qp_.HasStopped()) {
    sender_.SendTerminate({TerminateCode::kStreamFailure});
    qp_.Fail(IBV_EVENT_QP_REQ_ERR);
  }
  return qp_.HasStopped() ? bytes.size() : bytes.size() - rest.size();
}

void IwarpReceiver::TakeRun(const Run& run) {
  if (run.segments.size() > 1 && !Execute(run)) return;
  for (const Segment& segment : run.segments) {
    const Outcome fault =
        Execute({{&segment, 1}, static_cast<std::uint32_t>(segment.payload.size())});
    if (fault) {
      if (fault->receive_status) qp_.CompleteReceive(*fault->receive_status, {});
      sender_.SendTerminate(iwarp::Terminate::About(fault->code, segment));
      fault->read_status ? qp_.CompleteFirst(*fault->read_status) : qp_.Fail(fault->event);
    }
    if (qp_.HasStopped()) return;
  }
}

IwarpReceiver::Outcome IwarpReceiver::Execute(const Run& run) {
  if (const std::optional<TerminateCode> code = CheckHeader(run.first())) return Fault{*code};
  switch (run.first().opcode) {
    case Opcode::kWrite:
      return PlaceWrite(run);
    case Opcode::kReadResponse:
      return PlaceReadResponse(run);
    case Opcode::kReadRequest:
      return TakeReadRequest(run.segments.front());
    case Opcode::kTerminate:
      OnTerminate(run.segments.front());
      return std::nullopt;
    default:
      return PlaceSend(run);
  }
}

// librdmacm never gives an iWARP connector's QP any access flags, so only its regions' count.
IwarpReceiver::Outcome IwarpReceiver::PlaceWrite(const Run& run) {
  const auto target = qp_.OpenRemote(0, {run.first().offset, run.size, run.first().stag},
                                     IBV_ACCESS_REMOTE_WRITE, 0, run.size);
  if (const auto* denial = std::get_if<Denial>(&target)) {
    return Fault{TaggedCodeOf(*denial), IBV_EVENT_QP_ACCESS_ERR};
  }
  run.PlaceIn(MemoryCursor(std::get<Memory>(target)));
  return std::nullopt;
}

IwarpReceiver::Outcome IwarpReceiver::PlaceReadResponse(const Run& run) {
  if (awaits_empty_response_ && run.size == 0 && run.first().last) {
    awaits_empty_response_ = false;
    return std::nullopt;
  }
  const SendWqe* read = sender_.AwaitedRead();
  if (read == nullptr) return Fault{TerminateCode::kUnexpectedOpcode};
  const auto failure = [](TerminateCode code, ibv_wc_status status) {
    return Fault{.code = code, .event = std::nullopt, .read_status = status};
  };
  const ibv_sge sink = SinkOf(*read);
  const std::uint64_t end = std::uint64_t{response_placed_} + run.size;
  if (run.size > 0 && run.first().stag != sink.lkey) {
    return failure(TerminateCode::kTaggedInvalidStag, IBV_WC_BAD_RESP_ERR);
  }
  if ((run.size > 0 && run.first().offset != sink.addr + response_placed_) ||
      (run.last().last ? end != read->length : end > read->length)) {
    return failure(TerminateCode::kTaggedOutOfBounds, IBV_WC_BAD_RESP_ERR);
  }
  const std::optional<MemoryCursor> memory = qp_.OpenSink(*read, response_placed_, run.size);
  if (!memory) return failure(TerminateCode::kTaggedInvalidStag, IBV_WC_LOC_PROT_ERR);
  run.PlaceIn(*memory);
  response_placed_ = run.last().last ? 0 : response_placed_ + run.size;
  if (run.last().last) sender_.FinishRead();
  return std::nullopt;
}

IwarpReceiver::Outcome IwarpReceiver::PlaceSend(const Run& run) {
  using enum Opcode;
  const SegmentHeader& header = run.last();
  if (header.msn != send_msn_) return Fault{TerminateCode::kInvalidMsn};
  if (run.first().offset != send_placed_) return Fault{TerminateCode::kInvalidOffset};
  // iWARP cannot ask a sender to wait.
  const std::optional<std::uint64_t> room = qp_.ClaimReceive(0);
  if (!room) return Fault{TerminateCode::kNoBuffer, IBV_EVENT_QP_FATAL};
  const std::uint64_t end = send_placed_ + run.size;
  if (end > *room) return Fault{TerminateCode::kTooLong, std::nullopt, IBV_WC_LOC_LEN_ERR};
  const std::optional<MemoryCursor> memory = qp_.OpenReceive(send_placed_, run.size);
  if (!memory) return Fault{TerminateCode::kLocalCatastrophe, std::nullopt, IBV_WC_LOC_PROT_ERR};

  Received message{
      .length = static_cast<std::uint32_t>(end),
      .solicited = header.opcode == kSendSolicited || header.opcode == kSendSolicitedInvalidate};
  if (header.last &&
      (header.opcode == kSendInvalidate || header.opcode == kSendSolicitedInvalidate)) {
    if (!qp_.InvalidateForPeer(0, header.stag)) {
      return Fault{TerminateCode::kCannotInvalidate, std::nullopt, IBV_WC_REM_INV_REQ_ERR};
    }
    message.invalidated = header.stag;
  }
  run.PlaceIn(*memory);
  send_placed_ = header.last ? 0 : end;
  if (!header.last) return std::nullopt;
  ++send_msn_;
  qp_.CompleteReceive(IBV_WC_SUCCESS, message);
  return std::nullopt;
}

IwarpReceiver::Outcome IwarpReceiver::TakeReadRequest(const Segment& segment) {
  const SegmentHeader& header = segment.header;
  const std::optional<iwarp::ReadRequest> request = iwarp::ReadRequest::Decode(segment.payload);
  if (header.msn != read_msn_) return Fault{TerminateCode::kInvalidMsn};
  if (header.offset != 0) return Fault{TerminateCode::kInvalidOffset};
  if (!request || !header.last) return Fault{TerminateCode::kStreamFailure};
  ++read_msn_;
  if (!sender_.QueueResponse(header, *request)) return Fault{TerminateCode::kNoBuffer};
  return std::nullopt;
}

// Only a READ is still there to be failed when its fault is reported.
void IwarpReceiver::OnTerminate(const Segment& segment) {
  const std::optional<iwarp::Terminate> cause = iwarp::Terminate::Decode(segment.payload);
  const bool about_read = cause && cause->header && sender_.AwaitedRead() != nullptr &&
                          cause->header->opcode == Opcode::kReadRequest &&
                          cause->header->msn == sender_.awaited_msn();
  if (!about_read) return qp_.Fail(IBV_EVENT_QP_FATAL);
  qp_.CompleteFirst(iwarp::IsRemoteProtectionError(cause->code) ? IBV_WC_REM_ACCESS_ERR
                                                                : IBV_WC_REM_INV_REQ_ERR);
}

}  // namespace portcap::fabric::transport
