#include "portcap/tests/conformance/bench.h"

#include <endian.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

#include "portcap/base/blocking_io.h"

namespace portcap::conformance {
namespace {

constexpr int kResolveMilliseconds = 5000;
constexpr std::uint32_t kFirstPsn = 0xfffffe;  // So that most cases cross the wrap.

// For librdmacm, which returns -1.
void NeedCm(int result, std::string_view step) { Need(result == 0 ? 0 : errno, step); }

Owned<rdma_cm_id> BoundId(rdma_event_channel* events, sockaddr_storage address) {
  rdma_cm_id* made = nullptr;
  NeedCm(rdma_create_id(events, &made, nullptr, RDMA_PS_TCP), "create id");
  Owned<rdma_cm_id> id(made, rdma_destroy_id);
  NeedCm(rdma_bind_addr(made, reinterpret_cast<sockaddr*>(&address)), "bind");
  return id;
}

ibv_ah_attr PathToSelf(const rdma_cm_id& id, std::span<const std::uint8_t> gid_prefix) {
  ibv_port_attr port{};
  Need(ibv_query_port(id.verbs, id.port_num, &port), "query port");
  for (int index = 0; index < port.gid_tbl_len; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(id.verbs, id.port_num, index, &entry, 0) != 0) continue;
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V1) continue;
    if (!std::equal(gid_prefix.begin(), gid_prefix.end(), entry.gid.raw)) continue;
    return {
        .grh = {.dgid = entry.gid, .sgid_index = static_cast<std::uint8_t>(index), .hop_limit = 64},
        .dlid = port.lid,
        .is_global = 1,
        .port_num = id.port_num};
  }
  throw std::runtime_error("the port lacks the address's GID, or a link-local one");
}

std::vector<std::uint8_t> Pattern(char side, std::size_t size) {
  constexpr std::uint64_t kHighBits = 0x8080808080808080;
  std::mt19937_64 random(side);
  std::vector<std::uint64_t> words((size / sizeof kHighBits) + 1);
  for (std::uint64_t& word : words)
    word = side == 'a' ? random() & ~kHighBits : random() | kHighBits;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(words.data());
  return {bytes, bytes + size};
}

Range RangeOf(const ibv_mr& region, std::size_t offset, std::uint32_t length) {
  return {reinterpret_cast<std::uintptr_t>(region.addr) + offset, length, region.lkey, region.rkey};
}

std::vector<ibv_sge> SgesOf(const Ranges& ranges) {
  std::vector<ibv_sge> sges;
  for (const Range& range : ranges) sges.push_back({range.address, range.length, range.lkey});
  return sges;
}

ibv_send_wr RequestOf(const Work& work, const Side& side) {
  ibv_send_wr request{.opcode = work.opcode, .send_flags = work.flags};
  request.imm_data = htobe32(kImmediate);
  request.qp_type.xrc.remote_srqn = side.remote_srq;
  if (work.key != 0) request.invalidate_rkey = work.key;
  if (work.window != nullptr) {
    request.bind_mw = {work.window, work.key, work.binding};
    request.imm_data = 0;  // rxe's library insists.
  }
  if (side.type == IBV_QPT_UD) {
    request.wr.ud = {side.ah.get(), side.attributes.dest_qp_num, work.qkey};
  } else if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
             work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    request.wr.atomic = {work.remote.address, work.operand, work.swap, work.remote.rkey};
  } else {
    request.wr.rdma = {work.remote.address, work.remote.rkey};
  }
  return request;
}

// Send or receive requests, numbered and linked.
template <typename Request>
class Chain {
 public:
  void Add(Side& side, Request request, const Ranges& ranges) {
    request.wr_id = ++side.last_id;
    request.sg_list = sges_.emplace_back(SgesOf(ranges)).data();
    request.num_sge = static_cast<int>(ranges.size());
    requests_.push_back(request);
  }

