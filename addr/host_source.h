#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/latch.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/events.h"

namespace portcap {

// Where a Host comes from. Implementations are thread-safe.
class HostSource {
 public:
  virtual ~HostSource() = default;

  // The host as it is now. What is returned never changes, so a reader may keep it.
  virtual Result<std::shared_ptr<const Host>> Current() = 0;

  // Is set when the host next changes. Take it before calling Current(), so that no change falls
  // between the two. Null for a host that never changes.
  virtual Result<std::shared_ptr<const Latch>> NextChange() { return nullptr; }

  // What befell the ports between two answers of Current(), with what was undone in between, such
  // as a port that went down and came back. Empty if the source does not remember.
  virtual std::optional<std::vector<PortEvent>> EventsBetween(
      const std::shared_ptr<const Host>& /*before*/, const std::shared_ptr<const Host>& /*after*/) {
    return std::nullopt;
  }
};

std::unique_ptr<HostSource> FixedHostSource(Host host);

}  // namespace portcap
