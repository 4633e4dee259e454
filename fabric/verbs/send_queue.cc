#include "portcap/fabric/verbs/send_queue.h"

#include <algorithm>
#include <array>
#include <utility>

#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {
namespace {

struct Operation {
  ibv_wr_opcode request;
  Op op;
  ibv_wc_opcode completion;
  ibv_qp_create_send_ops_flags flag;
  bool immediate = false;
};

constexpr auto kOperations = std::to_array<Operation>({
    {IBV_WR_SEND, Op::kSend, IBV_WC_SEND, IBV_QP_EX_WITH_SEND},
    {IBV_WR_SEND_WITH_IMM, Op::kSend, IBV_WC_SEND, IBV_QP_EX_WITH_SEND_WITH_IMM, true},
    {IBV_WR_RDMA_WRITE, Op::kWrite, IBV_WC_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE},
    {IBV_WR_RDMA_WRITE_WITH_IMM, Op::kWrite, IBV_WC_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
     true},
    {IBV_WR_RDMA_READ, Op::kRead, IBV_WC_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ},
    {IBV_WR_ATOMIC_CMP_AND_SWP, Op::kCompareSwap, IBV_WC_COMP_SWAP,
     IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP},
    {IBV_WR_ATOMIC_FETCH_AND_ADD, Op::kFetchAdd, IBV_WC_FETCH_ADD,
     IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD},
});

const Operation* FindOperation(ibv_wr_opcode opcode) {
  const auto* found = std::ranges::find(kOperations, opcode, &Operation::request);
  return found == kOperations.end() ? nullptr : found;
}

Header HeaderOf(const Operation& operation, const ibv_send_wr& request) {
  Header header{.op = operation.op,
                .has_immediate = operation.immediate,
                .solicited = HasAny(request.send_flags, IBV_SEND_SOLICITED),
                .immediate = operation.immediate ? request.imm_data : 0};
  if (IsAtomic(header.op)) {
    header.key = request.wr.atomic.rkey;
    header.address = request.wr.atomic.remote_addr;
    header.operand = request.wr.atomic.compare_add;
    header.swap = request.wr.atomic.swap;
  } else if (header.op != Op::kSend) {
    header.key = request.wr.rdma.rkey;
    header.address = request.wr.rdma.remote_addr;
  }
  return header;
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

std::uint64_t SendWqe::end_chunk() const {
  return first_chunk + std::max((header.length + kChunkSize - 1) / kChunkSize, 1U);
}

std::uint32_t SendWqe::OffsetOf(std::uint64_t chunk) const {
  return static_cast<std::uint32_t>(chunk - first_chunk) * kChunkSize;
}

bool SendWqe::Fill(const Pd& pd, PacketBuilder& builder) const {
  static_assert(kMaxInline <= kChunkSize);
  if (!inline_data) return pd.Gather(sges, builder.header.offset, builder.payload());
  Deposit(*inline_data, builder.payload());
  return true;
}

std::uint64_t SendOpsOf(ibv_qp_type type, bool iwarp) {
  std::uint64_t flags = 0;
  for (const Operation& operation : kOperations) {
    if (type == IBV_QPT_XRC_RECV || (type == IBV_QPT_UD && operation.op != Op::kSend)) continue;
    if (iwarp && (operation.immediate || IsAtomic(operation.op))) continue;
    flags |= operation.flag;
  }
  return flags;
}

int SendQueue::Check(const ibv_send_wr& request) const {
  const Operation* operation = FindOperation(request.opcode);
  if (operation == nullptr) return EOPNOTSUPP;
  if (!HasAny(SendOpsOf(qp_.type, qp_.adapter.iwarp), operation->flag)) return EINVAL;
  if (qp_.state() < IBV_QPS_RTS) return EINVAL;

  const bool one_sink = qp_.adapter.iwarp && operation->op == Op::kRead;
  const std::uint32_t max_sges = one_sink ? kMaxIwarpReadSges : qp_.capacity.max_send_sge;
  if (request.num_sge < 0 || std::cmp_greater(request.num_sge, max_sges)) return EINVAL;
  if (HasAny(request.send_flags, IBV_SEND_INLINE) && Fetches(operation->op)) return EINVAL;
  return qp_.type == IBV_QPT_UD && request.wr.ud.ah == nullptr ? EINVAL : 0;
}

Result<SendWqe> SendQueue::Prepare(const ibv_send_wr& request) const {
  if (const int error = Check(request)) return Errno(error);
  const Operation& operation = *FindOperation(request.opcode);
  SendWqe work{.id = request.wr_id,
               .opcode = operation.completion,
               .signaled = qp_.signals_all || HasAny(request.send_flags, IBV_SEND_SIGNALED),
               .fenced = HasAny(request.send_flags, IBV_SEND_FENCE),
               .header = HeaderOf(operation, request),
               .sges = {request.sg_list, request.sg_list + request.num_sge}};

  const std::uint64_t length = LengthOf(work.sges);
  if (HasAny(request.send_flags, IBV_SEND_INLINE)) {
    if (length > qp_.capacity.max_inline_data) return Errno(EINVAL);
    work.inline_data = CopyInline(work.sges);
  }
  if (length > qp_.adapter.traits.max_message ||
      (IsAtomic(operation.op) && length != kAtomicSize)) {
    work.status = IBV_WC_LOC_LEN_ERR;
  } else {
    work.header.length = static_cast<std::uint32_t>(length);
  }

  if (qp_.type == IBV_QPT_XRC_SEND) work.header.srq = request.qp_type.xrc.remote_srqn;
  if (qp_.type == IBV_QPT_UD) {
    work.path = Ah::Of(request.wr.ud.ah)->path;
    work.remote_qp = request.wr.ud.remote_qpn & kMulticastQp;
    work.header.key = request.wr.ud.remote_qkey;
  }
  return work;
}

void SendQueue::Push(SendWqe work) {
  --*free_slots_;
  work.first_chunk = end_chunk_;
  work.first_byte = end_byte_;
  end_chunk_ = work.end_chunk();
  end_byte_ += work.header.length;
  works_.Push(std::move(work));
}

void SendQueue::CompleteFirst(ibv_wc_status status) {
  const SendWqe& work = works_.front();
  ++unreported_;
  if (work.signaled || status != IBV_WC_SUCCESS) {
    qp_.send_cq->Add({.wc = {.wr_id = work.id,
                             .status = status,
                             .opcode = work.opcode,
                             .byte_len = status == IBV_WC_SUCCESS ? work.header.length : 0,
                             .qp_num = qp_.name.number},
                      .free_slots = free_slots_,
                      .slots = std::exchange(unreported_, 0)});
  }
  works_.Pop();
}

void SendQueue::Flush() {
  while (!works_.empty()) CompleteFirst(IBV_WC_WR_FLUSH_ERR);
}

void SendQueue::Reset() {
  works_.Clear();
  end_chunk_ = 0;
  end_byte_ = 0;
  free_slots_ = std::make_shared<std::atomic<std::uint32_t>>(qp_.capacity.max_send_wr);
  unreported_ = 0;
}

SendWqe& SendQueue::WorkOf(std::uint64_t chunk) {
  return *std::prev(std::ranges::upper_bound(works_, chunk, {}, &SendWqe::first_chunk));
}

}  // namespace portcap::fabric::verbs
