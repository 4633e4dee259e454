#pragma once

#include <fcntl.h>
#include <poll.h>

#include <chrono>
#include <cstring>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/rng.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/test_wire.h"

namespace portcap::fabric::verbs {

// A port of the built-in fabric, and which of its GIDs to use.
struct Place {
  std::string_view device;
  std::uint8_t port = 1;
  std::optional<ibv_gid_type> gid_type;  // Empty for no global route header.
  bool ipv4 = false;
};

inline constexpr Place kIb{"mixed0", 1};
inline constexpr Place kGlobalIb{"mixed0", 1, IBV_GID_TYPE_IB};
inline constexpr Place kRoceV1{"mixed0", 2, IBV_GID_TYPE_ROCE_V1, true};
inline constexpr Place kRoce{"mixed0", 2, IBV_GID_TYPE_ROCE_V2, true};
inline constexpr Place kRoceIpv6{"mixed0", 2, IBV_GID_TYPE_ROCE_V2};
inline constexpr Place kIwarp{"iwarp0"};

inline constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr std::uint32_t kQkey = 0x1234;
inline constexpr std::chrono::seconds kTimeout{20};

template <typename T>
T* Made(T* object) {
  if (object == nullptr) throw std::runtime_error(ErrnoText(errno));
  return object;
}

// The errno of a call that should have made nothing.
inline int ErrnoIfNull(const void* object) { return object == nullptr ? errno : 0; }

// An open device with the usual objects, all of which closing it destroys.
struct End {
  static constexpr std::uint32_t kDepth = 64;
  static constexpr std::uint32_t kSize = 2 << 20;

  End(TestWire& wire, int host, const Place& place, std::size_t size = kSize)
      : wire(wire), place(place), memory(size) {
    for (const auto& device : wire.driver(host).Devices()) {
      if (device->name == place.device) context = Made(OpenDevice(device.get()));
    }
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    pd = Made(AllocPd(context));
    channel = Made(CreateCompChannel(context));
    cq = Made(CreateCq(context, 4 * kDepth, this, channel, 0));
    mr = Register(kAllAccess);
  }
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() { CloseDevice(context); }

  ibv_mr* Register(int access) { return Made(RegMr(pd, memory.data(), memory.size(), access)); }

  ibv_qp_init_attr_ex QpOptions(ibv_qp_type type) const {
    return {.send_cq = cq,
            .recv_cq = cq,
            .cap = {kDepth, kDepth, 4, 4, 64},
            .qp_type = type,
            .comp_mask = IBV_QP_INIT_ATTR_PD,
            .pd = pd};
  }
  ibv_qp* TryQp(ibv_qp_init_attr_ex options) const {
    return verbs_get_ctx(context)->create_qp_ex(context, &options);
  }
  void MakeQp(ibv_qp_type type) { qp = Made(TryQp(QpOptions(type))); }
  QpName name() const { return {GetDeviceIndex(context->device), qp->qp_num}; }

  ibv_gid_entry FindGid(const Place& wanted) const {
    std::vector<ibv_gid_entry> entries(32);
    entries.resize(
        static_cast<std::size_t>(QueryGidTable(context, entries.data(), entries.size())));
    return *std::ranges::find_if(entries, [&](const ibv_gid_entry& entry) {
      return entry.port_num == wanted.port && entry.gid_type == wanted.gid_type &&
             (entry.gid.raw[0] == 0) == wanted.ipv4;
    });
  }

  ibv_ah_attr AddressOf(const End& peer) const {
    ibv_port_attr port{};
    QueryPort(peer.context, place.port, &port);
    ibv_ah_attr address{.dlid = port.lid, .port_num = place.port};
    if (!place.gid_type) return address;
    address.is_global = 1;
    address.grh = {.dgid = peer.FindGid(place).gid,
                   .sgid_index = static_cast<std::uint8_t>(FindGid(place).gid_index),
                   .hop_limit = 9,
                   .traffic_class = 0x60};
    return address;
  }

  // The PSNs soon wrap.
  ibv_qp_attr WiringTo(const End& peer) const {
    return {.path_mtu = IBV_MTU_1024,
            .qkey = kQkey,
            .rq_psn = ib::kPsnMask - 2,
            .sq_psn = ib::kPsnMask - 2,
            .dest_qp_num = peer.qp->qp_num,
            .qp_access_flags = kAllAccess,
            .ah_attr = AddressOf(peer),
            .max_rd_atomic = 4,
            .max_dest_rd_atomic = 4,
            .min_rnr_timer = 1,
            .port_num = place.port,
            .timeout = 8,
            .retry_cnt = 7,
            .rnr_retry = 7};
  }

  int Move(ibv_qp_state state, int mask = 0, ibv_qp_attr attributes = {}) const {
    attributes.qp_state = state;
    return ModifyQp(qp, &attributes, mask | IBV_QP_STATE);
  }