  template <typename Queue>
  std::size_t Post(Bench& bench, int (*post)(Queue*, Request*, Request**), Queue* queue) {
    for (std::size_t i = 1; i < requests_.size(); ++i) requests_[i - 1].next = &requests_[i];
    Request* bad = nullptr;
    const int error = post(queue, requests_.data(), &bad);
    if (error == 0 && bad == nullptr) return requests_.size();
    bench.Note("post {} at {}", ErrnoName(error),
               bad ? fmt::format("#{}", bad->wr_id) : "no bad_wr");
    return bad != nullptr ? bad - requests_.data() : 0;
  }

 private:
  std::vector<Request> requests_;
  std::vector<std::vector<ibv_sge>> sges_;
};

std::string_view StatusName(ibv_wc_status status) {
  constexpr std::array kNames{
      "SUCCESS",        "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR",   "LOC_PROT_ERR",
      "WR_FLUSH_ERR",   "MW_BIND_ERR", "BAD_RESP_ERR",  "LOC_ACCESS_ERR",   "REM_INV_REQ_ERR",
      "REM_ACCESS_ERR", "REM_OP_ERR",  "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR"};
  return status < kNames.size() ? kNames.at(status) : ibv_wc_status_str(status);
}

std::string_view OpcodeName(ibv_wc_opcode opcode) {
  constexpr std::array kSent{"SEND",      "WRITE",   "READ",     "COMP_SWAP",
                             "FETCH_ADD", "BIND_MW", "LOCAL_INV"};
  if (opcode == IBV_WC_RECV) return "RECV";
  if (opcode == IBV_WC_RECV_RDMA_WITH_IMM) return "RECV_WRITE";
  return opcode < kSent.size() ? kSent.at(opcode) : "unknown";
}

// Only the fields that verbs define for such a completion.
std::string Describe(const ibv_wc& wc) {
  if (wc.status != IBV_WC_SUCCESS) return std::string(StatusName(wc.status));
  std::string text(OpcodeName(wc.opcode));
  if (wc.opcode == IBV_WC_SEND || wc.opcode == IBV_WC_RDMA_WRITE || wc.opcode == IBV_WC_BIND_MW ||
      wc.opcode == IBV_WC_LOCAL_INV)
    return text;
  text += fmt::format(" {}", wc.byte_len);
  if ((wc.wc_flags & IBV_WC_WITH_IMM) != 0) text += fmt::format(" imm {:#x}", be32toh(wc.imm_data));
  if ((wc.wc_flags & IBV_WC_WITH_INV) != 0) text += " invalidating";
  return text;
}

}  // namespace

std::string ErrnoName(int error) {
  if (error == 0) return "ok";
  const char* name = strerrorname_np(std::abs(error));
  return name != nullptr ? fmt::format("{}{}", error < 0 ? "-" : "", name) : std::to_string(error);
}

std::string_view StateName(ibv_qp_state state) {
  constexpr std::array kNames{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR", "UNKNOWN"};
  return kNames.at(state);
}

void Need(int error, std::string_view step) {
  if (error != 0) throw std::runtime_error(fmt::format("{} {}", step, ErrnoName(error)));
}

Site::Site(const char* text) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(text, nullptr, &hints, &found) != 0) throw std::runtime_error("not an address");
  std::memcpy(&address, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);

  id_ = BoundId(nullptr, address);
  context = id_->verbs;
  if (context == nullptr) throw std::runtime_error("no RDMA port has the address");
  iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
  if (iwarp) return;
  self = PathToSelf(*id_, id_->route.addr.addr.ibaddr.sgid.raw);
  link_local = PathToSelf(*id_, std::to_array<std::uint8_t>({0xfe, 0x80}));
}

Side::Side(const Site& site, char name)
    : attributes{.path_mtu = IBV_MTU_1024,
                 .qkey = kQkey,
                 .rq_psn = kFirstPsn,
                 .sq_psn = kFirstPsn,
                 .qp_access_flags = kAllAccess,
                 .ah_attr = site.self,
                 .max_rd_atomic = 4,
                 .max_dest_rd_atomic = 4,
                 .min_rnr_timer = 1,
                 .port_num = site.self.port_num,
                 .timeout = 18,
                 .retry_cnt = 7,
                 .rnr_retry = 2},
      site(site),
      name(name),
      pd(Own(ibv_alloc_pd(site.context), ibv_dealloc_pd, "allocate PD")) {}

