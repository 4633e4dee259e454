#pragma once

#include <infiniband/verbs.h>

#include "portcap/fabric/verbs/keys.h"

namespace portcap::fabric::verbs {

// A memory region.
struct Mr : ibv_mr, NonCopyable {
  Mr(const ibv_mr& fields, Engine& engine, KeyTable& keys)
      : ibv_mr(fields), engine(engine), key(keys, this, *Pd::Of(pd)) {
    lkey = rkey = key.value;
  }

  ~Mr() { engine.locked_memory -= pinned(); }

  static Mr* Of(ibv_mr* mr) { return static_cast<Mr*>(mr); }

  // In place of what it had. Gives ENOMEM or EPERM, as Linux does, if it may not lock so much.
  int Pin(Key::Grant grant, bool new_pages);
  std::uint64_t pinned() const { return key.grant ? SizeInPages(key.grant->memory) : 0; }

  Engine& engine;
  Key key;
  std::optional<RegisteredPages> pages;
  int users = 0;  // The windows that are bound to it.
};

}  // namespace portcap::fabric::verbs
