#pragma once

#include <memory>

#include "portcap/fabric/description.h"

namespace portcap::fabric {

// Hears of each fault before any process does. The fabric is locked, so it must not call back.
// Hosts and wires are known by their places in the description.
class FaultObserver {
 public:
  virtual ~FaultObserver() = default;
  virtual void OnHostChanged(std::size_t host, std::shared_ptr<const Host> now, bool silent) = 0;
  virtual void OnWireChanged(std::size_t wire, const Faults& faults) = 0;
};

}  // namespace portcap::fabric
