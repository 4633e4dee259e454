#include "portcap/fabric/verbs/qp.h"

#include <algorithm>

#include "portcap/fabric/verbs/datagrams.h"
#include "portcap/fabric/verbs/qp_rules.h"

namespace portcap::fabric::verbs {
namespace {

unsigned SinkAccessOf(const Adapter& adapter) {
  const Port& port = adapter.ports.front();
  const bool strict = port.Has(Cap::kReadInv) && !adapter.traits.lax_read_sink &&
                      !adapter.engine.uplink().OptionsOf(port).lax_read_sink;
  return strict ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE;
}

ibv_qp_type PeerOf(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return IBV_QPT_XRC_RECV;
  return type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND : type;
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
  adapter.qps.erase(name.number);
  adapter.engine.uplink().DestroyQp(name);
}

void Qp::Reset() {
  attributes_ = {.qp_state = adapter.iwarp ? IBV_QPS_INIT : IBV_QPS_RESET,
                 .path_mtu = IBV_MTU_1024,
                 .cap = capacity,
                 .port_num = static_cast<std::uint8_t>(adapter.ports.front().number)};
  path_ = {};
  has_heard_ = false;
  send_queue_.Reset();
  receive_queue_.Clear();
  requester_.emplace(*this, send_queue_);
  responder_.emplace(*this);
}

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
  if (next->qp_state == before) return 0;

