#include "portcap/fabric/verbs/send_queue.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <utility>

#include "portcap/fabric/verbs/qp.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::verbs {
namespace {

// The kinds of QP that can carry out an operation.
enum Carrier : unsigned { kRc = 1, kUc = 2, kUd = 4, kIwarp = 8 };

struct Operation {
  ibv_wr_opcode request;
  ibv_wc_opcode completion;
  unsigned carriers;
};

constexpr auto kOperations = std::to_array<Operation>({
    {IBV_WR_SEND, IBV_WC_SEND, kRc | kUc | kUd | kIwarp},
    {IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, kRc | kUc | kUd},
    {IBV_WR_SEND_WITH_INV, IBV_WC_SEND, kRc | kIwarp},
    {IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, kRc | kUc | kIwarp},
    {IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, kRc | kUc},
    {IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, kRc | kIwarp},
    {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, kRc},
    {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, kRc},
    {IBV_WR_ATOMIC_WRITE, IBV_WC_ATOMIC_WRITE, kRc},
    {IBV_WR_BIND_MW, IBV_WC_BIND_MW, kRc | kUc | kIwarp},
    {IBV_WR_LOCAL_INV, IBV_WC_LOCAL_INV, kRc | kUc | kIwarp},
});

const Operation* FindOperation(ibv_wr_opcode opcode) {
  const auto* found = std::ranges::find(kOperations, opcode, &Operation::request);
  return found == kOperations.end() ? nullptr : found;
}

unsigned CarrierOf(ibv_qp_type type, bool iwarp) {
  if (type == IBV_QPT_XRC_RECV) return 0;
  if (type == IBV_QPT_UC) return kUc;
  if (type == IBV_QPT_UD) return kUd;
  return iwarp ? kIwarp : kRc;
}

// Reads only the members of the request's unions that its opcode gives a meaning to.
void CopyOperands(const ibv_send_wr& request, SendWqe& work) {
  if (work.opcode == IBV_WR_SEND_WITH_IMM || work.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    work.immediate = be32toh(request.imm_data);
  }
  if (work.opcode == IBV_WR_SEND_WITH_INV || work.opcode == IBV_WR_LOCAL_INV) {
    work.rkey = request.invalidate_rkey;
  } else if (work.opcode == IBV_WR_BIND_MW) {
    const auto& [window, rkey, info] = request.bind_mw;
    work.rkey = rkey;
    work.binding = {window->rkey, info.mr != nullptr ? info.mr->lkey : 0, info.addr, info.length,
                    info.mw_access_flags};
  } else if (work.IsAtomic()) {
    const bool swaps = work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    work.rkey = request.wr.atomic.rkey;
    work.remote_address = request.wr.atomic.remote_addr;
    work.swap_or_add = swaps ? request.wr.atomic.swap : request.wr.atomic.compare_add;
    work.compare = swaps ? request.wr.atomic.compare_add : 0;
  } else if (work.Writes() || work.Fetches()) {
    work.rkey = request.wr.rdma.rkey;
    work.remote_address = request.wr.rdma.remote_addr;
  }
}

// Inline data needs no key: the addresses are the poster's own pointers.
Bytes CopyInline(const Sges& sges) {
  Bytes bytes;
  for (const ibv_sge& sge : sges) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* start = reinterpret_cast<const std::byte*>(sge.addr);
    bytes.insert(bytes.end(), start, start + sge.length);
  }
  return bytes;
}

}  // namespace

std::uint64_t SendOpsOf(ibv_qp_type type, bool iwarp) {
  std::uint64_t flags = 0;
  for (const Operation& operation : kOperations) {
    if (HasAny(operation.carriers, CarrierOf(type, iwarp)))
      flags |= SendOpFlagOf(operation.request);
  }
  return flags;
}

std::string Describe(const SendWqe& work) {
  const char* operation = work.Writes() ? "WRITE" : "SEND";
  if (work.Fetches()) operation = work.IsAtomic() ? "atomic" : "READ";
  return Describe(work.id, operation, work.sges);
}