  // From RESET. Gives the first errno.
  int Start(const ibv_qp_attr& wiring, ibv_qp_state last = IBV_QPS_RTS) const {
    const bool ud = qp->qp_type == IBV_QPT_UD;
    const int reliable = ud || qp->qp_type == IBV_QPT_UC ? 0 : ~0;
    const std::pair<ibv_qp_state, int> steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)},
        {IBV_QPS_RTR, (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                          (reliable & (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN | (reliable & (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                                   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC))}};
    for (const auto& [state, mask] : steps) {
      if (const int error = state <= last ? Move(state, mask, wiring) : 0) return error;
    }
    return 0;
  }

  ibv_qp_attr Query() const {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    QueryQp(qp, &attributes, IBV_QP_STATE, &initial);
    return attributes;
  }
  ibv_qp_state state() const { return Query().qp_state; }

  ibv_sge Sge(std::uint32_t length, std::size_t offset = 0) const {
    return {reinterpret_cast<std::uintptr_t>(memory.data()) + offset, length, mr->lkey};
  }

  // Its id is its opcode.
  struct Request {
    ibv_send_wr wr;
    std::vector<ibv_sge> sges;
  };

  // Signalled, and aimed at the start of the peer's memory. An atomic adds 1, or swaps 1 for 7.
  Request To(const End& peer, ibv_wr_opcode opcode, std::uint32_t length = 8) const {
    ibv_send_wr wr{.wr_id = opcode, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    wr.imm_data = 0xfeed;
    if (qp->qp_type == IBV_QPT_UD) {
      ibv_ah_attr address = AddressOf(peer);
      wr.wr.ud = {Made(CreateAh(pd, &address)), peer.qp->qp_num, kQkey};
    } else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      wr.wr.atomic = {peer.Sge(0).addr, 1, 7, peer.mr->rkey};
    } else {
      wr.wr.rdma = {peer.Sge(0).addr, peer.mr->rkey};
    }
    return {wr, {Sge(length)}};
  }

  Request Binding(ibv_mw* window, const ibv_mw_bind_info& info) const {
    Request request = To(*this, IBV_WR_BIND_MW);
    request.wr.bind_mw = {window, ibv_inc_rkey(window->rkey), info};
    return request;
  }

  // As one list.
  int Post(std::vector<Request> requests) {
    ibv_send_wr* list = nullptr;
    ibv_send_wr** link = &list;
    for (auto& [wr, sges] : requests) {
      wr.sg_list = sges.data();
      wr.num_sge = static_cast<int>(sges.size());
      *std::exchange(link, &wr.next) = &wr;
    }
    ibv_send_wr* bad = nullptr;
    const int error = ibv_post_send(qp, list, &bad);
    if (error != 0) bad_id = bad->wr_id;
    return error;
  }
  int Post(const Request& request) { return Post(std::vector{request}); }

  int Receive(std::vector<ibv_sge> sges, std::uint64_t id = 0, ibv_srq* srq = nullptr) const {
    ibv_recv_wr wr{.wr_id = id, .sg_list = sges.data(), .num_sge = static_cast<int>(sges.size())};
    ibv_recv_wr* bad = nullptr;
    return srq != nullptr ? ibv_post_srq_recv(srq, &wr, &bad) : ibv_post_recv(qp, &wr, &bad);
  }

  ibv_wc Next(ibv_cq* from = nullptr) const {
    const Duration deadline = wire.timer_queue.now() + kTimeout;
    ibv_wc wc{};
    while (ibv_poll_cq(from != nullptr ? from : cq, 1, &wc) != 1) {
      if (!wire.Step() || wire.timer_queue.now() > deadline)
        throw std::runtime_error("no completion came");
    }
    return wc;
  }
  bool HasCompletion() const {
    ibv_wc wc{};
    return ibv_poll_cq(cq, 1, &wc) != 0;
  }
  ibv_wc_status Run(const Request& request) {
    if (const int error = Post(request)) throw std::runtime_error(ErrnoText(error));
    return Next().status;
  }

  // Those that wait now. It acknowledges them.
  std::vector<ibv_event_type> Events() const {
    std::vector<ibv_event_type> types;
    for (ibv_async_event event{}; GetAsyncEvent(context, &event) == 0; AckAsyncEvent(&event)) {
      types.push_back(event.event_type);
    }
    return types;
  }

  void Fill(std::uint32_t seed) {
    Rng rng(seed);
    for (std::size_t at = 0; at < memory.size(); at += sizeof(std::uint64_t)) {
      const std::uint64_t bits = rng.Next();
      std::memcpy(&memory[at], &bits, sizeof bits);
    }
  }
  std::uint64_t word(std::size_t index = 0) const {
    return Load<std::uint64_t>(std::as_bytes(std::span(memory)).subspan(index * ib::kAtomicSize));
  }

  TestWire& wire;
  const Place place;
  std::vector<std::uint8_t> memory;
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_cq* cq = nullptr;
  ibv_mr* mr = nullptr;
  ibv_qp* qp = nullptr;
  std::uint64_t bad_id = 0;  // Of the request that was last refused.
};

// Whether a's first bytes are also at that place in b's memory.
inline bool Agree(const End& a, const End& b, std::size_t length, std::size_t b_offset = 0) {
  return std::memcmp(a.memory.data(), &b.memory.at(b_offset), length) == 0;
}

// An end on each host, with a QP that is not yet connected.
struct Pair {
  using Tweak = std::function<void(ibv_qp_attr& of_a, ibv_qp_attr& of_b)>;

  explicit Pair(const Place& place, ibv_qp_type type = IBV_QPT_RC, const WireOptions& options = {},
                std::size_t size = End::kSize)
      : wire(options), a(wire, 0, place, size), b(wire, 1, place, size) {
    a.MakeQp(type);
    b.MakeQp(type);
  }

  void Connect(const Tweak& tweak = {}) {
    if (a.place.device == kIwarp.device) return wire.ConnectStream(a.name(), b.name());
    ibv_qp_attr of_a = a.WiringTo(b);
    ibv_qp_attr of_b = b.WiringTo(a);
    if (tweak) tweak(of_a, of_b);
    if (a.Start(of_a) != 0 || b.Start(of_b) != 0) throw std::runtime_error(ErrnoText(errno));
  }

  TestWire wire;
  End a;
  End b;
};

}  // namespace portcap::fabric::verbs
