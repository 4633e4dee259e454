#include "portcap/fabric/transport/executor.h"

#include "portcap/fabric/transport/requests.h"

namespace portcap::fabric::transport {

std::optional<ibv_wc_status> ReceiveStatusOf(RequestFault fault) {
  if (fault == RequestFault::kTooLong) return IBV_WC_LOC_LEN_ERR;
  if (fault == RequestFault::kUnwritable) return IBV_WC_LOC_PROT_ERR;
  if (fault == RequestFault::kCannotInvalidate) return IBV_WC_REM_INV_REQ_ERR;
  return std::nullopt;
}

RequestFault Executor::Execute(const ib::Burst& request) {
  const ib::Headers& h = request.headers;
  if (h.first == in_message() || !FitsMtu(qp_, request)) return RequestFault::kInvalid;
  Message message =
      message_.value_or(Message{h.operation, h.xrc_srq, {h.address, h.length, h.rkey}});
  if (h.operation != message.operation || h.xrc_srq != message.srq || !qp_.HasSrq(message.srq)) {
    return RequestFault::kInvalid;
  }
  const bool send = h.operation == ib::Operation::kSend;
  const RequestFault fault = send ? PlaceSend(message, request) : PlaceWrite(message, request);
  if (fault != RequestFault::kNone) return fault;

  message.placed += request.payload.size();
  message_ = h.last ? std::nullopt : std::optional(message);
  if (h.last && (send || h.immediate)) {
    qp_.CompleteReceive(IBV_WC_SUCCESS, {.opcode = send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                                         .length = static_cast<std::uint32_t>(message.placed),
                                         .solicited = h.solicited,
                                         .immediate = h.immediate,
                                         .invalidated = h.invalidate});
  }
  return RequestFault::kNone;
}

RequestFault Executor::PlaceSend(const Message& message, const ib::Burst& request) {
  const std::optional<std::uint64_t> room = qp_.ClaimReceive(message.srq);
  if (!room) return RequestFault::kNoReceive;
  if (message.placed + request.payload.size() > *room) return RequestFault::kTooLong;
  std::optional<MemoryCursor> memory = qp_.OpenReceive(message.placed, request.payload.size());
  if (!memory) return RequestFault::kUnwritable;
  const std::optional<std::uint32_t> rkey = request.headers.invalidate;
  if (rkey && !qp_.InvalidateForPeer(message.srq, *rkey)) return RequestFault::kCannotInvalidate;
  memory->Write(request.payload);
  return RequestFault::kNone;
}

RequestFault Executor::PlaceWrite(const Message& message, const ib::Burst& request) {
  const std::uint64_t end = message.placed + request.payload.size();
  const bool fits =
      request.headers.last ? end == message.target.length : end < message.target.length;
  if (!fits || (qp_.attributes().qp_access_flags & IBV_ACCESS_REMOTE_WRITE) == 0) {
    return RequestFault::kInvalid;
  }
  const auto target = qp_.OpenRemote(message.srq, message.target, IBV_ACCESS_REMOTE_WRITE,
                                     message.placed, request.payload.size());
  const auto* memory = std::get_if<Memory>(&target);
  if (memory == nullptr) return RequestFault::kDenied;
  if (request.headers.immediate && !qp_.ClaimReceive(message.srq)) return RequestFault::kNoReceive;
  MemoryCursor(*memory).Write(request.payload);
  return RequestFault::kNone;
}

}  // namespace portcap::fabric::transport