ibv_qp_init_attr_ex Side::QpRequest() const {
  return {.send_cq = cq.get(),
          .recv_cq = cq.get(),
          .srq = srq.get(),
          .cap = capacity,
          .qp_type = type,
          .sq_sig_all = signals_all,
          .comp_mask =
              IBV_QP_INIT_ATTR_PD | (send_ops != 0 ? unsigned{IBV_QP_INIT_ATTR_SEND_OPS_FLAGS} : 0),
          .pd = pd.get(),
          .send_ops_flags = send_ops};
}

void Side::Create(rdma_cm_id* through) {
  memory = original = Pattern(name, memory_size);
  WithAccess(kAllAccess);
  scratch_region = Own(ibv_reg_mr(pd.get(), scratch.data(), scratch.size(), kAllAccess),
                       ibv_dereg_mr, "register");
  channel = Own(ibv_create_comp_channel(site.context), ibv_destroy_comp_channel, "create channel");
  if (send_ops != 0) {
    ibv_cq_init_attr_ex wanted{.cqe = static_cast<std::uint32_t>(cq_entries),
                               .wc_flags = IBV_WC_STANDARD_FLAGS};
    extended_cq = ibv_create_cq_ex(site.context, &wanted);
    cq = Own(ibv_cq_ex_to_cq(extended_cq), ibv_destroy_cq, "create extended CQ");
  } else {
    cq = Own(ibv_create_cq(site.context, cq_entries, this, channel.get(), 0), ibv_destroy_cq,
             "create CQ");
  }
  if (shares_receives) {
    ibv_srq_init_attr wanted{.attr = {capacity.max_recv_wr, capacity.max_recv_sge}};
    srq = Own(ibv_create_srq(pd.get(), &wanted), ibv_destroy_srq, "create SRQ");
    capacity.max_recv_wr = wanted.attr.max_wr;
  }
  ibv_qp_init_attr_ex wanted = QpRequest();
  if (through != nullptr) NeedCm(rdma_create_qp_ex(through, &wanted), "create QP");
  qp = Own(through ? through->qp : ibv_create_qp_ex(site.context, &wanted), ibv_destroy_qp,
           "create QP");
  if (!srq) capacity = wanted.cap;
  attributes.dest_qp_num = qp->qp_num;
}

Range Side::At(std::size_t offset, std::uint32_t length) {
  return RangeOf(*regions.front(), offset, length);
}

Range Side::Scratch(std::uint32_t length) const { return RangeOf(*scratch_region, 0, length); }

Range Side::WithAccess(int access) {
  regions.push_back(
      Own(ibv_reg_mr(pd.get(), memory.data(), memory.size(), access), ibv_dereg_mr, "register"));
  return RangeOf(*regions.back(), 0, kLength);
}

