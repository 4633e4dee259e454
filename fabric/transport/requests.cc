#include "portcap/fabric/transport/requests.h"

#include <utility>

namespace portcap::fabric::transport {
namespace {

ib::Operation OperationOf(const SendWqe& work) {
  using enum ib::Operation;
  if (work.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) return kCompareSwap;
  if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) return kFetchAdd;
  if (work.opcode == IBV_WR_ATOMIC_WRITE) return kAtomicWrite;
  if (work.opcode == IBV_WR_RDMA_READ) return kRead;
  return work.Writes() ? kWrite : kSend;
}

}  // namespace

ib::Headers HeadersToPeer(const QpContext& qp, ib::Service service, ib::Operation operation,
                          std::uint32_t psn) {
  return {.service = service,
          .operation = operation,
          .migrated = true,  // As a QP without an alternate path always is.
          .pkey = qp.pkey(),
          .destination_qp = qp.attributes().dest_qp_num,
          .psn = psn & ib::kPsnMask};
}

ib::Headers RequestHeaders(const QpContext& qp, ib::Service service, const SendWqe& work,
                           std::uint32_t psn, std::uint32_t offset, std::uint32_t size) {
  ib::Headers headers = HeadersToPeer(qp, service, OperationOf(work), psn);
  headers.ack_request = service == ib::Service::kRc || service == ib::Service::kXrc;
  headers.xrc_srq = work.xrc_srq;
  headers.address = work.remote_address + offset;
  headers.rkey = work.rkey;
  headers.length = work.Fetches() ? size : work.length;
  headers.swap_or_add = work.swap_or_add;
  headers.compare = work.compare;
  if (work.Fetches()) return headers;

  headers.first = offset == 0;
  headers.last = offset + size == work.length;
  if (!headers.last) return headers;
  headers.solicited = work.solicited && (!work.Writes() || work.immediate);
  headers.immediate = work.immediate;
  if (work.opcode == IBV_WR_SEND_WITH_INV) headers.invalidate = work.rkey;
  return headers;
}

void SendBurst(QpContext& qp, const ib::Headers& headers, MemoryCursor payload, std::uint32_t size,
               const SendWqe* datagram) {
  PacketBuffer content = qp.Allocate(ib::SizeOf(headers, size), datagram);
  payload.Read(ib::Encode(headers, size, content));
  const bool one_sided =
      ib::IsRequest(headers.operation) && headers.operation != ib::Operation::kSend;
  qp.Transmit(std::move(content), {.segment_size = size > qp.mtu() ? qp.mtu() : 0,
                                   .packets = ib::PacketsIn(size, qp.mtu()),
                                   .one_sided = one_sided && !headers.immediate});
}

std::optional<ib::Burst> Admit(QpContext& qp, ib::Service service, const Packet& packet) {
  std::optional<ib::Burst> burst = ib::Burst::Decode(packet.content, packet.segment_size);
  if (burst && burst->headers.service == service &&
      Pkey{burst->headers.pkey}.partition() == Pkey{qp.pkey()}.partition()) {
    return burst;
  }
  qp.CountRefusal();
  return std::nullopt;
}

bool FitsMtu(const QpContext& qp, const ib::Burst& burst) {
  const std::size_t size = burst.payload.size();
  if (burst.count() == 1) return burst.headers.last ? size <= qp.mtu() : size == qp.mtu();
  return burst.segment_size == qp.mtu() && (burst.headers.last || size % qp.mtu() == 0);
}

}  // namespace portcap::fabric::transport
