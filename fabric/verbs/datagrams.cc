#include "portcap/fabric/verbs/datagrams.h"

#include <algorithm>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/qp_handle.h"

namespace portcap::fabric::verbs {
namespace {

// A request with this bit in its qkey asks for the QP's own.
constexpr std::uint32_t kOwnQkey = 1U << 31;

constexpr std::uint16_t kFirstMulticastLid = 0xc000;
constexpr std::uint16_t kPermissiveLid = 0xffff;

// On a real wire: two transport headers, any immediate data, the padded payload and a checksum.
std::size_t WireSizeOf(const Header& header) {
  constexpr std::size_t kOverhead = 12 + 8 + 4;
  constexpr std::size_t kWord = 4;
  const std::size_t words = ((header.length + kWord - 1) / kWord) + (header.has_immediate ? 1 : 0);
  return kOverhead + (words * kWord);
}

ibv_wc_status Send(Qp& qp, const SendWqe& work) {
  if (work.status != IBV_WC_SUCCESS) return work.status;
  if (work.header.length > BytesIn(qp.attributes().path_mtu)) return IBV_WC_LOC_LEN_ERR;
  PacketBuilder builder = qp.Compose(work.header);
  if (HasAny(builder.header.key, kOwnQkey)) builder.header.key = qp.attributes().qkey;
  if (!work.Fill(*qp.pd, builder)) return IBV_WC_LOC_PROT_ERR;
  qp.Transmit(std::move(builder), work.path, work.remote_qp);
  return IBV_WC_SUCCESS;
}

ibv_wc_status Place(const Pd& pd, const Sges& sges, const PathRecord& path, const Frame& frame) {
  if (sizeof(GrhArea) + frame.payload.size() > LengthOf(sges)) return IBV_WC_LOC_LEN_ERR;
  // Without a global route header the area is skipped, and keeps what it held.
  const bool placed =
      (!IsGlobal(path) || pd.Scatter(sges, 0, GrhAreaOf(path, WireSizeOf(frame.header)))) &&
      pd.Scatter(sges, sizeof(GrhArea), frame.payload);
  return placed ? IBV_WC_SUCCESS : IBV_WC_LOC_PROT_ERR;
}

bool IsGroup(const Port& port, const Gid& gid, std::uint16_t lid) {
  const bool lid_fits = lid >= kFirstMulticastLid && lid != kPermissiveLid;
  return IpAddress::FromGid(gid).IsMulticast() && (lid_fits || !port.Has(Cap::kTechIb));
}

}  // namespace

bool SendDatagrams(Qp& qp, SendQueue& queue) {
  while (!queue.works().empty()) {
    const ibv_wc_status status = Send(qp, queue.works().front());
    queue.CompleteFirst(status);
    if (status != IBV_WC_SUCCESS) return false;
  }
  return true;
}

void ReceiveDatagram(Qp& qp, const Packet& packet, const Frame& frame) {
  const Header& header = frame.header;
  if (header.op != Op::kSend || header.key != qp.attributes().qkey) return;
  if (header.length > BytesIn(qp.attributes().path_mtu)) return;
  const ReceiveTarget inbox = *qp.InboxFor(0);
  const std::optional<Receive> receive = inbox.Take();
  if (!receive) return;

  const ibv_wc_status status = Place(inbox.receive_pd(), receive->sges, packet.path, frame);
  Completion completion = qp.CompletionOf(*receive, status, header);
  if (status != IBV_WC_SUCCESS) {
    inbox.cq.Add(std::move(completion));
    return qp.Fail();
  }
  ibv_wc& wc = completion.wc;
  wc.byte_len += sizeof(GrhArea);
  wc.src_qp = packet.remote_qp;
  wc.slid = packet.path.remote_lid;
  wc.sl = packet.path.service_level;
  if (IsGlobal(packet.path)) wc.wc_flags |= IBV_WC_GRH;
  inbox.cq.Add(std::move(completion));
}

int AttachMcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  QpHandle& handle = QpHandle::Of(qp);
  Adapter& adapter = handle.owner.adapter;
  const Gid group = FromVerbs(*gid);
  Lock lock = handle.owner.Enter();
  if (!adapter.present) return Report(EIO);
  if (adapter.iwarp) return Report(EOPNOTSUPP);
  const Port& port = handle.qp->port();
  if (qp->qp_type != IBV_QPT_UD || !IsGroup(port, group, lid)) return Report(EINVAL);
  const int number = port.number;
  if (!handle.groups.emplace(std::pair(group, lid), number).second) return 0;

  lock.unlock();
  const Result<void> joined = adapter.engine.uplink().JoinGroup(handle.qp->name, number, group);
  if (joined) return 0;
  lock.lock();
  handle.groups.erase({group, lid});
  return Report(joined.error().os_error);
}

int DetachMcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  QpHandle& handle = QpHandle::Of(qp);
  Adapter& adapter = handle.owner.adapter;
  const Gid group = FromVerbs(*gid);
  Lock lock = handle.owner.Enter();
  if (adapter.iwarp) return Report(EOPNOTSUPP);
  const auto attached = handle.groups.extract({group, lid});
  if (!attached) return Report(EINVAL);
  if (!adapter.present) return 0;

  lock.unlock();
  const Result<void> left =
      adapter.engine.uplink().LeaveGroup(handle.qp->name, attached.mapped(), group);
  return left ? 0 : Report(left.error().os_error);
}

}  // namespace portcap::fabric::verbs
