#include "portcap/fabric/verbs/responder.h"

#include <algorithm>
#include <atomic>

#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {
namespace {

// Half of all PSNs count as still to come, and half as past.
constexpr std::uint32_t kFuturePsns = (kPsnMask + 1) / 2;

unsigned AccessFor(Op op) {
  if (IsAtomic(op)) return IBV_ACCESS_REMOTE_ATOMIC;
  if (op == Op::kRead) return IBV_ACCESS_REMOTE_READ;
  return op == Op::kWrite ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0;
}

std::optional<Memory> TargetOf(const Header& request, const ReceiveTarget& inbox) {
  return inbox.pd.Reach({request.address, request.length, request.key}, AccessFor(request.op),
                        request.offset, request.chunk_size());
}

bool Continues(const std::optional<Header>& before, const Header& request) {
  if (!before) return request.offset == 0;
  return request.op == before->op && request.length == before->length &&
         request.srq == before->srq && request.offset == before->offset + kChunkSize;
}

}  // namespace

std::uint32_t Responder::expected_psn() const {
  return (qp_.attributes().rq_psn + executed_) & kPsnMask;
}

void Responder::OnRequest(const Frame& request) {
  const Header& header = request.header;
  const std::uint32_t ahead = PsnDistance(expected_psn(), header.psn);
  if (ahead >= kFuturePsns) return OnDuplicate(header);
  if (ahead > 0) {
    if (!std::exchange(complained_, true)) Reply(Op::kOutOfOrder, expected_psn());
    return;
  }

  const Op outcome = Execute(request);
  if (outcome != Op::kAck && outcome != Op::kData) return Refuse(header, outcome);
  ++executed_;
  complained_ = false;
  unfinished_ = header.is_last() ? std::nullopt : std::optional(header);
  if (outcome == Op::kAck) Reply(outcome, header.psn);
}

void Responder::OnDuplicate(const Header& request) {
  if (IsAtomic(request.op)) {
    const auto result = std::ranges::find(atomics_, request.psn, &AtomicResult::psn);
    if (result != atomics_.end()) ReplyWithData(request, BytesOf(result->found));
  } else if (request.op == Op::kRead) {
    // It may be long stale, so a key that no longer works is no error.
    const std::optional<ReceiveTarget> inbox = qp_.InboxFor(request.srq);
    if (inbox && IsAllowed(request)) ServeRead(request, *inbox);
  } else {
    Reply(Op::kAck, (expected_psn() - 1) & kPsnMask);
  }
}

void Responder::Refuse(const Header& request, Op refusal) {
  if (refusal == Op::kNotReady && !qp_.adapter.iwarp) {
    complained_ = true;
    return Reply(refusal, request.psn);
  }
  // iWARP cannot ask a sender to wait.
  Reply(refusal == Op::kNotReady ? Op::kBroken : refusal, request.psn);
  if (reported_) return qp_.Fail();
  if (refusal == Op::kDenied) return qp_.Fail(IBV_EVENT_QP_ACCESS_ERR);
  qp_.Fail(refusal == Op::kInvalid ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_FATAL);
}

bool Responder::IsAllowed(const Header& request) const {
  const ibv_qp_attr& attributes = qp_.attributes();
  // librdmacm never gives an iWARP connector's QP any access flags, so only its regions' count.
  if (!qp_.adapter.iwarp && !HasAll(attributes.qp_access_flags, AccessFor(request.op)))
    return false;
  if (Fetches(request.op)) return request.fetches <= attributes.max_dest_rd_atomic;
  return qp_.FitsMtu(request);
}

Op Responder::Execute(const Frame& request) {
  const Header& header = request.header;
  const std::optional<ReceiveTarget> inbox = qp_.InboxFor(header.srq);
  if (!inbox || !Continues(unfinished_, header) || !IsAllowed(header)) return Op::kInvalid;
  if (header.op == Op::kSend) return TakeSend(request, *inbox);
  if (header.op == Op::kWrite) return TakeWrite(request, *inbox);
  return header.op == Op::kRead ? ServeRead(header, *inbox) : ServeAtomic(header, *inbox);
}

