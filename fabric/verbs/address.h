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

struct Ah : ibv_ah, NonCopyable {
  Ah(const ibv_ah& fields, PathRecord resolved)
      : ibv_ah(fields), protection(Pd::Of(pd)), path(std::move(resolved)) {}

  static Ah* Of(ibv_ah* ah) { return static_cast<Ah*>(ah); }

  const Use<Pd> protection;
  const PathRecord path;
};

}  // namespace portcap::fabric::verbs
