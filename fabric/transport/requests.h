#pragma once

#include <cstdint>
#include <optional>

#include "portcap/fabric/transport/qp_context.h"
#include "portcap/fabric/uplink.h"
#include "portcap/wire/ib/transport.h"

// Between work and packets, for every service of the InfiniBand transport.
namespace portcap::fabric::transport {

inline constexpr std::uint32_t kMaxBurst = 64 << 10;  // Bytes of payload.

// A BTH from this QP to its peer.
ib::Headers HeadersToPeer(const QpContext& qp, ib::Service service, ib::Operation operation,
                          std::uint32_t psn);

// Those of the request for `size` bytes of a work, from `offset` on.
ib::Headers RequestHeaders(const QpContext& qp, ib::Service service, const SendWqe& work,
                           std::uint32_t psn, std::uint32_t offset, std::uint32_t size);

void SendBurst(QpContext& qp, const ib::Headers& headers, MemoryCursor payload = {},
               std::uint32_t size = 0, const SendWqe* datagram = nullptr);

// Empty, and counted as refused, unless it is a packet of that service in the QP's partition.
std::optional<ib::Burst> Admit(QpContext& qp, ib::Service service, const Packet& packet);

// Whether each of its packets has the size that the QP's MTU calls for.
bool FitsMtu(const QpContext& qp, const ib::Burst& burst);

// Completes the first work, which is local.
inline void FinishLocal(QpContext& qp) {
  const SendWqe& work = qp.works().front();
  qp.CompleteFirst(work.status != IBV_WC_SUCCESS ? work.status : qp.RunLocally(work));
}

}  // namespace portcap::fabric::transport