  if (adapter.iwarp) {
    requester_->CompleteStreamed();
    adapter.engine.uplink().MoveQp(name, static_cast<QpState>(next->qp_state));
  }
  Enter(next->qp_state);
  return 0;
}

ibv_qp_attr Qp::Query() const {
  ibv_qp_attr attributes = attributes_;
  attributes.cur_qp_state = state();
  attributes.sq_psn = requester_->next_psn();
  attributes.rq_psn = responder_->expected_psn();
  return attributes;
}

void Qp::OnMoved(QpState moved, iwarp::ReadDepths depths) {
  // The program may have moved it further since the CM did.
  const auto next = static_cast<ibv_qp_state>(moved);
  if (!adapter.iwarp || next <= state() || next < IBV_QPS_RTS) return;
  if (next == IBV_QPS_RTS) {
    attributes_.max_rd_atomic = static_cast<std::uint8_t>(std::min(depths.outgoing, UINT8_MAX));
    attributes_.max_dest_rd_atomic =
        static_cast<std::uint8_t>(std::min(depths.incoming, UINT8_MAX));
  }
  requester_->CompleteStreamed();
  Enter(next);
}

void Qp::Fail(std::optional<ibv_event_type> event) {
  if (state() == IBV_QPS_ERR || state() == IBV_QPS_RESET) return;
  if (event) Raise(*event);
  if (adapter.iwarp && adapter.present) adapter.engine.uplink().MoveQp(name, QpState::kError);
  Enter(IBV_QPS_ERR);
}

void Qp::Enter(ibv_qp_state next) {
  if (next == (adapter.iwarp ? IBV_QPS_INIT : IBV_QPS_RESET)) return Reset();
  attributes_.qp_state = next;
  attributes_.sq_draining = next == IBV_QPS_SQD && !adapter.iwarp;
  if (next != IBV_QPS_SQD) attributes_.en_sqd_async_notify = 0;
  Advance();
  if (next == IBV_QPS_ERR && srq) Raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

// An iWARP QP that leaves RTS has lost its stream, whichever state it goes to.
bool Qp::HasStopped() const {
  return adapter.iwarp ? state() > IBV_QPS_RTS : state() == IBV_QPS_ERR;
}

void Qp::Advance() {
  if (HasStopped()) return Flush();
  if (state() < IBV_QPS_RTS) return;
  if (type != IBV_QPT_UD) {
    requester_->Advance();
  } else if (state() == IBV_QPS_RTS && !SendDatagrams(*this, send_queue_)) {
    attributes_.qp_state = IBV_QPS_SQE;
  }
  if (state() == IBV_QPS_SQE) send_queue_.Flush();
  if (attributes_.sq_draining != 0 && requester_->IsDrained()) {
    attributes_.sq_draining = 0;
    if (attributes_.en_sqd_async_notify != 0) Raise(IBV_EVENT_SQ_DRAINED);
  }
}

void Qp::Flush() {
  requester_->Stop();
  send_queue_.Flush();
  responder_->Flush();
  while (const std::optional<Receive> receive = receive_queue_.Take()) {
    recv_cq->Add(CompletionOf(*receive, IBV_WC_WR_FLUSH_ERR, {}));
  }
}

void Qp::Raise(ibv_event_type event) {
  for (ibv_qp* handle : handles) {
    Context::Of(handle->context).events->Push(handle, {{.qp = handle}, event});
  }
}

int Qp::PostSend(ibv_send_wr* list, ibv_send_wr** bad) {
  int error = 0;
  for (ibv_send_wr* request = list; request != nullptr; request = request->next) {
    Result<SendWqe> work = send_queue_.Prepare(*request);
    if (!work || send_queue_.room() == 0) {
      error = work ? ENOMEM : work.error().os_error;
      *bad = request;
      break;
    }
    send_queue_.Push(*std::move(work));
  }
  Advance();
  return error;
}

int Qp::PostAllOrNone(std::span<const ibv_send_wr> requests) {
  std::vector<SendWqe> works;
  for (const ibv_send_wr& request : requests) {
    Result<SendWqe> work = send_queue_.Prepare(request);
    if (!work) return work.error().os_error;
    works.push_back(*std::move(work));
  }
  if (works.size() > send_queue_.room()) return ENOMEM;
  for (SendWqe& work : works) send_queue_.Push(std::move(work));
  Advance();
  return 0;
}

int Qp::PostRecv(ibv_recv_wr* list, ibv_recv_wr** bad) {
  if (state() == IBV_QPS_RESET || srq || !recv_cq) {
    *bad = list;
    return EINVAL;
  }
  const int error = receive_queue_.Post(list, bad);
  if (HasStopped()) Flush();
  return error;
}

// A real packet does not name the QP that sent it, so that is not checked.
bool Qp::Accepts(const Packet& packet, const Header& header) const {
  if (state() < IBV_QPS_RTR || HasStopped() || header.qp_type != PeerOf(type)) return false;
  if (adapter.iwarp) return true;
  const PathRecord& arrival = packet.path;
  if (packet.port != attributes_.port_num) return false;
  if (arrival.pkey.partition() != path_.pkey.partition()) return false;
  if (type == IBV_QPT_UD) return true;
  if (port().Has(Cap::kTechIb)) return arrival.remote_lid == path_.remote_lid;
  return arrival.local_gid == path_.local_gid && arrival.remote_gid == path_.remote_gid &&
         arrival.gid_type == path_.gid_type;
}

void Qp::OnPacket(const Packet& packet) {
  const std::optional<Frame> frame = Frame::Parse(packet.content);
  if (!frame || !Accepts(packet, frame->header)) return;
  if (type == IBV_QPT_UD) return ReceiveDatagram(*this, packet, *frame);
  if (!IsRequest(frame->header.op)) {
    requester_->OnReply(*frame);
    return Advance();
  }
  if (type == IBV_QPT_XRC_SEND) return;
  if (!std::exchange(has_heard_, true) && state() == IBV_QPS_RTR) Raise(IBV_EVENT_COMM_EST);
  responder_->OnRequest(*frame);
}

void Qp::Transmit(PacketBuilder builder, PathRecord path, std::uint32_t remote_qp) {
  builder.header.qp_type = static_cast<std::uint8_t>(type);
  builder.header.mtu = static_cast<std::uint8_t>(attributes_.path_mtu);
  path.pkey = path_.pkey;
  path.mtu = builder.header.mtu;
  const std::uint32_t frame_size = std::min(builder.header.payload_size(), BytesIn(path.mtu));
  adapter.engine.uplink().Send({.local = name,
                                .port = attributes_.port_num,
                                .remote_qp = remote_qp,
                                .path = std::move(path),
                                .frame_size = frame_size,
                                .content = std::move(builder).Finish()});
}

bool Qp::FitsMtu(const Header& header) const {
  const unsigned own = attributes_.path_mtu;
  return header.mtu == own || header.length <= BytesIn(std::min<unsigned>(header.mtu, own));
}

std::optional<ReceiveTarget> Qp::InboxFor(std::uint32_t srq_number) {
  if (!domain) return ReceiveTarget{*pd, *recv_cq, srq.get(), receive_queue_};
  const auto found = domain->srqs.find(srq_number);
  if (found == domain->srqs.end()) return std::nullopt;
  Srq& named = *found->second;
  return ReceiveTarget{named.protection(), *named.cq(), &named, receive_queue_};
}

Completion Qp::CompletionOf(const Receive& receive, ibv_wc_status status,
                            const Header& header) const {
  ibv_wc wc{.wr_id = receive.id, .status = status, .opcode = IBV_WC_RECV, .qp_num = name.number};
  if (status != IBV_WC_SUCCESS) return {.wc = wc};
  if (header.op == Op::kWrite) wc.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  if (header.has_immediate != 0) wc.wc_flags = IBV_WC_WITH_IMM;
  wc.byte_len = header.length;
  wc.imm_data = header.immediate;
  wc.pkey_index = attributes_.pkey_index;
  return {.wc = wc, .solicited = header.solicited != 0};
}

}  // namespace portcap::fabric::verbs
