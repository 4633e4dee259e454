#include "portcap/fabric/verbs/requester.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kWindowChunks = 256;
constexpr std::uint64_t kWindowBytes = std::uint64_t{8} * kChunkSize;
constexpr int kEndlessRnrRetries = 7;

// A device answers in microseconds, but a process on a busy machine may not run for a long while.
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

ibv_wc_status StatusOf(Op refusal) {
  if (refusal == Op::kInvalid) return IBV_WC_REM_INV_REQ_ERR;
  return refusal == Op::kDenied ? IBV_WC_REM_ACCESS_ERR : IBV_WC_REM_OP_ERR;
}

}  // namespace

Requester::Requester(Qp& qp, SendQueue& queue)
    : qp_(qp), queue_(queue), timer_(qp.adapter.engine, [this] {
        OnTimer();
        qp_.Advance();
      }) {}

std::uint32_t Requester::PsnOf(std::uint64_t chunk) const {
  return static_cast<std::uint32_t>(qp_.attributes().sq_psn + chunk) & kPsnMask;
}

std::uint64_t Requester::ByteOf(std::uint64_t chunk) const {
  const SendWqe& work = queue_.WorkOf(chunk);
  return work.first_byte + work.OffsetOf(chunk);
}

int Requester::FetchesBefore(const SendWqe& work) const {
  int count = 0;
  for (const SendWqe& earlier : queue_.works()) {
    if (&earlier == &work) break;
    if (Fetches(earlier.header.op)) ++count;
  }
  return count;
}

bool Requester::IsDrained() const {
  return queue_.works().empty() || queue_.works().front().first_chunk >= sent_;
}

void Requester::Advance() {
  if (stall_.awaits_receive) return;
  while (next_ < queue_.end_chunk()) {
    SendWqe& work = queue_.WorkOf(next_);
    if (!MaySend(work)) break;
    work.status = Send(work);
    if (work.status != IBV_WC_SUCCESS) break;
    sent_ = std::max(sent_, ++next_);
  }
  if (queue_.works().empty() || (qp_.state() == IBV_QPS_SQD && IsDrained())) return;
  if (const ibv_wc_status status = queue_.works().front().status) return Fail(status);

  const std::uint8_t timeout = qp_.attributes().timeout;  // Zero means never.
  if (!qp_.adapter.iwarp && timeout != 0 && !timer_.running()) timer_.Start(AckTimeout(timeout));
}

bool Requester::MaySend(const SendWqe& work) const {
  if (work.status != IBV_WC_SUCCESS) return false;
  if (qp_.state() == IBV_QPS_SQD && work.first_chunk >= sent_) return false;
  if (next_ - answered_ >= kWindowChunks) return false;
  if (ByteOf(next_) - ByteOf(answered_) >= kWindowBytes) return false;
  if (!work.fenced && !Fetches(work.header.op)) return true;
  const int fetches = FetchesBefore(work);
  return fetches == 0 || (!work.fenced && fetches < qp_.attributes().max_rd_atomic);
}

ibv_wc_status Requester::Send(const SendWqe& work) {
  Header header = work.header;
  header.psn = PsnOf(next_);
  header.offset = work.OffsetOf(next_);
  if (Fetches(header.op)) {
    if (qp_.attributes().max_rd_atomic == 0) return IBV_WC_LOC_QP_OP_ERR;
    // iWARP's wire names the sink, so it is checked first. Otherwise that waits for the data.
    if (qp_.adapter.iwarp && !qp_.pd->Allows(work.sges, qp_.sink_access)) {
      return IBV_WC_LOC_PROT_ERR;
    }
    header.fetches = static_cast<std::uint16_t>(FetchesBefore(work) + 1);
  }
  PacketBuilder builder = qp_.Compose(header);
  if (!work.Fill(*qp_.pd, builder)) return IBV_WC_LOC_PROT_ERR;
  qp_.Transmit(std::move(builder));
  return IBV_WC_SUCCESS;
}

void Requester::OnReply(const Frame& reply) {
  const Op op = reply.header.op;
  const std::uint64_t chunk = answered_ + PsnDistance(PsnOf(answered_), reply.header.psn);
  if (chunk >= sent_) return;  // It is stale, or the two sides disagree on the PSN.
  if (op == Op::kAck) {
    AcknowledgeBefore(chunk + 1);
  } else if (!AcknowledgeBefore(chunk) || op == Op::kOutOfOrder) {
    OnGap();
  } else if (op == Op::kData) {
    OnData(reply);
  } else if (op == Op::kNotReady) {
    OnNotReady(reply.header.rnr_timer);
  } else {
    OnRefusal(op);
  }
}

// False if it stops short, at a request whose data has not come.
bool Requester::AcknowledgeBefore(std::uint64_t end) {
  while (answered_ < end) {
    if (Fetches(queue_.works().front().header.op)) return false;
    AcknowledgeOne();
  }
  return true;
}

void Requester::AcknowledgeOne() {
  next_ = std::max(next_, ++answered_);
  stall_ = {};
  timer_.Stop();
  if (answered_ == queue_.works().front().end_chunk()) queue_.CompleteFirst(IBV_WC_SUCCESS);
}

void Requester::OnData(const Frame& reply) {
  const SendWqe& work = queue_.works().front();
  const Header& header = reply.header;
  if (!Fetches(work.header.op) || header.length != work.header.length ||
      header.offset != work.OffsetOf(answered_) || !qp_.FitsMtu(header)) {
    return Fail(IBV_WC_BAD_RESP_ERR);
  }
  if (!qp_.pd->Scatter(work.sges, header.offset, reply.payload)) return Fail(IBV_WC_LOC_PROT_ERR);
  AcknowledgeOne();
}

void Requester::OnNotReady(std::uint8_t timer_code) {
  if (stall_.awaits_receive) return;
  const int allowed = qp_.attributes().rnr_retry;
  if (allowed != kEndlessRnrRetries && stall_.rnr_retries++ >= allowed) {
    return Fail(IBV_WC_RNR_RETRY_EXC_ERR);
  }
  stall_ = {.rnr_retries = stall_.rnr_retries, .awaits_receive = true};
  next_ = answered_;
  timer_.Start(RnrDelay(timer_code));
}

void Requester::OnRefusal(Op op) {
  if (qp_.adapter.iwarp && !Fetches(queue_.works().front().header.op)) {
    CompleteStreamed();
    return qp_.Fail(IBV_EVENT_QP_FATAL);
  }
  Fail(StatusOf(op));
}

// Every reply that follows a lost one shows the same gap, and one retry serves for all.
void Requester::OnGap() {
  if (stall_.saw_gap || stall_.awaits_receive) return;
  stall_.saw_gap = true;
  Retry();
}

void Requester::OnTimer() {
  if (!std::exchange(stall_.awaits_receive, false)) Retry();
}

void Requester::Retry() {
  if (stall_.retries++ >= qp_.attributes().retry_cnt) return Fail(IBV_WC_RETRY_EXC_ERR);
  next_ = answered_;
  timer_.Stop();
}

void Requester::CompleteStreamed() {
  while (!queue_.works().empty()) {
    const SendWqe& work = queue_.works().front();
    if (Fetches(work.header.op) || work.end_chunk() > sent_) return;
    AcknowledgeOne();
  }
}

void Requester::Fail(ibv_wc_status status) {
  queue_.CompleteFirst(status);
  qp_.Fail();
}

}  // namespace portcap::fabric::verbs
