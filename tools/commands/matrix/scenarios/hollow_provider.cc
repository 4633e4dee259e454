#include "portcap/tools/commands/matrix/scenarios/hollow_provider.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <deque>

namespace portcap::matrix {
namespace {

// No real context lacks a descriptor.
constexpr int kNoFd = -1;

struct HollowQp : ibv_qp {
  ibv_qp_attr attributes{};
};

struct HollowCq : ibv_cq {
  std::deque<ibv_wc> completions;
};

// A probe carries no data, so it can succeed.
int PostSend(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
  if (request->opcode != IBV_WR_RDMA_WRITE || request->num_sge > 0) return EOPNOTSUPP;
  static_cast<HollowCq*>(qp->send_cq)
      ->completions.push_back({.wr_id = request->wr_id, .opcode = IBV_WC_RDMA_WRITE});
  return 0;
}

int PollCq(ibv_cq* cq, int /*room*/, ibv_wc* completion) {
  std::deque<ibv_wc>& waiting = static_cast<HollowCq*>(cq)->completions;
  if (waiting.empty()) return 0;
  *completion = waiting.front();
  waiting.pop_front();
  return 1;
}

template <typename T>
int Delete(T* object) {
  delete object;
  return 0;
}

ibv_context* OpenDevice(void* /*self*/, const char* /*name*/) {
  auto* context = new ibv_context{.cmd_fd = kNoFd};
  context->ops.poll_cq = PollCq;
  context->ops.req_notify_cq = [](ibv_cq*, int) { return 0; };
  context->ops.post_send = PostSend;
  context->ops.post_recv = [](ibv_qp*, ibv_recv_wr*, ibv_recv_wr**) { return EOPNOTSUPP; };
  return context;
}

ibv_mr* RegisterMemory(ibv_pd* /*pd*/, void* /*address*/, std::size_t /*length*/, int /*access*/) {
  errno = EOPNOTSUPP;
  return nullptr;
}

// The CM takes a number that is in use on the same device for a stale connection.
ibv_qp* CreateQp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  static std::atomic<std::uint32_t> count = 0;
  const auto process = static_cast<std::uint32_t>(getpid()) % 0xfffe + 1;
  return new HollowQp{{.context = pd->context,
                       .pd = pd,
                       .send_cq = attributes->send_cq,
                       .qp_num = process << 8 | count++ % 256}};
}

int ModifyQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  ibv_qp_attr& kept = static_cast<HollowQp*>(qp)->attributes;
  if ((mask & IBV_QP_PORT) != 0) kept.port_num = attributes->port_num;
  if ((mask & IBV_QP_PKEY_INDEX) != 0) kept.pkey_index = attributes->pkey_index;
  if ((mask & IBV_QP_AV) != 0) kept.ah_attr = attributes->ah_attr;
  return 0;
}

constexpr BaseVerbs kHollowVerbs{
    .open_device = OpenDevice,
    .close_device = Delete<ibv_context>,
    .alloc_pd = [](ibv_context* context) { return new ibv_pd{.context = context}; },
    .dealloc_pd = Delete<ibv_pd>,
    .reg_mr = RegisterMemory,
    .dereg_mr = Delete<ibv_mr>,
    .create_comp_channel =
        [](ibv_context* context) { return new ibv_comp_channel{context, kNoFd}; },
    .destroy_comp_channel = Delete<ibv_comp_channel>,
    .create_cq = [](ibv_context* context, int, void*, ibv_comp_channel*, int) -> ibv_cq* {
      return new HollowCq{{.context = context}};
    },
    .destroy_cq = [](ibv_cq* cq) { return Delete(static_cast<HollowCq*>(cq)); },
    .get_cq_event = [](ibv_comp_channel*, ibv_cq**, void**) { return -1; },
    .ack_cq_events = [](ibv_cq*, unsigned) {},
    .create_qp = CreateQp,
    .modify_qp = ModifyQp,
    .destroy_qp = [](ibv_qp* qp) { return Delete(static_cast<HollowQp*>(qp)); }};

const void* QueryInterface(void* /*self*/, const InterfaceGuid* guid, const PortName*) {
  return *guid == BaseVerbs::kGuid ? &kHollowVerbs : nullptr;
}

}  // namespace

Provider HollowProvider() { return {.self = nullptr, .query_interface = QueryInterface}; }

ibv_qp_attr AttributesOf(ibv_qp* qp) {
  if (qp->context->device == nullptr) return static_cast<HollowQp*>(qp)->attributes;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  ibv_query_qp(qp, &attributes, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_AV, &unused);
  return attributes;
}

}  // namespace portcap::matrix
