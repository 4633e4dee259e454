#pragma once

#include "portcap/capabilities/port.h"

// What a port that has no connection manager is good for.
namespace portcap {

// EFA's scalable reliable datagrams, which are addressed by the port's only GID.
inline bool OffersSrd(const Port& port) { return port.protocol == Protocol::kEfa; }

inline bool OffersRdma(const Port& port) { return HasConnectionManager(port) || OffersSrd(port); }

// Ethernet frames for DPDK and its like, and no RDMA.
inline bool OffersOnlyRawPackets(const Port& port) { return port.protocol == Protocol::kRaw; }

}  // namespace portcap
