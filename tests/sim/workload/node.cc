#include "portcap/tests/sim/workload/node.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <future>

namespace portcap::workload {
namespace {

constexpr int kAllAccess =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
constexpr std::uint8_t kRoceV2Ipv4Gid = 3;
constexpr std::uint8_t kUsualAckTimeout = 14;
constexpr std::uint32_t kQkey = 7;
constexpr rdma_conn_param kParameters{
    .responder_resources = 4, .initiator_depth = 4, .rnr_retry_count = 7};

rdma_cm_id* NewId() {
  rdma_cm_id* id = nullptr;
  Require(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0, "make an id");
  return id;
}

sockaddr* Generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

void PostOne(ibv_qp* qp, ibv_send_wr request, const Region& local) {
  ibv_sge sge = local.Sge();
  request.sg_list = &sge;
  request.num_sge = 1;
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* bad = nullptr;
  Require(ibv_post_send(qp, &request, &bad) == 0, "post a request");
}

}  // namespace

void Require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "workload: could not {} (errno {})\n", what, errno);
  _exit(3);
}

Memory MapMemory(std::size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  Require(start != MAP_FAILED, "map memory");
  return {static_cast<std::byte*>(start), size};
}

Node::Node(std::string_view wire, std::size_t host, int completions) : wire_(wire), host_(host) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): it has no other thread yet.
  setenv("PORTCAP_HOST", host % 2 == 0 ? "a" : "b", 1);
  bound_ = NewId();
  sockaddr_in own = AddressOn(host, 0);
  Require(rdma_bind_addr(bound_, Generic(own)) == 0, "bind");
  pd_ = ibv_alloc_pd(bound_->verbs);
  cq_ =
      ibv_create_cq(bound_->verbs, completions, nullptr, ibv_create_comp_channel(bound_->verbs), 0);
  Require(pd_ != nullptr && cq_ != nullptr, "make a PD and a CQ");
}

sockaddr_in Node::AddressOn(std::size_t host, std::uint16_t port) const {
  const char* subnet = wire_ == "ib" ? "192.0.2" : "198.51.100";
  if (wire_ == "iwarp") subnet = "203.0.113";
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  inet_pton(AF_INET, fmt::format("{}.{}", subnet, 1 + (host % 2)).c_str(), &address.sin_addr);
  return address;
}

Region Node::Register(Memory bytes) const {
  ibv_mr* mr = ibv_reg_mr(pd_, bytes.data(), bytes.size(), kAllAccess);
  Require(mr != nullptr, "register memory");
  return {bytes, mr};
}

ibv_qp_init_attr Node::QpOptions(ibv_qp_type type) const {
  return {.send_cq = cq_, .recv_cq = cq_, .cap = {64, 64, 1, 1}, .qp_type = type};
}