Op Responder::TakeSend(const Frame& request, const ReceiveTarget& inbox) {
  const Header& header = request.header;
  if (!Claim(header, inbox)) return Op::kNotReady;
  if (header.length > LengthOf(receive_->sges)) {
    Complete(header, inbox, IBV_WC_LOC_LEN_ERR);
    return Op::kInvalid;
  }
  if (!inbox.receive_pd().Scatter(receive_->sges, header.offset, request.payload)) {
    Complete(header, inbox, IBV_WC_LOC_PROT_ERR);
    return Op::kBroken;
  }
  if (header.is_last()) Complete(header, inbox, IBV_WC_SUCCESS);
  return Op::kAck;
}

Op Responder::TakeWrite(const Frame& request, const ReceiveTarget& inbox) {
  const Header& header = request.header;
  const std::optional<Memory> target = TargetOf(header, inbox);
  if (!target) return Op::kDenied;
  const bool notifies = header.has_immediate != 0 && header.is_last();
  if (notifies && !Claim(header, inbox)) return Op::kNotReady;
  Deposit(request.payload, *target);
  if (notifies) Complete(header, inbox, IBV_WC_SUCCESS);
  return Op::kAck;
}

Op Responder::ServeRead(const Header& request, const ReceiveTarget& inbox) {
  const std::optional<Memory> source = TargetOf(request, inbox);
  if (!source) return Op::kDenied;
  ReplyWithData(request, *source);
  return Op::kData;
}

Op Responder::ServeAtomic(const Header& request, const ReceiveTarget& inbox) {
  if (request.address % kAtomicSize != 0) return Op::kInvalid;
  const std::optional<Memory> target = TargetOf(request, inbox);
  if (!target) return Op::kDenied;

  const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(target->data()));
  std::uint64_t found = request.operand;
  if (request.op == Op::kFetchAdd) {
    found = word.fetch_add(request.operand);
  } else {
    word.compare_exchange_strong(found, request.swap);
  }
  atomics_.Push({request.psn, found});
  if (atomics_.size() > qp_.attributes().max_dest_rd_atomic) atomics_.Pop();
  ReplyWithData(request, BytesOf(found));
  return Op::kData;
}

bool Responder::Claim(const Header& request, const ReceiveTarget& inbox) {
  if (!receive_) receive_ = inbox.Take();
  receive_srq_ = request.srq;
  return receive_.has_value();
}

void Responder::Complete(const Header& request, const ReceiveTarget& inbox, ibv_wc_status status) {
  Completion completion = qp_.CompletionOf(*receive_, status, request);
  completion.wc.src_qp = qp_.attributes().dest_qp_num;
  completion.wc.slid = qp_.path().remote_lid;
  completion.wc.sl = qp_.path().service_level;
  inbox.cq.Add(std::move(completion));
  receive_.reset();
  reported_ = status != IBV_WC_SUCCESS;
}

void Responder::Flush() {
  if (!receive_) return;
  if (const auto inbox = qp_.InboxFor(receive_srq_)) Complete({}, *inbox, IBV_WC_WR_FLUSH_ERR);
  receive_.reset();
}

void Responder::Reply(Op op, std::uint32_t psn) {
  qp_.Transmit(qp_.Compose({.op = op, .rnr_timer = qp_.attributes().min_rnr_timer, .psn = psn}));
}

void Responder::ReplyWithData(const Header& request, ByteView data) {
  PacketBuilder builder = qp_.Compose(
      {.op = Op::kData, .psn = request.psn, .length = request.length, .offset = request.offset});
  Deposit(data, builder.payload());
  qp_.Transmit(std::move(builder));
}

}  // namespace portcap::fabric::verbs
