#include "portcap/fabric/verbs/batch.h"

#include "portcap/fabric/verbs/limits.h"
#include "portcap/fabric/verbs/qp_handle.h"

namespace portcap::fabric::verbs {
namespace {

Batch& BatchOf(ibv_qp_ex* qp) { return QpHandle::Of(&qp->qp_base).batch; }

ibv_send_wr& Add(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
  return BatchOf(qp).Add(SendOpFlagOf(opcode),
                         {.wr_id = qp->wr_id, .opcode = opcode, .send_flags = qp->wr_flags});
}

ibv_send_wr& AddRdma(ibv_qp_ex* qp, ibv_wr_opcode opcode, std::uint32_t rkey,
                     std::uint64_t address) {
  ibv_send_wr& request = Add(qp, opcode);
  request.wr.rdma = {address, rkey};
  return request;
}

template <ibv_wr_opcode Opcode, typename... Arguments>
void Unsupported(ibv_qp_ex* qp, Arguments...) {
  Add(qp, Opcode);
}

int Complete(ibv_qp_ex* qp) {
  QpHandle& handle = QpHandle::Of(&qp->qp_base);
  const auto requests = handle.batch.Requests();
  const Lock lock = handle.owner.EnterKeepingPosts();
  const int error = requests ? handle.qp->PostAllOrNone(*requests) : requests.error().os_error;
  handle.batch.End();
  return Report(error);
}

constexpr ibv_qp_ex kBuilderOps{
    .wr_atomic_cmp_swp =
        [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t compare, uint64_t swap) {
          Add(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, rkey};
        },
    .wr_atomic_fetch_add =
        [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t add) {
          Add(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, add, 0, rkey};
        },
    .wr_bind_mw =
        [](ibv_qp_ex* qp, ibv_mw* mw, uint32_t rkey, const ibv_mw_bind_info* info) {
          Add(qp, IBV_WR_BIND_MW).bind_mw = {mw, rkey, *info};
        },
    .wr_local_inv = [](ibv_qp_ex* qp,
                       uint32_t rkey) { Add(qp, IBV_WR_LOCAL_INV).invalidate_rkey = rkey; },
    .wr_rdma_read = [](ibv_qp_ex* qp, uint32_t rkey,
                       uint64_t address) { AddRdma(qp, IBV_WR_RDMA_READ, rkey, address); },
    .wr_rdma_write = [](ibv_qp_ex* qp, uint32_t rkey,
                        uint64_t address) { AddRdma(qp, IBV_WR_RDMA_WRITE, rkey, address); },
    .wr_rdma_write_imm =
        [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, __be32 immediate) {
          AddRdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address).imm_data = immediate;
        },
    .wr_send = [](ibv_qp_ex* qp) { Add(qp, IBV_WR_SEND); },
    .wr_send_imm = [](ibv_qp_ex* qp,
                      __be32 immediate) { Add(qp, IBV_WR_SEND_WITH_IMM).imm_data = immediate; },
    .wr_send_inv = [](ibv_qp_ex* qp,
                      uint32_t rkey) { Add(qp, IBV_WR_SEND_WITH_INV).invalidate_rkey = rkey; },
    .wr_send_tso = Unsupported<IBV_WR_TSO>,
    .wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t number,
                         uint32_t qkey) { BatchOf(qp).Last().wr.ud = {ah, number, qkey}; },
    .wr_set_xrc_srqn = [](ibv_qp_ex* qp,
                          uint32_t number) { BatchOf(qp).Last().qp_type.xrc = {number}; },
    .wr_set_inline_data =
        [](ibv_qp_ex* qp, void* address, size_t length) {
          const ibv_data_buf buffer{address, length};
          BatchOf(qp).SetInline({&buffer, 1});
        },
    .wr_set_inline_data_list =
        [](ibv_qp_ex* qp, size_t count, const ibv_data_buf* buffers) {
          BatchOf(qp).SetInline({buffers, count});
        },
    .wr_set_sge =
        [](ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
          const ibv_sge sge{address, length, lkey};
          BatchOf(qp).SetSges({&sge, 1});
        },
    .wr_set_sge_list = [](ibv_qp_ex* qp, size_t count,
                          const ibv_sge* sges) { BatchOf(qp).SetSges({sges, count}); },
    .wr_start = [](ibv_qp_ex* qp) { BatchOf(qp).Start(); },
    .wr_complete = Complete,
    .wr_abort = [](ibv_qp_ex* qp) { BatchOf(qp).End(); },
    .wr_atomic_write =
        [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, const void* word) {
          AddRdma(qp, IBV_WR_ATOMIC_WRITE, rkey, address);
          const ibv_data_buf buffer{const_cast<void*>(word), sizeof(std::uint64_t)};
          BatchOf(qp).SetInline({&buffer, 1});
        },
};

}  // namespace

const ibv_qp_ex& BuilderOps() { return kBuilderOps; }

void Batch::End() {
  entries_.clear();
  error_ = 0;
  mutex_.unlock();
}

void Batch::Spoil(int os_error) {
  if (error_ == 0) error_ = os_error;
}

ibv_send_wr& Batch::Add(std::uint64_t op_flag, const ibv_send_wr& request) {
  if (!HasAny(ops_, op_flag)) Spoil(EOPNOTSUPP);
  ibv_send_wr& added = entries_.emplace_back(Entry{request}).request;
  added.send_flags &= ~unsigned{IBV_SEND_INLINE};  // Here the call that gives the data decides.
  return added;
}

Batch::Entry& Batch::LastEntry() {
  if (!entries_.empty()) return entries_.back();
  Spoil(EINVAL);
  return entries_.emplace_back();
}

ibv_send_wr& Batch::Last() { return LastEntry().request; }

void Batch::SetSges(std::span<const ibv_sge> sges) {
  if (sges.size() > kMaxSges) return Spoil(EINVAL);
  LastEntry().sges.assign(sges.begin(), sges.end());
}

void Batch::SetInline(std::span<const ibv_data_buf> buffers) {
  Bytes bytes;
  for (const ibv_data_buf& buffer : buffers) {
    if (buffer.length > kMaxInline - bytes.size()) return Spoil(EINVAL);
    const auto* start = static_cast<const std::byte*>(buffer.addr);
    bytes.insert(bytes.end(), start, start + buffer.length);
  }
  Entry& entry = LastEntry();
  entry.request.send_flags |= IBV_SEND_INLINE;
  entry.sges = {{.addr = reinterpret_cast<std::uintptr_t>(bytes.data()),
                 .length = static_cast<std::uint32_t>(bytes.size())}};
  entry.inline_data = std::move(bytes);
}

Result<std::vector<ibv_send_wr>> Batch::Requests() {
  if (error_ != 0) return Errno(error_);
  std::vector<ibv_send_wr> requests;
  for (Entry& entry : entries_) {
    entry.request.sg_list = entry.sges.data();
    entry.request.num_sge = static_cast<int>(entry.sges.size());
    requests.push_back(entry.request);
  }
  return requests;
}

}  // namespace portcap::fabric::verbs
