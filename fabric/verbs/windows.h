#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>

#include "portcap/fabric/verbs/memory.h"

namespace portcap::fabric::verbs {

// A memory window: a key of its own to a part of a region.
struct Mw : ibv_mw, NonCopyable {
  Mw(const ibv_mw& fields, KeyTable& keys)
      : ibv_mw(fields), type_2(type == IBV_MW_TYPE_2), key(keys, this, *Pd::Of(pd)) {
    rkey = key.value;
  }

  static Mw* Of(ibv_mw* mw) { return static_cast<Mw*>(mw); }

  const bool type_2;
  Key key;
  std::optional<Use<Mr>> region;  // While it is bound.
};

// These are a QP's work. They are false, and change nothing, if it breaks a rule. Only a window of
// type 2 can be invalidated, and by a peer only through the QP that bound it.
bool BindWindow(const KeyTable& keys, const Pd& pd, std::uint32_t qp, const SendWqe& work);
bool InvalidateWindow(const KeyTable& keys, const Pd& pd, std::uint32_t rkey,
                      std::optional<std::uint32_t> through_qp);

// The context's slots.
ibv_mw* AllocMw(ibv_pd* pd, ibv_mw_type type);
int DeallocMw(ibv_mw* mw);

}  // namespace portcap::fabric::verbs
