#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>

#include "portcap/fabric/verbs/adapter.h"
#include "portcap/fabric/verbs/memory.h"

// Between the addresses that programs give and the fabric's paths.
namespace portcap::fabric::verbs {

using ib::PathRecord;

// Its pkey and MTU are left for the QP to fill in.
Result<PathRecord> PathOf(const Adapter& adapter, const ibv_ah_attr& address);

// A path has a hop limit exactly if its packets have a global route header.
inline bool IsGlobal(const PathRecord& path) { return path.hop_limit > 0; }

// What precedes a datagram in its receive buffer. `size` is that of the InfiniBand transport's
// packet, from its first header to its checksum.
using GrhArea = std::array<std::byte, sizeof(ibv_grh)>;
GrhArea GrhAreaOf(const PathRecord& arrival, std::size_t size);

struct Ah : ibv_ah, NonCopyable {
  Ah(const ibv_ah& fields, PathRecord resolved)
      : ibv_ah(fields), protection(Pd::Of(pd)), path(std::move(resolved)) {}

  static Ah* Of(ibv_ah* ah) { return static_cast<Ah*>(ah); }

  const Use<Pd> protection;
  const PathRecord path;
};

}  // namespace portcap::fabric::verbs
