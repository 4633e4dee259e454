#pragma once

#include <infiniband/verbs.h>

#include "portcap/fabric/verbs/keys.h"

namespace portcap::fabric::verbs {

// A memory region.
struct Mr : ibv_mr, NonCopyable {
  Mr(const ibv_mr& fields, KeyTable& keys) : ibv_mr(fields), key(keys, this, *Pd::Of(pd)) {
    lkey = rkey = key.value;
  }

  static Mr* Of(ibv_mr* mr) { return static_cast<Mr*>(mr); }

  Key key;
  int users = 0;  // The windows that are bound to it.
};

}  // namespace portcap::fabric::verbs
