#include "portcap/fabric/transport/unreliable.h"

#include <algorithm>

#include "portcap/fabric/transport/grh.h"
#include "portcap/fabric/transport/requests.h"

namespace portcap::fabric::transport {
namespace {

// A request with this bit in its qkey asks for the QP's own.
constexpr std::uint32_t kOwnQkey = 1U << 31;

ibv_wc_status PlaceDatagram(QpContext& qp, std::uint64_t room, const Packet& packet,
                            ByteView payload) {
  if (sizeof(GrhArea) + payload.size() > room) return IBV_WC_LOC_LEN_ERR;
  // Without a GRH the area is skipped, and keeps what it held.
  const std::size_t skipped = packet.path.HasGrh() ? 0 : sizeof(GrhArea);
  std::optional<MemoryCursor> memory =
      qp.OpenReceive(skipped, sizeof(GrhArea) - skipped + payload.size());
  if (!memory) return IBV_WC_LOC_PROT_ERR;
  if (skipped == 0) memory->Write(GrhAreaOf(packet.path, packet.content.size()));
  memory->Write(payload);
  return IBV_WC_SUCCESS;
}

}  // namespace

void Unreliable::Advance() {
  while (!qp_.works().empty() && (qp_.attributes().qp_state == IBV_QPS_RTS || offset_ > 0)) {
    SendWqe& work = qp_.works().front();
    if (work.IsLocal()) {
      offset_ = 0;
      FinishLocal(qp_);
    } else if (qp_.LinkHasRoom(service_ == ib::Service::kUd ? &work : nullptr)) {
      work.status = SendPart(work);
      if (work.status == IBV_WC_SUCCESS && offset_ == 0) qp_.CompleteFirst(IBV_WC_SUCCESS);
    } else {
      return;
    }
  }
}

ibv_wc_status Unreliable::SendPart(SendWqe& work) {
  const bool datagram = service_ == ib::Service::kUd;
  if (datagram && work.length > qp_.mtu()) return IBV_WC_LOC_LEN_ERR;
  const std::uint32_t size = std::min(work.length - offset_, kMaxBurst);
  const std::optional<MemoryCursor> source = qp_.OpenSource(work, offset_, size);
  if (!source) return IBV_WC_LOC_PROT_ERR;

  ib::Headers headers = RequestHeaders(qp_, service_, work, send_psn(), offset_, size);
  if (datagram) {
    headers.destination_qp = work.remote_qp;
    headers.qkey = (work.qkey & kOwnQkey) != 0 ? qp_.attributes().qkey : work.qkey;
    headers.source_qp = qp_.number();
  }
  SendBurst(qp_, headers, *source, size, datagram ? &work : nullptr);
  sent_ += ib::PacketsIn(size, qp_.mtu());
  offset_ = headers.last ? 0 : offset_ + size;
  return IBV_WC_SUCCESS;
}

void Ud::OnPacket(const Packet& packet) {
  const std::optional<ib::Burst> datagram = Admit(qp_, service_, packet);
  if (!datagram) return;
  const ib::Headers& h = datagram->headers;
  if (h.qkey != qp_.attributes().qkey || !FitsMtu(qp_, *datagram)) return qp_.CountRefusal();
  const std::optional<std::uint64_t> room = qp_.ClaimReceive(0);
  if (!room) return;
  const ibv_wc_status status = PlaceDatagram(qp_, *room, packet, datagram->payload);
  qp_.CompleteReceive(
      status, {.length = static_cast<std::uint32_t>(sizeof(GrhArea) + datagram->payload.size()),
               .solicited = h.solicited,
               .immediate = h.immediate,
               .path = &packet.path,
               .source_qp = h.source_qp});
  // Anyone can send a datagram that is too long, so that must not end the QP.
  if (status != IBV_WC_SUCCESS && status != IBV_WC_LOC_LEN_ERR) qp_.Fail(std::nullopt);
}

void Uc::OnPacket(const Packet& packet) {
  const std::optional<ib::Burst> burst = Admit(qp_, service_, packet);
  if (!burst || (burst->count() > 1 && Execute(*burst) == RequestFault::kNone)) return;
  for (std::uint32_t i = 0; i < burst->count(); ++i) {
    const RequestFault fault = Execute(burst->PacketAt(i));
    if (fault == RequestFault::kNone) continue;
    executor_.AbandonMessage();
    if (fault != RequestFault::kNoReceive) qp_.CountRefusal();
    if (const std::optional<ibv_wc_status> status = ReceiveStatusOf(fault)) {
      qp_.CompleteReceive(*status, {});
      return qp_.Fail(std::nullopt);
    }
  }
}

// The first packet of a message is taken whatever its PSN.
RequestFault Uc::Execute(const ib::Burst& request) {
  const ib::Headers& h = request.headers;
  if (h.first || h.psn != expected_psn_) executor_.AbandonMessage();
  if (!h.first && !executor_.in_message()) return RequestFault::kNone;
  const RequestFault fault = executor_.Execute(request);
  if (fault == RequestFault::kNone) expected_psn_ = (h.psn + request.count()) & ib::kPsnMask;
  return fault;
}

}  // namespace portcap::fabric::transport