int Side::MaskFor(ibv_qp_state to) const {
  constexpr int kPlace = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  const bool datagram = type == IBV_QPT_UD;
  const ibv_qp_state from = Query().qp_state;
  if (to == IBV_QPS_INIT) return kPlace | (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  if (to == IBV_QPS_RTR && !datagram) {
    return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
           (type == IBV_QPT_UC ? 0 : IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  }
  if (to != IBV_QPS_RTS || from >= IBV_QPS_RTS) return IBV_QP_STATE;
  if (datagram || type == IBV_QPT_UC) return IBV_QP_STATE | IBV_QP_SQ_PSN;
  return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC;
}

int Side::Move(ibv_qp_state to, int mask) {
  attributes.qp_state = to;
  return ibv_modify_qp(qp.get(), &attributes, mask);
}

void Side::ResetAndRaise(ibv_qp_state to) {
  // rxe drains in the background, and until then lets a QP leave SQD only for ERR.
  const auto drained = [&] { return qp->state != IBV_QPS_SQD || Query().sq_draining == 0; };
  Eventually(kTimeout, drained);
  for (const ibv_qp_state step : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, to}) {
    Need(Move(step), StateName(step));
    if (step == to) break;
  }
  Eventually(kTimeout, drained);
}

ibv_qp_attr Side::Query() const {
  constexpr int kEveryAttribute = (IBV_QP_DEST_QPN << 1) - 1;
  ibv_qp_attr now{};
  ibv_qp_init_attr initial{};
  Need(ibv_query_qp(qp.get(), &now, kEveryAttribute, &initial), "query QP");
  return now;
}

void Bench::Connect() {
  if (site.iwarp) return ConnectThroughCm();
  Introduce();
  Raise();
}

void Bench::Introduce() {
  a.Create();
  b.Create();
  std::swap(a.attributes.dest_qp_num, b.attributes.dest_qp_num);
}

void Bench::Raise() {
  for (Side* side : {&a, &b}) {
    side->ResetAndRaise(IBV_QPS_RTS);
    if (side->type != IBV_QPT_UD) continue;
    side->ah =
        Own(ibv_create_ah(side->pd.get(), &side->attributes.ah_attr), ibv_destroy_ah, "create AH");
  }
}

void Bench::ConnectThroughCm() {
  const auto terms = [](const ibv_qp_attr& attributes) {
    return rdma_conn_param{.responder_resources = attributes.max_dest_rd_atomic,
                           .initiator_depth = attributes.max_rd_atomic,
                           .retry_count = attributes.retry_cnt,
                           .rnr_retry_count = attributes.rnr_retry};
  };
  cm_events_ = Own(rdma_create_event_channel(), rdma_destroy_event_channel, "open rdma_cm");
  const Owned<rdma_cm_id> listener = BoundId(cm_events_.get(), site.address);
  NeedCm(rdma_listen(listener.get(), 1), "listen");

  a.id = BoundId(cm_events_.get(), site.address);
  NeedCm(rdma_resolve_addr(a.id.get(), nullptr, rdma_get_local_addr(listener.get()),
                           kResolveMilliseconds),
         "resolve address");
  AwaitCm(RDMA_CM_EVENT_ADDR_RESOLVED);
  NeedCm(rdma_resolve_route(a.id.get(), kResolveMilliseconds), "resolve route");
  AwaitCm(RDMA_CM_EVENT_ROUTE_RESOLVED);
  a.Create(a.id.get());
  rdma_conn_param asked = terms(a.attributes);
  NeedCm(rdma_connect(a.id.get(), &asked), "connect");

  b.id = {AwaitCm(RDMA_CM_EVENT_CONNECT_REQUEST), rdma_destroy_id};
  b.Create(b.id.get());
  rdma_conn_param granted = terms(b.attributes);
  NeedCm(rdma_accept(b.id.get(), &granted), "accept");
  AwaitCm(RDMA_CM_EVENT_ESTABLISHED);
  AwaitCm(RDMA_CM_EVENT_ESTABLISHED);
}

rdma_cm_id* Bench::AwaitCm(rdma_cm_event_type type) {
  if (!IsReadable(cm_events_->fd, kTimeout)) Need(ETIMEDOUT, rdma_event_str(type));
  rdma_cm_event* event = nullptr;
  NeedCm(rdma_get_cm_event(cm_events_.get(), &event), "get CM event");
  const Owned<rdma_cm_event> taken(event, rdma_ack_cm_event);
  if (event->event != type) throw std::runtime_error(rdma_event_str(event->event));
  return event->id;
}

std::size_t Bench::Post(Side& side, const std::vector<Work>& works) {
  Chain<ibv_send_wr> chain;
  for (const Work& work : works) chain.Add(side, RequestOf(work, side), work.local);
  return chain.Post(*this, ibv_post_send, side.qp.get());
}

std::size_t Bench::Receive(Side& side, const std::vector<Ranges>& receives) {
  Chain<ibv_recv_wr> chain;
  for (const Ranges& ranges : receives) chain.Add(side, {}, ranges);
  if (side.srq) return chain.Post(*this, ibv_post_srq_recv, side.srq.get());
  return chain.Post(*this, ibv_post_recv, side.qp.get());
}

void Bench::Receive(std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) Receive(b, {{b.At(i * kLength)}});
}

