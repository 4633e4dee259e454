#include "portcap/fabric/transport/rc_requester.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "portcap/fabric/transport/requests.h"

namespace portcap::fabric::transport {
namespace {

using namespace std::chrono_literals;

constexpr int kEndlessRnrRetries = 7;

// A peer on a real network may not run for a long while, and answers no probe.
constexpr Duration kMinAckTimeout = 100ms;

Duration AckTimeout(std::uint8_t code) {
  return std::max<Duration>(4096ns * (std::int64_t{1} << code), kMinAckTimeout);
}

Duration RnrDelay(std::uint8_t code) {
  constexpr std::array kTensOfMicroseconds{65536, 1,    2,    3,     4,     6,     8,     12,
                                           16,    24,   32,   48,    64,    96,    128,   192,
                                           256,   384,  512,  768,   1024,  1536,  2048,  3072,
                                           4096,  6144, 8192, 12288, 16384, 24576, 32768, 49152};
  return 10us * kTensOfMicroseconds[code % kTensOfMicroseconds.size()];
}

}  // namespace

std::uint32_t RcRequester::PsnOf(std::uint64_t packet) const {
  return static_cast<std::uint32_t>(qp_.attributes().sq_psn + packet) & ib::kPsnMask;
}

std::uint32_t RcRequester::PacketsOf(const SendWqe& work) const {
  return ib::PacketsIn(work.length, qp_.mtu());
}

void RcRequester::StartTimer() {
  const std::uint8_t timeout = qp_.attributes().timeout;  // Zero means never.
  if (qp_.HasStopped() || timer_ || probing_ || acknowledged_ == next_ || timeout == 0) return;
  timer_ = qp_.After(AckTimeout(timeout), [this] {
    timer_.reset();
    if (qp_.LinkIsBackedUp()) return;
    stall_.timed_out = probing_ = true;
    qp_.SendProbe();
  });
}

// All that was in flight has now arrived or been lost, and so have the responses to it.
void RcRequester::OnProbeAnswer() {
  probing_ = false;
  if (stall_.timed_out) Retry();
}

bool RcRequester::SendNext() {
  if (stall_.awaits_receive || index_ == qp_.works().size()) return false;
  if (qp_.attributes().qp_state == IBV_QPS_SQD && start_ >= sent_) return false;
  SendWqe& work = qp_.works()[index_];
  if (work.IsLocal()) {
    if (index_ == 0) FinishLocal(qp_);
    return index_ == 0;
  }
  const std::uint32_t packets = Allowance(work);
  if (packets == 0 || !qp_.LinkHasRoom(nullptr)) return false;
  work.status = Send(work, packets);
  if (work.status != IBV_WC_SUCCESS) return true;

  next_ += packets;
  if (work.Fetches() && next_ > sent_) part_ends_.Push(next_);
  sent_ = std::max(sent_, next_);
  if (work.Fetches()) fetch_ends_.Push(next_);
  if (next_ == start_ + PacketsOf(work)) {
    start_ = next_;
    ++index_;
  }
  return true;
}

// How many packets of the work to send, or to ask for, now.
std::uint32_t RcRequester::Allowance(const SendWqe& work) const {
  if (!fetch_ends_.empty()) {
    if (work.fenced && next_ == start_) return 0;
    if (work.Fetches() && fetch_ends_.size() >= qp_.attributes().max_rd_atomic) return 0;
  }
  const auto done = static_cast<std::uint32_t>(next_ - start_);
  const std::uint32_t window = window_.Packets(qp_.mtu());
  std::uint32_t most = std::min(kMaxBurst / qp_.mtu(), window / 2);
  if (work.Fetches() && next_ < sent_) {
    // A responder repeats only what lies within an earlier request.
    const auto end = std::ranges::find_if(part_ends_, [&](std::uint64_t at) { return at > next_; });
    most = static_cast<std::uint32_t>(*end - next_);
  }
  const std::uint32_t packets = std::min(PacketsOf(work) - done, most);
  const std::uint64_t in_flight = next_ - acknowledged_;
  return in_flight == 0 || in_flight + packets <= window ? packets : 0;
}

ibv_wc_status RcRequester::Send(SendWqe& work, std::uint32_t packets) {
  const std::uint32_t offset = static_cast<std::uint32_t>(next_ - start_) * qp_.mtu();
  const std::uint32_t size = std::min(work.length - offset, packets * qp_.mtu());
  const ib::Headers headers = RequestHeaders(qp_, service_, work, PsnOf(next_), offset, size);
  if (work.Fetches()) {
    if (qp_.attributes().max_rd_atomic == 0) return IBV_WC_LOC_QP_OP_ERR;
    SendBurst(qp_, headers);
    return IBV_WC_SUCCESS;
  }
  const std::optional<MemoryCursor> source = qp_.OpenSource(work, offset, size);
  if (!source) return IBV_WC_LOC_PROT_ERR;
  SendBurst(qp_, headers, *source, size);
  return IBV_WC_SUCCESS;
}

void RcRequester::OnResponse(const ib::Burst& response) {
  const bool awaited =
      response.headers.psn == PsnOf(acknowledged_) && acknowledged_ + response.count() <= sent_;
  if (response.count() > 1 && awaited && TakeData(response) == IBV_WC_SUCCESS) return;
  for (std::uint32_t i = 0; i < response.count() && !qp_.HasStopped(); ++i) {
    OnResponsePacket(response.PacketAt(i));
  }
}

// Each response also says that all requests before its PSN were carried out.
void RcRequester::OnResponsePacket(const ib::Burst& response) {
  const ib::Headers& h = response.headers;
  const std::uint64_t packet = acknowledged_ + ib::PsnDistance(PsnOf(acknowledged_), h.psn);
  if (packet >= sent_) return;  // It is stale, or the two sides disagree on the PSN.
  const bool has_data = h.operation != ib::Operation::kAcknowledge;
  const bool ack = !has_data && (h.syndrome & ib::syndrome::kKindMask) == ib::syndrome::kAck;
  if (!AcknowledgeBefore(ack ? packet + 1 : packet)) return OnGap();
  if (ack) return;
  if (!has_data) return OnNak(h.syndrome);
  const ibv_wc_status status = TakeData(response);
  if (status == IBV_WC_BAD_RESP_ERR) qp_.CountRefusal();
  if (status != IBV_WC_SUCCESS) qp_.CompleteFirst(status);
}

// For the response that is awaited next. Changes nothing if it fails.
ibv_wc_status RcRequester::TakeData(const ib::Burst& response) {
  const SendWqe& work = qp_.works().front();
  if (work.opcode == IBV_WR_ATOMIC_WRITE &&
      response.headers.operation == ib::Operation::kReadResponse && response.payload.empty()) {
    Acknowledge(1);
    return IBV_WC_SUCCESS;
  }
  const bool atomic = response.headers.operation == ib::Operation::kAtomicAcknowledge;
  const ByteView data = atomic ? BytesOf(response.headers.original) : response.payload;
  const std::uint64_t offset = (acknowledged_ - front_start_) * qp_.mtu();
  const std::uint64_t due =
      std::min<std::uint64_t>(work.length - offset, std::uint64_t{response.count()} * qp_.mtu());
  if (!work.Fetches() || work.IsAtomic() != atomic || data.size() != due ||
      !FitsMtu(qp_, response)) {
    return IBV_WC_BAD_RESP_ERR;
  }
  std::optional<MemoryCursor> sink = qp_.OpenSink(work, offset, data.size());
  if (!sink) return IBV_WC_LOC_PROT_ERR;
  sink->Write(data);
  Acknowledge(response.count());
  return IBV_WC_SUCCESS;
}

// False if it stops short, at a request whose data has not come.
bool RcRequester::AcknowledgeBefore(std::uint64_t end) {
  while (acknowledged_ < end) {
    const SendWqe& work = qp_.works().front();
    if (work.Fetches()) return false;
    Acknowledge(std::min(end, front_start_ + PacketsOf(work)) - acknowledged_);
  }
  return true;
}

// They all belong to the first work.
void RcRequester::Acknowledge(std::uint64_t packets) {
  acknowledged_ += packets;
  next_ = std::max(next_, acknowledged_);
  window_.OnAcknowledged(packets, qp_.mtu());
  stall_ = {};
  timer_.reset();
  for (Fifo<std::uint64_t>* ends : {&fetch_ends_, &part_ends_}) {
    while (!ends->empty() && ends->front() <= acknowledged_) ends->Pop();
  }
  if (acknowledged_ < front_start_ + PacketsOf(qp_.works().front())) return;

  front_start_ = acknowledged_;
  start_ = std::max(start_, front_start_);
  if (index_ > 0) --index_;
  qp_.CompleteFirst(IBV_WC_SUCCESS);
}

void RcRequester::OnNak(std::uint8_t syndrome) {
  using namespace ib::syndrome;
  if ((syndrome & kKindMask) == kRnrNak) return OnRnrNak(syndrome);
  if (syndrome == kNakSequence) return OnGap();
  if (syndrome == kNakInvalidRequest) return qp_.CompleteFirst(IBV_WC_REM_INV_REQ_ERR);
  if (syndrome == kNakRemoteAccess) return qp_.CompleteFirst(IBV_WC_REM_ACCESS_ERR);
  if (syndrome == kNakRemoteOperation) return qp_.CompleteFirst(IBV_WC_REM_OP_ERR);
  qp_.CountRefusal();
}

void RcRequester::OnRnrNak(std::uint8_t timer_code) {
  if (stall_.awaits_receive) return;
  const int allowed = qp_.attributes().rnr_retry;
  if (allowed != kEndlessRnrRetries && stall_.rnr_retries++ >= allowed) {
    return qp_.CompleteFirst(IBV_WC_RNR_RETRY_EXC_ERR);
  }
  stall_ = {.rnr_retries = stall_.rnr_retries, .awaits_receive = true};
  Rewind();
  timer_ = qp_.After(RnrDelay(timer_code), [this] {
    stall_.awaits_receive = false;
    timer_.reset();
  });
}

// Every response that follows a lost one shows the same gap, and one retry serves for all.
void RcRequester::OnGap() {
  if (stall_.saw_gap || stall_.awaits_receive) return;
  stall_.saw_gap = true;
  Retry();
}

void RcRequester::Retry() {
  if (!std::exchange(excused_, false) && stall_.retries++ >= qp_.attributes().retry_cnt) {
    return qp_.CompleteFirst(IBV_WC_RETRY_EXC_ERR);
  }
  if (acknowledged_ >= sent_at_loss_ || stall_.retries > 1) {
    window_.OnLoss(qp_.mtu());
    sent_at_loss_ = sent_;
  }
  Rewind();
}

void RcRequester::Rewind() {
  next_ = acknowledged_;
  index_ = 0;
  start_ = front_start_;
  fetch_ends_.Clear();
  stall_.timed_out = false;
  timer_.reset();
}

}  // namespace portcap::fabric::transport