int SendQueue::CheckRequest(const ibv_send_wr& request, ibv_mw_type window_type) const {
  const Operation* operation = FindOperation(request.opcode);
  if (operation == nullptr) return EOPNOTSUPP;
  if (!HasAny(operation->carriers, CarrierOf(qp_.type, qp_.adapter.iwarp))) return EINVAL;
  if (qp_.state() < IBV_QPS_RTS) return EINVAL;
  if (request.opcode == IBV_WR_LOCAL_INV) return 0;
  if (request.opcode == IBV_WR_BIND_MW) {
    return request.bind_mw.mw != nullptr && request.bind_mw.mw->type == window_type ? 0 : EINVAL;
  }
  const bool one_sink = qp_.adapter.iwarp && request.opcode == IBV_WR_RDMA_READ;
  const std::uint32_t max_sges = one_sink ? kMaxIwarpReadSges : qp_.capacity.max_send_sge;
  if (request.num_sge < 0 || std::cmp_greater(request.num_sge, max_sges)) return EINVAL;
  return qp_.type == IBV_QPT_UD && request.wr.ud.ah == nullptr ? EINVAL : 0;
}

Result<SendWqe> SendQueue::Prepare(const ibv_send_wr& request, ibv_mw_type window_type) const {
  if (const int error = CheckRequest(request, window_type)) return Errno(error);
  SendWqe work{.id = request.wr_id,
               .opcode = request.opcode,
               .signaled = qp_.signals_all || HasAny(request.send_flags, IBV_SEND_SIGNALED),
               .fenced = HasAny(request.send_flags, IBV_SEND_FENCE),
               .solicited = HasAny(request.send_flags, IBV_SEND_SOLICITED)};
  CopyOperands(request, work);
  if (work.IsLocal()) return work;

  work.sges = {request.sg_list, request.sg_list + request.num_sge};
  const std::uint64_t length = LengthOf(work.sges);
  if (HasAny(request.send_flags, IBV_SEND_INLINE)) {
    if (work.Fetches() || length > qp_.capacity.max_inline_data) return Errno(EINVAL);
    work.inline_data = CopyInline(work.sges);
  }
  const bool one_word = work.IsAtomic() || work.opcode == IBV_WR_ATOMIC_WRITE;
  if (length > qp_.adapter.traits.max_message || (one_word && length != ib::kAtomicSize)) {
    work.status = IBV_WC_LOC_LEN_ERR;
  } else {
    work.length = static_cast<std::uint32_t>(length);
  }
  if (qp_.type == IBV_QPT_XRC_SEND) work.xrc_srq = request.qp_type.xrc.remote_srqn;
  if (qp_.type == IBV_QPT_UD) {
    work.path = Ah::Of(request.wr.ud.ah)->path;
    work.remote_qp = request.wr.ud.remote_qpn & ib::kMulticastQp;
    work.qkey = request.wr.ud.remote_qkey;
  }
  return work;
}

void SendQueue::Push(SendWqe work) {
  --*free_slots_;
  held_.Push(std::move(work));
}

void SendQueue::Release() {
  if (works_.empty()) std::swap(works_, held_);
  while (!held_.empty()) works_.Push(held_.Pop());
}

void SendQueue::CompleteFirst(ibv_wc_status status) {
  const SendWqe& work = works_.front();
  ++unreported_;
  if (work.signaled || status != IBV_WC_SUCCESS) {
    qp_.send_cq->Add({.wc = {.wr_id = work.id,
                             .status = status,
                             .opcode = FindOperation(work.opcode)->completion,
                             .byte_len = status == IBV_WC_SUCCESS ? work.length : 0,
                             .qp_num = qp_.name.number},
                      .free_slots = free_slots_,
                      .slots = std::exchange(unreported_, 0)});
  }
  works_.Pop();
}

void SendQueue::Flush() {
  Release();
  while (!works_.empty()) CompleteFirst(IBV_WC_WR_FLUSH_ERR);
}

void SendQueue::Reset() {
  held_.Clear();
  works_.Clear();
  free_slots_ = std::make_shared<std::atomic<std::uint32_t>>(qp_.capacity.max_send_wr);
  unreported_ = 0;
}

}  // namespace portcap::fabric::verbs
