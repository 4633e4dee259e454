#include "portcap/consumer/queue_pair.h"

#include <fmt/core.h>

#include <cerrno>

namespace portcap {
namespace {

constexpr std::size_t kLargestBuffer = std::size_t{1} << 31;  // InfiniBand's longest message.
constexpr int kDeepestQueue = 1 << 20;

Error OutOfRange(std::string_view what, std::size_t largest) {
  return {.code = ErrorCode::kInvalidArgument,
          .cause = fmt::format("{} is out of range", what),
          .remedy = fmt::format("ask for 1 to {}", largest)};
}

Result<void> Posted(int os_error) {
  if (os_error == 0) return {};
  Error error = SystemError("post a request", std::abs(os_error));
  if (error.os_error == ENOMEM) error.remedy = "await some completions, or raise queue_depth";
  return error;
}

}  // namespace

RemoteAddress Buffer::remote() const { return {Slice().addr, state_->region->rkey}; }

ibv_sge Buffer::Slice(std::size_t length) const {
  return {.addr = reinterpret_cast<std::uintptr_t>(bytes().data()),
          .length = static_cast<std::uint32_t>(bytes().first(length).size()),
          .lkey = state_->region->lkey};
}

Result<std::unique_ptr<QueuePair>> QueuePair::Create(const Provider& provider, const Port& port,
                                                     int depth) {
  if (depth < 1 || depth > kDeepestQueue) {
    return OutOfRange(fmt::format("a queue depth of {}", depth), kDeepestQueue);
  }
  std::unique_ptr<QueuePair> pair(new QueuePair);
  pair->sinks_need_remote_write_ = port.Has(Cap::kReadInv);
  pair->domain_ = PORTCAP_TRY(Domain::Open(provider, port));
  pair->events_ = PORTCAP_TRY(pair->domain_->CreateCompletionChannel());
  pair->cq_ = PORTCAP_TRY(pair->domain_->CreateCq(2 * depth, pair->events_.get()));
  const auto requests = static_cast<std::uint32_t>(depth);
  pair->qp_ = PORTCAP_TRY(pair->domain_->CreateQp({.send_cq = pair->cq_.get(),
                                                   .recv_cq = pair->cq_.get(),
                                                   .cap = {.max_send_wr = requests,
                                                           .max_recv_wr = requests,
                                                           .max_send_sge = 1,
                                                           .max_recv_sge = 1},
                                                   .qp_type = IBV_QPT_RC}));
  return pair;
}

Result<Buffer> QueuePair::Allocate(std::size_t size, Access access) const {
  if (size == 0 || size > kLargestBuffer) {
    return OutOfRange(fmt::format("a buffer of {} bytes", size), kLargestBuffer);
  }
  int flags = IBV_ACCESS_LOCAL_WRITE;
  if (access == Access::kRead || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_READ;
  if (access == Access::kWrite || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_WRITE;
  auto state = std::make_unique<Buffer::State>();
  state->domain = domain_;
  state->memory.resize(size);
  state->region = PORTCAP_TRY(domain_->Register(state->memory, flags));
  return Buffer(std::move(state));
}

Result<Buffer> QueuePair::AllocateReadSink(std::size_t size) const {
  return Allocate(size, sinks_need_remote_write_ ? Access::kWrite : Access::kNone);
}

Result<void> QueuePair::PostReceive(ibv_sge into, std::uint64_t tag) {
  ibv_recv_wr request{.wr_id = tag, .sg_list = &into, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return Posted(ibv_post_recv(qp_.get(), &request, &refused));
}

Result<void> QueuePair::PostSend(ibv_sge from, std::uint64_t tag) {
  return Post(IBV_WR_SEND, from, {}, tag);
}

Result<void> QueuePair::PostWrite(ibv_sge from, RemoteAddress to, std::uint64_t tag) {
  return Post(IBV_WR_RDMA_WRITE, from, to, tag);
}

Result<void> QueuePair::PostRead(ibv_sge into, RemoteAddress from, std::uint64_t tag) {
  return Post(IBV_WR_RDMA_READ, into, from, tag);
}

Result<void> QueuePair::Post(ibv_wr_opcode opcode, ibv_sge local, RemoteAddress remote,
                             std::uint64_t tag) {
  ibv_send_wr request{.wr_id = tag,
                      .sg_list = &local,
                      .num_sge = local.length > 0 ? 1 : 0,
                      .opcode = opcode,
                      .send_flags = IBV_SEND_SIGNALED,
                      .wr = {.rdma = {.remote_addr = remote.address, .rkey = remote.key}}};
  ibv_send_wr* refused = nullptr;
  return Posted(ibv_post_send(qp_.get(), &request, &refused));
}

Result<void> QueuePair::Modify(ibv_qp_attr attributes, int mask) {
  if (const int os_error = domain_->verbs().modify_qp(qp_.get(), &attributes, mask)) {
    return SystemError("change the queue pair's state", os_error);
  }
  return {};
}

Result<std::optional<ibv_wc>> QueuePair::PollOrArm() {
  ibv_wc completion{};
  int count = ibv_poll_cq(cq_.get(), 1, &completion);
  if (count == 0) {
    if (const int os_error = ibv_req_notify_cq(cq_.get(), 0)) {
      return SystemError("arm the completion queue", os_error);
    }
    count = ibv_poll_cq(cq_.get(), 1, &completion);  // One that came just before raises no event.
  }
  if (count < 0) return SystemError("poll the completion queue", EIO);
  return count > 0 ? std::optional(completion) : std::nullopt;
}

Result<void> QueuePair::ConsumeEvent() {
  ibv_cq* cq = nullptr;
  void* user = nullptr;
  if (domain_->verbs().get_cq_event(events_.get(), &cq, &user) != 0) {
    return SystemError("read a completion event", errno);
  }
  domain_->verbs().ack_cq_events(cq, 1);
  return {};
}

}  // namespace portcap
