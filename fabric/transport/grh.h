#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>

#include "portcap/base/bytes.h"
#include "portcap/capabilities/port.h"
#include "portcap/wire/ib/path_record.h"

// The network header that precedes a datagram in its receive buffer.
namespace portcap::fabric::transport {

using GrhArea = std::array<std::byte, sizeof(ibv_grh)>;

// `size` is that of the packet, from its BTH to its padding.
GrhArea GrhAreaOf(const ib::PathRecord& arrival, std::size_t size);

// Reads back what GrhAreaOf wrote.
ib::PathRecord ArrivalOf(const Port& port, const ibv_grh& grh);

inline Gid FromVerbs(const ibv_gid& gid) { return Load<Gid>(BytesOf(gid)); }
inline ibv_gid ToVerbs(const Gid& gid) { return Load<ibv_gid>(BytesOf(gid)); }

}  // namespace portcap::fabric::transport
