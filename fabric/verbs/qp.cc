#include "portcap/fabric/verbs/qp.h"

#include <endian.h>

#include <algorithm>

#include "portcap/fabric/verbs/qp_rules.h"
#include "portcap/fabric/verbs/windows.h"

namespace portcap::fabric::verbs {
namespace {

unsigned SinkAccessOf(const Adapter& adapter) {
  const Port& port = adapter.ports.front();
  const bool strict = port.Has(Cap::kReadInv) && !adapter.traits.lax_read_sink &&
                      !adapter.engine.uplink().OptionsOf(port).lax_read_sink;
  return strict ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE;
}

// mlx5 gives this in place of a datagram's service level, and UCX 1.13 counts on it for any device.
std::uint8_t RocePacketType(const PathRecord& arrival) {
  constexpr std::uint8_t kIpv6WithUdp = 0b1001;
  constexpr std::uint8_t kIpv4WithUdp = 0b1010;
  if (arrival.gid_type != GidType::kRoceV2) return 0;
  return IpAddress::FromGid(arrival.local_gid).family == Family::kInet ? kIpv4WithUdp
                                                                       : kIpv6WithUdp;
}

}  // namespace

Qp::Qp(Adapter& adapter, QpName name, const ibv_qp_init_attr_ex& given)
    : adapter(adapter),
      name(name),
      type(given.qp_type),
      capacity(given.cap),
      signals_all(given.sq_sig_all != 0),
      sink_access(SinkAccessOf(adapter)),
      pd(Pd::Of(given.pd)),
      send_cq(Cq::Of(given.send_cq)),
      recv_cq(Cq::Of(given.recv_cq)),
      srq(Srq::Of(given.srq)),
      domain(given.xrcd != nullptr ? Xrcd::Of(given.xrcd)->domain : nullptr),
      send_queue_(*this),
      receive_queue_(capacity.max_recv_wr, capacity.max_recv_sge) {
  Reset();
  adapter.qps.emplace(name.number, this);
}

Qp::~Qp() {
  if (!checks_.CheckDestroy(send_queue_.held())) ReleasePosts();
  adapter.qps.erase(name.number);
  uplink().DestroyQp(name);
}

void Qp::Reset() {
  attributes_ = {.qp_state = adapter.iwarp ? IBV_QPS_INIT : IBV_QPS_RESET,
                 .path_mtu = IBV_MTU_1024,
                 .cap = capacity,
                 .port_num = static_cast<std::uint8_t>(adapter.ports.front().number)};
  path_ = {};
  Aim();
  egress_.ForgetRoutes();
  checks_.Reset();
  held_.reset();
  send_queue_.Reset();
  receive_queue_.Clear();
  QpContext& context = *this;
  transport_ = adapter.iwarp ? MakeIwarpTransport(context) : MakeIbTransport(context, type);
  AnswerProbes();
  Show();
}

void Qp::Aim() { egress_.Aim({attributes_.port_num, path_, attributes_.dest_qp_num, mtu()}); }

int Qp::Modify(const ibv_qp_attr& wanted, unsigned mask) {
  if (!adapter.present) return EIO;
  const Result<ibv_qp_attr> next = Modified(adapter, type, attributes_, wanted, mask);
  if (!next) return next.error().os_error;
  if (!adapter.iwarp && HasAny(mask, IBV_QP_AV)) {
    Result<PathRecord> path = PathOf(adapter, next->ah_attr);
    if (!path) return path.error().os_error;
    path_ = *std::move(path);
  }

  if (wanted_ece_options) ece_options = *std::exchange(wanted_ece_options, {}) & kEceOptions;

  const ibv_qp_state before = state();
  attributes_ = *next;
  attributes_.qp_state = before;
  if (const PkeyEntry* entry = PkeyAt(port(), attributes_.pkey_index)) path_.pkey = entry->pkey;
  if (type == IBV_QPT_UD) attributes_.path_mtu = ActiveMtu(port());
  Aim();
  if (next->qp_state == before) return 0;

  if (adapter.iwarp) uplink().MoveQp(name, static_cast<QpState>(next->qp_state));
  Enter(next->qp_state);
  if (next->qp_state != IBV_QPS_RESET || adapter.iwarp) return 0;
  // The drivers of cards do this, though rxe does not.
  for (Cq* cq : {send_cq.get(), recv_cq.get()}) {
    if (cq != nullptr) cq->Purge(name.number);
  }
  return 0;
}

ibv_qp_attr Qp::Query() const {
  ibv_qp_attr attributes = attributes_;
  attributes.cur_qp_state = state();
  attributes.sq_psn = transport_->send_psn();
  attributes.rq_psn = transport_->receive_psn();
  return attributes;
}

void Qp::OnEvent(const QpEvent& event) {
  if (const auto* moved = std::get_if<QpMoved>(&event)) return OnMoved(*moved);
  if (const auto* credit = std::get_if<Credit>(&event)) {
    egress_.OnCredit(*credit);
  } else if (std::holds_alternative<Probed>(event)) {
    ++unanswered_probes_;
    return AnswerProbes();
  } else if (std::holds_alternative<Overflow>(event)) {
    transport_->OnOverflow();
  } else if (std::holds_alternative<ProbeAnswer>(event)) {
    if (!HasStopped()) transport_->OnProbeAnswer();
  } else if (state() != IBV_QPS_RTS) {
    return;
  } else if (const auto* opened = std::get_if<StreamOpened>(&event)) {
    consumed_ = {};
    egress_.ForgetRoutes();
    transport_->OnStreamOpened(*opened);
  } else {
    transport_->OnStreamCorrupt();
  }
  Advance();
}

void Qp::AnswerProbes() {
  if (unanswered_probes_ == 0 || (!HasStopped() && transport_->OwesResponse())) return;
  for (; unanswered_probes_ > 0; --unanswered_probes_) uplink().Report(name, ProbeAnswer{});
}

void Qp::OnMoved(const QpMoved& moved) {
  const iwarp::ReadDepths depths = moved.depths;
  // The program may have moved it further since the CM did.
  const auto next = static_cast<ibv_qp_state>(moved.state);
  if (!adapter.iwarp || next <= state() || next < IBV_QPS_RTS) return;
  if (next == IBV_QPS_RTS) {
    attributes_.max_rd_atomic = static_cast<std::uint8_t>(std::min(depths.outgoing, UINT8_MAX));
    attributes_.max_dest_rd_atomic =
        static_cast<std::uint8_t>(std::min(depths.incoming, UINT8_MAX));
  }
  Enter(next);
}

void Qp::Fail(std::optional<ibv_event_type> event) {
  if (state() == IBV_QPS_ERR || state() == IBV_QPS_RESET) return;
  if (event) Raise(*event);
  if (adapter.iwarp && adapter.present) uplink().MoveQp(name, QpState::kError);
  Enter(IBV_QPS_ERR);
}

void Qp::Enter(ibv_qp_state next) {
  if (next == (adapter.iwarp ? IBV_QPS_INIT : IBV_QPS_RESET)) return Reset();
  attributes_.qp_state = next;
  Show();
  attributes_.sq_draining = next == IBV_QPS_SQD && !adapter.iwarp;
  if (next != IBV_QPS_SQD) attributes_.en_sqd_async_notify = 0;
  Advance();
  if (next == IBV_QPS_ERR && srq) Raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

void Qp::Show() {
  uplink().ShowQp(name, {static_cast<std::uint8_t>(type), static_cast<QpState>(state()),
                         attributes_.port_num, attributes_.dest_qp_num, attributes_.sq_psn});
}

// An iWARP QP that leaves RTS has lost its stream, whichever state it goes to.
bool Qp::HasStopped() const {
  return adapter.iwarp ? state() > IBV_QPS_RTS : state() == IBV_QPS_ERR;
}

void Qp::Advance() {
  if (HasStopped()) return Flush();
  if (state() < IBV_QPS_RTR) return;
  transport_->Advance();
  AnswerProbes();
  if (state() == IBV_QPS_SQE) send_queue_.Flush();
  if (attributes_.sq_draining != 0 && transport_->IsDrained()) {
    attributes_.sq_draining = 0;
    if (attributes_.en_sqd_async_notify != 0) Raise(IBV_EVENT_SQ_DRAINED);
  }
}

void Qp::Flush() {
  transport_->Stop();
  AnswerProbes();
  send_queue_.Flush();
  if (!held_) held_ = receive_queue_.Take();
  for (; held_; held_ = receive_queue_.Take()) CompleteReceive(IBV_WC_WR_FLUSH_ERR, {});
}

void Qp::Raise(ibv_event_type event) {
  for (ibv_qp* handle : handles) {
    Context::Of(handle->context).events->Push(handle, {{.qp = handle}, event});
  }
}

int Qp::PostSend(ibv_send_wr* list, ibv_send_wr** bad) {
  int error = 0;
  for (ibv_send_wr* request = list; request != nullptr; request = request->next) {
    Result<SendWqe> work = send_queue_.Prepare(*request, IBV_MW_TYPE_2);
    if (!work || send_queue_.room() == 0) {
      error = work ? ENOMEM : work.error().os_error;
      *bad = request;
      break;
    }
    Push(*std::move(work));
  }
  Submit();
  return error;
}

int Qp::PostAllOrNone(std::span<const ibv_send_wr> requests, ibv_mw_type window_type) {
  std::vector<SendWqe> prepared;
  for (const ibv_send_wr& request : requests) {
    Result<SendWqe> work = send_queue_.Prepare(request, window_type);
    if (!work) return work.error().os_error;
    prepared.push_back(*std::move(work));
  }
  if (prepared.size() > send_queue_.room()) return ENOMEM;
  for (SendWqe& work : prepared) Push(std::move(work));
  Submit();
  return 0;
}

void Qp::Push(SendWqe work) {
  wants_delay_ = checks_.OnPost(work) || wants_delay_;
  send_queue_.Push(std::move(work));
}

void Qp::Submit() {
  const bool checked = std::exchange(wants_delay_, false);
  if (HasStopped()) return Flush();
  delayed_ = delayed_ || adapter.engine.post_delay().Hold(name, checked);
  if (!delayed_) ReleasePosts();
}

void Qp::ReleasePosts() {
  delayed_ = false;
  if (send_queue_.held().empty()) return;
  send_queue_.Release();
  Advance();
}

int Qp::PostRecv(ibv_recv_wr* list, ibv_recv_wr** bad) {
  if (state() == IBV_QPS_RESET || srq || !recv_cq) {
    *bad = list;
    return EINVAL;
  }
  const int error = receive_queue_.Post(list, bad, adapter.keys, *pd);
  if (HasStopped()) Flush();
  return error;
}

// A packet does not name the QP that sent it, so that is not checked.
bool Qp::IsAddressedBy(const Packet& packet) const {
  if (adapter.iwarp) return true;
  const PathRecord& arrival = packet.path;
  if (packet.port != attributes_.port_num) return false;
  if (type == IBV_QPT_UD) return true;
  if (port().Has(Cap::kTechIb)) return arrival.remote_lid == path_.remote_lid;
  return arrival.local_gid == path_.local_gid && arrival.remote_gid == path_.remote_gid &&
         arrival.gid_type == path_.gid_type;
}

void Qp::OnPacket(const Packet& packet) {
  if (state() < IBV_QPS_RTR || HasStopped()) return;
  if (!IsAddressedBy(packet)) return CountRefusal();
  const bool awaits_peer = state() == IBV_QPS_RTR && !transport_->HasHeardRequest();
  // The program may end as soon as it sees data, so the acknowledgement must not wait for the hub.
  if (!adapter.iwarp && type != IBV_QPT_UD && type != IBV_QPT_UC) egress_.FindRoute();
  transport_->OnPacket(packet);
  if (awaits_peer && transport_->HasHeardRequest()) Raise(IBV_EVENT_COMM_EST);
  Advance();
}

void Qp::ReturnCredit(const Packet& packet) {
  if (!adapter.iwarp || state() != IBV_QPS_RTS) return;
  if (const auto credit = consumed_.Add(packet.content.size())) uplink().Report(name, *credit);
}

void Qp::CountRefusal() {
  uplink().Report(name, Refusal{attributes_.port_num});
  uplink().Flush();  // So that a flood cannot pile reports up here.
}

Timer Qp::After(Duration delay, TimerQueue::Work work) {
  return adapter.engine.After(delay, [this, work = std::move(work)] {
    work();
    Advance();
  });
}

void Qp::CompleteFirst(ibv_wc_status status) {
  send_queue_.CompleteFirst(status);
  if (status == IBV_WC_SUCCESS) return;
  if (type != IBV_QPT_UD && type != IBV_QPT_UC) return Fail(std::nullopt);
  attributes_.qp_state = IBV_QPS_SQE;  // These go on receiving.
}

ibv_wc_status Qp::RunLocally(const SendWqe& work) {
  if (work.opcode == IBV_WR_BIND_MW) {
    return BindWindow(adapter.keys, *pd, number(), work) ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
  }
  return InvalidateWindow(adapter.keys, *pd, work.rkey, {}) ? IBV_WC_SUCCESS : IBV_WC_LOC_QP_OP_ERR;
}

std::optional<MemoryCursor> Qp::OpenSource(SendWqe& work, std::size_t offset, std::size_t size) {
  if (work.inline_data) return MemoryCursor(Memory(*work.inline_data).subspan(offset, size));
  if (offset + size == work.length) checks_.CheckSource(work);
  auto source = adapter.keys.Open(*pd, work.sges, kLocalRead, offset, size);
  if (!source) checks_.Explain(work);
  return source;
}

std::optional<MemoryCursor> Qp::OpenSink(const SendWqe& work, std::size_t offset,
                                         std::size_t size) {
  auto sink = adapter.keys.Open(*pd, work.sges, IBV_ACCESS_LOCAL_WRITE, offset, size);
  if (!sink) checks_.Explain(work);
  return sink;
}

bool Qp::MayBeSink(const SendWqe& work) {
  const bool allowed = adapter.keys.Allows(*pd, work.sges, sink_access);
  if (!allowed) checks_.Explain(work);
  return allowed;
}

std::optional<Qp::ReceiveTarget> Qp::TargetFor(std::uint32_t srq_number) const {
  if (!domain) return ReceiveTarget{*pd, *recv_cq, srq.get()};
  const auto found = domain->srqs.find(srq_number);
  if (found == domain->srqs.end()) return std::nullopt;
  Srq& named = *found->second;
  return ReceiveTarget{named.protection(), *named.cq(), &named};
}

std::variant<Memory, Denial> Qp::OpenRemote(std::uint32_t srq_number, const ibv_sge& range,
                                            unsigned access, std::size_t offset, std::size_t size) {
  if (range.length == 0) return Memory();
  const std::optional<ReceiveTarget> target = TargetFor(srq_number);
  if (!target) return Denial::kKey;
  const auto part = adapter.keys.OpenRemote(target->pd, number(), range, access, offset, size);
  if (std::holds_alternative<Denial>(part)) checks_.ExplainRemote(range, access, target->pd);
  return part;
}

bool Qp::InvalidateForPeer(std::uint32_t srq_number, std::uint32_t rkey) {
  const std::optional<ReceiveTarget> target = TargetFor(srq_number);
  return target && InvalidateWindow(adapter.keys, target->pd, rkey, number());
}

std::optional<std::uint64_t> Qp::ClaimReceive(std::uint32_t srq_number) {
  if (const std::optional<ReceiveTarget> target = held_ ? std::nullopt : TargetFor(srq_number)) {
    held_ = target->shared != nullptr ? target->shared->Take() : receive_queue_.Take();
    held_srq_ = srq_number;
  }
  if (!held_) return std::nullopt;
  return std::min<std::uint64_t>(LengthOf(held_->sges), adapter.traits.max_message);
}

std::optional<MemoryCursor> Qp::OpenReceive(std::size_t offset, std::size_t size) {
  const std::optional<ReceiveTarget> target = TargetFor(held_srq_);
  if (!target) return std::nullopt;
  const Pd& owner = target->shared != nullptr ? target->shared->protection() : target->pd;
  auto memory = adapter.keys.Open(owner, held_->sges, IBV_ACCESS_LOCAL_WRITE, offset, size);
  if (!memory) checks_.Explain(*held_, owner);
  return memory;
}

void Qp::CompleteReceive(ibv_wc_status status, const transport::Received& message) {
  ibv_wc wc{.wr_id = held_->id, .status = status, .opcode = IBV_WC_RECV, .qp_num = number()};
  held_.reset();
  if (status == IBV_WC_SUCCESS) {
    const PathRecord& path = message.path != nullptr ? *message.path : path_;
    wc.opcode = message.opcode;
    wc.byte_len = message.length;
    wc.imm_data = htobe32(message.immediate.value_or(0));
    if (message.immediate) wc.wc_flags |= IBV_WC_WITH_IMM;
    if (message.invalidated) wc.wc_flags |= IBV_WC_WITH_INV;
    if (message.invalidated) wc.invalidated_rkey = *message.invalidated;
    if (message.path != nullptr && path.HasGrh()) wc.wc_flags |= IBV_WC_GRH;
    wc.src_qp = message.path != nullptr ? message.source_qp : attributes_.dest_qp_num;
    wc.pkey_index = attributes_.pkey_index;
    wc.slid = path.remote_lid;
    wc.sl =
        type == IBV_QPT_UD && port().Has(Cap::kEthAh) ? RocePacketType(path) : path.service_level;
  }
  if (const std::optional<ReceiveTarget> target = TargetFor(held_srq_)) {
    target->cq.Add({.wc = wc, .solicited = message.solicited});
  }
}

}  // namespace portcap::fabric::verbs
