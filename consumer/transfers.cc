#include "portcap/consumer/transfers.h"

#include <cerrno>

namespace portcap {

Result<void> Posted(int os_error) {
  if (os_error == 0) return {};
  Error error = SystemError("post a request", std::abs(os_error));
  if (error.os_error == ENOMEM) {
    error.code = ErrorCode::kUnavailable;
    error.cause = "cannot post a request: the queue is full";
    error.remedy = "take some completions, or raise queue_depth";
  }
  return error;
}

inline void Transfers::Tags::Push(std::uint64_t tag) {
  if (ring_.empty()) [[unlikely]]
    ring_.resize(depth_);
  ring_[Wrap(first_ + count_++)] = tag;
}

std::optional<std::uint64_t> Transfers::Tags::Pop() {
  if (count_ == 0) return std::nullopt;
  --count_;
  return ring_[std::exchange(first_, Wrap(first_ + 1))];
}

Transfers::Transfers(Queues queues, const Port& port, int depth)
    : queues_(std::move(queues)),
      read_sink_access_(ReadSinkAccess(port)),
      names_empty_sinks_(port.Has(Cap::kIwCm)),
      receives_(depth),
      sends_(depth) {}

Result<void> Transfers::Register(Slice memory, bool read_sink) const {
  PORTCAP_TRY(memory.Register(queues_.domain(), read_sink ? read_sink_access_ : 0));
  return {};
}

Result<void> Transfers::Receive(Slice into, std::uint64_t tag) {
  if (queues_.qp()->srq != nullptr) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this connection receives through an SRQ",
                 .remedy = "post to that, with ibv_post_srq_recv"};
  }
  if (receives_.full()) return Posted(ENOMEM);
  ibv_sge local = into.FindLocal(*queues_.domain(), IBV_ACCESS_LOCAL_WRITE);
  if (local.length == 0) local = PORTCAP_TRY(into.Local(queues_.domain(), IBV_ACCESS_LOCAL_WRITE));
  ibv_recv_wr request{
      .wr_id = tag, .sg_list = &local, .num_sge = local.length > 0 || names_empty_sinks_ ? 1 : 0};
  ibv_recv_wr* refused = nullptr;
  if (const int os_error = ibv_post_recv(queues_.qp(), &request, &refused)) return Posted(os_error);
  if (queues_.cq_is_ours()) receives_.Push(tag);
  return {};
}

Result<void> Transfers::Post(ibv_wr_opcode opcode, Slice local, RemoteAddress remote,
                             std::uint64_t tag) {
  if (sends_.full()) return Posted(ENOMEM);
  const int access = opcode == IBV_WR_RDMA_READ ? read_sink_access_ : 0;
  ibv_sge entry = local.FindLocal(*queues_.domain(), access);
  if (entry.length == 0) entry = PORTCAP_TRY(local.Local(queues_.domain(), access));
  if (const int os_error = Submit({opcode, entry, remote, tag})) return Posted(os_error);
  if (queues_.cq_is_ours()) sends_.Push(tag);
  return {};
}

Result<void> Transfers::PostOwn(ibv_wr_opcode opcode) {
  // No key is checked for an empty request, but some iWARP devices refuse a key of zero.
  PORTCAP_TRY(Posted(Submit({opcode, {.lkey = 1}, {.key = 1}, own_tag()})));
  ++own_in_flight_;
  return {};
}

int Transfers::Submit(const Request& request) {
  if (holding_) {
    held_.push_back(request);
    return 0;
  }
  ibv_sge local = request.local;
  const bool names_sink = request.opcode == IBV_WR_RDMA_READ && names_empty_sinks_;
  ibv_send_wr work{
      .wr_id = request.tag,
      .sg_list = &local,
      .num_sge = request.local.length > 0 || names_sink ? 1 : 0,
      .opcode = request.opcode,
      .send_flags = IBV_SEND_SIGNALED,
      .wr = {.rdma = {.remote_addr = request.remote.address, .rkey = request.remote.key}}};
  ibv_send_wr* refused = nullptr;
  const int os_error = ibv_post_send(queues_.qp(), &work, &refused);
  if (os_error == 0) has_sent_ = true;
  return os_error;
}

Result<void> Transfers::Release() {
  holding_ = false;
  for (const Request& request : std::exchange(held_, {})) PORTCAP_TRY(Posted(Submit(request)));
  return {};
}

int Transfers::Poll(ibv_wc& completion) {
  const int count = written_off_ ? 0 : queues_.Poll(completion);
  if (count <= 0) return count;
  // A tag that is not next is that of a request posted through the ibv_qp.
  if (IsOwn(completion)) {
    --own_in_flight_;
  } else if (completion.status == IBV_WC_SUCCESS) {
    ((completion.opcode & IBV_WC_RECV) != 0 ? receives_ : sends_).PopIf(completion.wr_id);
  } else if (!sends_.PopIf(completion.wr_id)) {  // A failure has no opcode.
    receives_.PopIf(completion.wr_id);
  }
  return count;
}

std::optional<ibv_wc> Transfers::WriteOff() {
  std::optional<std::uint64_t> tag = sends_.Pop();
  if (!tag) tag = receives_.Pop();
  if (!tag) return std::nullopt;
  written_off_ = true;
  return ibv_wc{.wr_id = *tag, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = queues_.qp()->qp_num};
}

}  // namespace portcap
