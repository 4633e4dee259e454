#pragma once

#include <poll.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

// One end of a connection, for test programs that end at the first failure and free nothing.
namespace portcap::interop {

template <typename T>
T Checked(T result, const char* call) {
  if (result) return result;
  std::perror(call);
  std::exit(1);
}

inline void Await(int fd) {
  constexpr int kTimeoutMs = 60000;
  pollfd ready{.fd = fd, .events = POLLIN};
  Checked(poll(&ready, 1, kTimeoutMs) == 1, "nothing came");
}

struct Event {
  rdma_cm_event_type type;
  int status;
  rdma_cm_id* id;
  std::string data;
};

struct Peer {
  static constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

  Peer(const char* host, const char* port, int flags) {
    const rdma_addrinfo hints{.ai_flags = flags, .ai_port_space = RDMA_PS_TCP};
    Checked(rdma_getaddrinfo(host, port, &hints, &address) == 0, "rdma_getaddrinfo");
    Checked(rdma_create_id(events, &id, nullptr, RDMA_PS_TCP) == 0, "rdma_create_id");
  }

  Event NextEvent() const {
    Await(events->fd);
    rdma_cm_event* event = nullptr;
    Checked(rdma_get_cm_event(events, &event) == 0, "rdma_get_cm_event");
    const rdma_conn_param& given = event->param.conn;
    Event copy{event->event, event->status, event->id};
    if (given.private_data != nullptr) {
      copy.data.assign(static_cast<const char*>(given.private_data), given.private_data_len);
    }
    rdma_ack_cm_event(event);
    return copy;
  }

  void Resolve() const {
    constexpr int kTimeoutMs = 10000;
    rdma_resolve_addr(id, nullptr, address->ai_dst_addr, kTimeoutMs);
    Checked(NextEvent().type == RDMA_CM_EVENT_ADDR_RESOLVED, "rdma_resolve_addr");
    rdma_resolve_route(id, kTimeoutMs);
    Checked(NextEvent().type == RDMA_CM_EVENT_ROUTE_RESOLVED, "rdma_resolve_route");
  }

  // The QP gets librdmacm's own CQs, with a channel each.
  void MakeQp() {
    ibv_qp_init_attr queues{.cap = {8, 8, 1, 1}, .qp_type = IBV_QPT_RC};
    Checked(rdma_create_qp(id, nullptr, &queues) == 0, "rdma_create_qp");
    region = Checked(ibv_reg_mr(id->pd, memory.data(), memory.size(), kAccess), "ibv_reg_mr");
  }

  ibv_sge At(std::size_t offset, std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(&memory.at(offset)), length, region->lkey};
  }

  void Receive(ibv_sge sge) const {
    ibv_recv_wr request{.sg_list = &sge, .num_sge = 1};
    ibv_recv_wr* bad = nullptr;
    Checked(ibv_post_recv(id->qp, &request, &bad) == 0, "ibv_post_recv");
  }

  void Post(ibv_send_wr request, ibv_sge sge) const {
    request.sg_list = &sge;
    request.num_sge = 1;
    request.send_flags |= IBV_SEND_SIGNALED;
    ibv_send_wr* bad = nullptr;
    Checked(ibv_post_send(id->qp, &request, &bad) == 0, "ibv_post_send");
  }

  ibv_wc Sent() const { return NextOf(id->send_cq); }
  ibv_wc Received() const { return NextOf(id->recv_cq); }

  static ibv_wc NextOf(ibv_cq* cq) {
    ibv_wc wc{};
    for (void* unused = nullptr; ibv_req_notify_cq(cq, 0) == 0 && ibv_poll_cq(cq, 1, &wc) == 0;) {
      Await(cq->channel->fd);
      Checked(ibv_get_cq_event(cq->channel, &cq, &unused) == 0, "ibv_get_cq_event");
    }
    return wc;
  }

  rdma_event_channel* events = Checked(rdma_create_event_channel(), "rdma_create_event_channel");
  rdma_addrinfo* address = nullptr;
  rdma_cm_id* id = nullptr;
  ibv_mr* region = nullptr;
  alignas(8) std::array<char, 16384> memory{};
};

}  // namespace portcap::interop