void Bench::Run(std::vector<Work> works) {
  const Work probe{IBV_WR_RDMA_READ, {a.Scratch(1)}, b.Scratch(1)};
  works.push_back(probe);
  if (Post(a, works) < works.size()) Post(a, {probe});
  bool failed = false;
  do {
    // siw does not always flush what follows an error.
    if (!Poll(a, failed && site.iwarp ? kGlance : kTimeout)) {
      Note("next never completes");
      break;
    }
    failed = last.status != IBV_WC_SUCCESS;
    if (last.wr_id != a.last_id) {
      NoteLast(a);
    } else if (failed) {
      Note("next {}", Describe(last));
    }
  } while (last.wr_id != a.last_id);
  if (!failed) return;
  AwaitFailure(a, kGlance);
  // On iWARP the stream ends as well. siw may raise an event and leave the QP as it was.
  if (site.iwarp) AwaitFailure(b, IsReadable(site.context->async_fd) ? kGlance : kTimeout);
}

bool Bench::Poll(Side& side, Duration limit) {
  return Eventually(limit, [&] { return ibv_poll_cq(side.cq.get(), 1, &last) > 0; });
}

void Bench::NoteLast(const Side& side) {
  Note("{}#{} {}{}", side.name, last.wr_id, Describe(last),
       last.qp_num == side.qp->qp_num ? "" : " of another QP");
}

void Bench::Await(Side& side, std::size_t count, Duration limit) {
  for (std::size_t i = 0; i < count; ++i) {
    if (!Poll(side, limit)) return Note("nothing on {}", side.name);
    NoteLast(side);
  }
}

void Bench::AwaitFailure(const Side& side, Duration limit) {
  Eventually(limit, [&] { return side.Query().qp_state == IBV_QPS_ERR; });
}

std::string Bench::TakeEvent(Duration limit) const {
  if (!IsReadable(site.context->async_fd, limit)) return "";
  ibv_async_event event{};
  NeedCm(ibv_get_async_event(site.context, &event), "get async event");
  ibv_ack_async_event(&event);
  const void* element = event.element.qp;
  const bool ours = element == a.qp.get() || element == a.cq.get() || element == a.srq.get();
  return fmt::format("{} event: {}", ours ? 'a' : 'b', ibv_event_type_str(event.event_type));
}

void Bench::AwaitEvent(Duration limit) {
  const std::string event = TakeEvent(limit);
  Note("{}", event.empty() ? "no event" : event);
}

// "b[8+64]=a[0]": the 64 bytes at 8 in b's memory are those that a's had at 0.
void Bench::NoteChanges(const Side& side, const Side& source) {
  constexpr std::ptrdiff_t kTelling = 4;  // So many bytes of a pattern show where they came from.
  if (side.memory == side.original) return;
  const auto end = side.memory.end();
  for (auto at = side.memory.begin();;) {
    at = std::mismatch(at, end, side.original.begin() + (at - side.memory.begin())).first;
    if (at == end) return;
    const auto offset = at - side.memory.begin();
    const auto from = std::search(source.original.begin(), source.original.end(), at,
                                  at + std::min(kTelling, end - at));
    if (from == source.original.end()) return Note("{}[{}] is garbled", side.name, offset);
    const auto stop = std::mismatch(at, end, from, source.original.end()).first;
    Note("{}[{}+{}]={}[{}]", side.name, offset, stop - at, source.name,
         from - source.original.begin());
    at = stop;
  }
}

void Bench::NoteAftermath() {
  for (Side* side : {&a, &b}) {
    if (!side->qp) continue;
    const ibv_qp_state state = side->Query().qp_state;
    while (Poll(*side, {})) NoteLast(*side);
    NoteChanges(*side, side == &a ? b : a);
    if (state != IBV_QPS_RTS) Note("{} in {}", side->name, StateName(state));
  }
  std::vector<std::string> events;
  for (std::string event = TakeEvent({}); !event.empty(); event = TakeEvent({}))
    events.push_back(event);
  std::ranges::sort(events);
  notes_.insert(notes_.end(), events.begin(), events.end());
}

}  // namespace portcap::conformance