ibv_qp* Node::NewQp(ibv_qp_type type) const {
  ibv_qp_init_attr options = QpOptions(type);
  ibv_qp* qp = ibv_create_qp(pd_, &options);
  ibv_qp_attr initial{.qp_state = IBV_QPS_INIT,
                      .qkey = kQkey,
                      .qp_access_flags = kAllAccess,
                      .port_num = bound_->port_num};
  const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                   (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  Require(qp != nullptr && ibv_modify_qp(qp, &initial, mask) == 0, "make a QP");
  return qp;
}

QpAddress Node::AddressOf(const ibv_qp* qp) const {
  ibv_port_attr port{};
  QpAddress address{.number = qp->qp_num};
  ibv_query_port(bound_->verbs, bound_->port_num, &port);
  ibv_query_gid(bound_->verbs, bound_->port_num, kRoceV2Ipv4Gid, &address.gid);
  address.lid = port.lid;
  return address;
}

ibv_ah_attr Node::PathTo(const QpAddress& peer) const {
  return {.grh = {.dgid = peer.gid, .sgid_index = kRoceV2Ipv4Gid, .hop_limit = 64},
          .dlid = peer.lid,
          .is_global = static_cast<std::uint8_t>(wire_ == "roce"),
          .port_num = bound_->port_num};
}

void Node::Wire(ibv_qp* qp, const QpAddress& peer) const {
  ibv_qp_attr wiring{.qp_state = IBV_QPS_RTR,
                     .path_mtu = IBV_MTU_1024,
                     .dest_qp_num = peer.number,
                     .ah_attr = PathTo(peer),
                     .max_rd_atomic = 4,
                     .max_dest_rd_atomic = 4,
                     .min_rnr_timer = 1,
                     .timeout = kUsualAckTimeout,
                     .rnr_retry = 7};
  constexpr int kForRtr = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kForRts =
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  const bool connected = qp->qp_type == IBV_QPT_RC;
  Require(ibv_modify_qp(qp, &wiring, IBV_QP_STATE | (connected ? kForRtr : 0)) == 0, "reach RTR");
  wiring.qp_state = IBV_QPS_RTS;
  Require(ibv_modify_qp(qp, &wiring, IBV_QP_STATE | IBV_QP_SQ_PSN | (connected ? kForRts : 0)) == 0,
          "reach RTS");
}

rdma_cm_id* Node::Listen(std::uint16_t port) const {
  rdma_cm_id* listener = NewId();
  sockaddr_in own = AddressOn(host_, port);
  Require(rdma_bind_addr(listener, Generic(own)) == 0 && rdma_listen(listener, 16) == 0, "listen");
  return listener;
}

void Node::GiveQp(rdma_cm_id* id) const {
  std::uint8_t timeout = kUsualAckTimeout;
  ibv_qp_init_attr options = QpOptions(IBV_QPT_RC);
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
  Require(rdma_create_qp(id, pd_, &options) == 0, "give an id a QP");
}

ibv_qp* Node::Accept(rdma_cm_id* listener) const {
  rdma_cm_id* id = nullptr;
  rdma_conn_param parameters = kParameters;
  Require(rdma_get_request(listener, &id) == 0, "get a request");
  GiveQp(id);
  Require(rdma_accept(id, &parameters) == 0, "accept");
  return id->qp;
}

ibv_qp* Node::Connect(std::size_t host, std::uint16_t port) const {
  constexpr int kMilliseconds = 50'000;
  rdma_cm_id* id = NewId();
  sockaddr_in peer = AddressOn(host, port);
  rdma_conn_param parameters = kParameters;
  Require(rdma_resolve_addr(id, nullptr, Generic(peer), kMilliseconds) == 0 &&
              rdma_resolve_route(id, kMilliseconds) == 0,
          "resolve");
  GiveQp(id);
  Require(rdma_connect(id, &parameters) == 0, "connect");
  return id->qp;
}

std::pair<ibv_qp*, ibv_qp*> Node::ConnectToItself() const {
  rdma_cm_id* listener = Listen(0);
  auto accepted = std::async(std::launch::async, [&] { return Accept(listener); });
  ibv_qp* connected = Connect(host_, ntohs(rdma_get_src_port(listener)));
  return {connected, accepted.get()};
}

std::optional<ibv_wc> Node::Poll() const {
  ibv_wc completion{};
  const int count = ibv_poll_cq(cq_, 1, &completion);
  Require(count >= 0, "poll");
  return count > 0 ? std::optional(completion) : std::nullopt;
}

ibv_wc Node::Await() const {
  while (true) {
    if (const std::optional<ibv_wc> completion = Poll()) return *completion;
    ibv_req_notify_cq(cq_, 0);
    if (const std::optional<ibv_wc> completion = Poll()) return *completion;
    pollfd event{.fd = cq_->channel->fd, .events = POLLIN};
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    Require(poll(&event, 1, Deadline(kTimeout).RemainingMilliseconds()) == 1 &&
                ibv_get_cq_event(cq_->channel, &cq, &context) == 0,
            "get a completion");
    ibv_ack_cq_events(cq, 1);
  }
}

void Node::AwaitSuccess() const {
  const ibv_wc_status status = Await().status;
  Require(status == IBV_WC_SUCCESS, fmt::format("complete: {}", ibv_wc_status_str(status)));
}

void Post(ibv_qp* qp, ibv_wr_opcode opcode, const Region& local, RemoteMemory remote,
          std::uint64_t id) {
  ibv_send_wr request{.wr_id = id, .opcode = opcode};
  request.wr.rdma = {remote.address, remote.key};
  PostOne(qp, request, local);
}

void PostDatagram(ibv_qp* qp, const Region& local, ibv_ah* path, std::uint32_t to) {
  ibv_send_wr request{.opcode = IBV_WR_SEND};
  request.wr.ud = {path, to, kQkey};
  PostOne(qp, request, local);
}

void PostReceive(ibv_qp* qp, const Region& local, std::uint64_t id) {
  ibv_sge sge = local.Sge();
  ibv_recv_wr request{.wr_id = id, .sg_list = &sge, .num_sge = 1};
  ibv_recv_wr* bad = nullptr;
  Require(ibv_post_recv(qp, &request, &bad) == 0, "post a receive");
}

}  // namespace portcap::workload
