#include "portcap/fabric/transport/rc_responder.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "portcap/fabric/transport/requests.h"

namespace portcap::fabric::transport {
namespace {

// Half of all PSNs count as still to come, and half as past.
constexpr std::uint32_t kFuturePsns = (ib::kPsnMask + 1) / 2;

// The requester is left to find out by RNR NAKs whether receives are posted.
constexpr std::uint8_t kPlainAck = ib::syndrome::kAck | ib::syndrome::kNoCreditCount;

ibv_sge RangeOf(const ib::Headers& request) {
  const std::uint32_t length = ib::IsAtomic(request.operation) ? ib::kAtomicSize : request.length;
  return {request.address, length, request.rkey};
}

std::uint8_t NakFor(RequestFault fault) {
  if (fault == RequestFault::kDenied) return ib::syndrome::kNakRemoteAccess;
  if (fault == RequestFault::kUnwritable) return ib::syndrome::kNakRemoteOperation;
  return ib::syndrome::kNakInvalidRequest;
}

}  // namespace

std::uint32_t RcResponder::PsnOf(std::uint64_t packet) const {
  return static_cast<std::uint32_t>(qp_.attributes().rq_psn + packet) & ib::kPsnMask;
}

std::uint64_t RcResponder::EndOf(const Response& response) const {
  return response.packet + ib::PacketsIn(response.source.length - response.sent, qp_.mtu());
}

void RcResponder::OnRequest(const ib::Burst& request) {
  const bool awaited = request.headers.psn == expected_psn() && !failing_;
  if (request.count() > 1 && awaited && Execute(request) == RequestFault::kNone) return;
  for (std::uint32_t i = 0; i < request.count() && !failing_; ++i) {
    OnRequestPacket(request.PacketAt(i));
    while (!qp_.HasStopped() && SendNext()) {
    }
  }
}

void RcResponder::OnRequestPacket(const ib::Burst& request) {
  const std::uint32_t psn = request.headers.psn;
  const std::uint32_t ahead = ib::PsnDistance(expected_psn(), psn);
  if (ahead >= kFuturePsns) {
    OnDuplicate(request.headers, ib::PsnDistance(psn, expected_psn()));
  } else if (ahead > 0) {
    if (!std::exchange(complained_, true)) {
      acknowledgement_ = {ib::syndrome::kNakSequence, expected_psn()};
    }
  } else if (const RequestFault fault = Execute(request); fault != RequestFault::kNone) {
    Refuse(fault, psn);
  }
}

RequestFault RcResponder::Execute(const ib::Burst& request) {
  const ib::Headers& h = request.headers;
  const bool places = h.operation <= ib::Operation::kWrite;
  RequestFault fault = RequestFault::kInvalid;
  if (places) fault = executor_.Execute(request);
  if (h.operation == ib::Operation::kRead) fault = ExecuteRead(h);
  if (ib::IsAtomic(h.operation)) fault = ExecuteAtomic(h);
  if (h.operation == ib::Operation::kAtomicWrite) fault = ExecuteAtomicWrite(request);
  if (fault != RequestFault::kNone) return fault;

  executed_ = places ? executed_ + request.count() : EndOf(responses_.back());
  if (h.last) ++msn_;
  if (h.last && places) placed_ = executed_;
  complained_ = false;
  if (!places) {
    acknowledgement_.reset();  // The response says as much.
  } else if (h.ack_request || h.last || acknowledgement_) {
    acknowledgement_ = {kPlainAck, PsnOf(executed_ - 1)};
  }
  return fault;
}

RequestFault RcResponder::CheckFetch(const ib::Headers& request, unsigned access) const {
  const ibv_qp_attr& attributes = qp_.attributes();
  const bool valid = !executor_.in_message() && (attributes.qp_access_flags & access) != 0 &&
                     qp_.HasSrq(request.xrc_srq) &&
                     ib::PacketsIn(request.length, qp_.mtu()) <= kFuturePsns;
  if (!valid) return RequestFault::kInvalid;
  if (request.operation == ib::Operation::kAtomicWrite)
    return RequestFault::kNone;  // It fetches nothing.
  const auto in_flight = std::ranges::count(responses_, false, &Response::repeated);
  return in_flight < attributes.max_dest_rd_atomic ? RequestFault::kNone : RequestFault::kBadFetch;
}

RequestFault RcResponder::ExecuteRead(const ib::Headers& request) {
  const RequestFault fault = CheckFetch(request, IBV_ACCESS_REMOTE_READ);
  if (fault != RequestFault::kNone) return fault;
  const auto source =
      qp_.OpenRemote(request.xrc_srq, RangeOf(request), IBV_ACCESS_REMOTE_READ, 0, 0);
  if (std::holds_alternative<Denial>(source)) return RequestFault::kDenied;
  responses_.push_back(
      {.packet = executed_, .msn = msn_ + 1, .srq = request.xrc_srq, .source = RangeOf(request)});
  return RequestFault::kNone;
}

std::variant<std::uint64_t*, RequestFault> RcResponder::OpenWord(const ib::Headers& request,
                                                                 unsigned access) {
  const RequestFault fault = CheckFetch(request, access);
  if (fault != RequestFault::kNone) return fault;
  if (request.address % ib::kAtomicSize != 0) return RequestFault::kBadFetch;
  const auto target = qp_.OpenRemote(request.xrc_srq, RangeOf(request), access, 0, ib::kAtomicSize);
  const auto* memory = std::get_if<Memory>(&target);
  if (memory == nullptr) return RequestFault::kDenied;
  // A zero-based window may start anywhere.
  if (reinterpret_cast<std::uintptr_t>(memory->data()) % ib::kAtomicSize != 0) {
    return RequestFault::kBadFetch;
  }
  return reinterpret_cast<std::uint64_t*>(memory->data());
}

RequestFault RcResponder::ExecuteAtomicWrite(const ib::Burst& request) {
  if (request.headers.length != ib::kAtomicSize || request.payload.size() != ib::kAtomicSize) {
    return RequestFault::kInvalid;
  }
  const auto target = OpenWord(request.headers, IBV_ACCESS_REMOTE_WRITE);
  if (const auto* fault = std::get_if<RequestFault>(&target)) return *fault;
  std::atomic_ref(*std::get<std::uint64_t*>(target)).store(Load<std::uint64_t>(request.payload));
  responses_.push_back({.packet = executed_, .msn = msn_ + 1, .srq = request.headers.xrc_srq});
  return RequestFault::kNone;
}

RequestFault RcResponder::ExecuteAtomic(const ib::Headers& request) {
  const auto target = OpenWord(request, IBV_ACCESS_REMOTE_ATOMIC);
  if (const auto* fault = std::get_if<RequestFault>(&target)) return *fault;
  const std::atomic_ref word(*std::get<std::uint64_t*>(target));
  std::uint64_t original = request.compare;
  if (request.operation == ib::Operation::kFetchAdd) {
    original = word.fetch_add(request.swap_or_add);
  } else {
    word.compare_exchange_strong(original, request.swap_or_add);
  }
  responses_.push_back({.packet = executed_, .msn = msn_ + 1, .original = original});
  atomics_.Push(responses_.back());
  if (atomics_.size() > qp_.attributes().max_dest_rd_atomic) atomics_.Pop();
  return RequestFault::kNone;
}

// A duplicate may be long stale, so one that cannot be answered is no error.
void RcResponder::OnDuplicate(const ib::Headers& request, std::uint32_t behind) {
  if (request.operation <= ib::Operation::kWrite ||
      request.operation == ib::Operation::kAtomicWrite) {
    if (!acknowledgement_ && (request.ack_request || request.last)) {
      acknowledgement_ = {kPlainAck, PsnOf(executed_ - 1)};
    }
    return;
  }
  if (behind > executed_) return;
  Response response{.packet = executed_ - behind, .msn = msn_};
  if (ib::IsAtomic(request.operation)) {
    const auto result = std::ranges::find(atomics_, response.packet, &Response::packet);
    if (result == atomics_.end()) return;
    response = *result;
  } else {
    response.srq = request.xrc_srq;
    response.source = RangeOf(request);
    const bool readable = (qp_.attributes().qp_access_flags & IBV_ACCESS_REMOTE_READ) != 0;
    if (request.operation != ib::Operation::kRead || !readable || EndOf(response) > executed_)
      return;
    const bool goes_back = responses_.empty() || !responses_.back().repeated ||
                           EndOf(responses_.back()) > response.packet;
    if (request.length > kMaxBurst && goes_back) pacer_.OnLoss();
  }
  response.repeated = true;
  // The requester has gone back to this one, and will ask for the later ones again.
  std::erase_if(responses_, [&](const Response& each) { return EndOf(each) > response.packet; });
  if (responses_.size() < qp_.attributes().max_dest_rd_atomic) responses_.push_back(response);
}

void RcResponder::Refuse(RequestFault fault, std::uint32_t psn) {
  if (fault == RequestFault::kNoReceive) {
    complained_ = true;
    const auto syndrome = ib::syndrome::kRnrNak | qp_.attributes().min_rnr_timer;
    acknowledgement_ = {static_cast<std::uint8_t>(syndrome), psn};
    return;
  }
  qp_.CountRefusal();
  acknowledgement_ = {NakFor(fault), psn};
  failing_ = true;
  if (const std::optional<ibv_wc_status> status = ReceiveStatusOf(fault)) {
    qp_.CompleteReceive(*status, {});
  } else {
    failure_event_ =
        fault == RequestFault::kInvalid ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_ACCESS_ERR;
  }
}

bool RcResponder::SendNext() {
  if (!responses_.empty()) return qp_.LinkHasRoom(nullptr) && SendResponse();
  if (!acknowledgement_ || !qp_.LinkHasRoomForAcknowledgement()) return false;
  SendAcknowledgement();
  return true;
}

// Sends one burst of the first response. False if it has to wait.
bool RcResponder::SendResponse() {
  Response& response = responses_.front();
  const ib::Operation operation =
      response.original ? ib::Operation::kAtomicAcknowledge : ib::Operation::kReadResponse;
  ib::Headers headers = HeadersToPeer(qp_, service_, operation, PsnOf(response.packet));
  headers.syndrome = kPlainAck;
  headers.msn = response.msn;
  headers.original = response.original.value_or(0);

  std::uint32_t size = std::min(response.source.length - response.sent, kMaxBurst);
  if (response.source.length > kMaxBurst) {
    if (pacer_.allowance() == 0) return false;
    size = std::min(size, ib::PacketsIn(pacer_.allowance(), qp_.mtu()) * qp_.mtu());
    pacer_.Spend(size);
    if (!tick_) {
      tick_ = qp_.After(Pacer::kTick, [this] {
        pacer_.OnTick();
        tick_.reset();
      });
    }
  }
  const auto source =
      qp_.OpenRemote(response.srq, response.source, IBV_ACCESS_REMOTE_READ, response.sent, size);
  const auto* memory = std::get_if<Memory>(&source);
  if (memory == nullptr && !response.original) {
    if (!response.repeated) Refuse(RequestFault::kDenied, headers.psn);
    responses_.erase(responses_.begin(), failing_ ? responses_.end() : responses_.begin() + 1);
    return true;
  }
  headers.first = response.sent == 0;
  headers.last = response.sent + size == response.source.length;
  SendBurst(qp_, headers, MemoryCursor(memory != nullptr ? *memory : Memory()), size);
  acknowledged_ = std::max(acknowledged_, response.packet);
  response.packet += ib::PacketsIn(size, qp_.mtu());
  response.sent += size;
  if (headers.last) responses_.erase(responses_.begin());
  return true;
}

void RcResponder::SendAcknowledgement() {
  const auto [syndrome, psn] = *std::exchange(acknowledgement_, std::nullopt);
  ib::Headers headers = HeadersToPeer(qp_, service_, ib::Operation::kAcknowledge, psn);
  headers.syndrome = syndrome;
  headers.msn = msn_;
  SendBurst(qp_, headers);
  acknowledged_ = executed_;
  if (failing_) qp_.Fail(failure_event_);
}

}  // namespace portcap::fabric::transport
