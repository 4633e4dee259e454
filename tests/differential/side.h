#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "portcap/base/clock.h"
#include "portcap/tests/differential/rig.h"
#include "portcap/ucma/channel.h"

namespace portcap::differential {

// One of the two connection managers, with what surrounds it. Each serves one sequence.
class Side {
 public:
  virtual ~Side() = default;

  virtual std::unique_ptr<Channel> Open() = 0;

  // iWARP's CM moves the QP itself, so it needs real ones. Dropping the pointer destroys the QP.
  virtual std::shared_ptr<const std::uint32_t> CreateQp() = 0;

  // Returns once all that the last command set off has happened, short of what waits for a timer.
  virtual void Settle() = 0;

  // Moves a virtual clock. Returns how long a real one may still need.
  virtual Duration Pass(Duration span) = 0;

  virtual void SetPlugged(bool plugged) = 0;
  virtual void SetPortUp(bool up) = 0;
  virtual void FailOver() = 0;

  virtual std::optional<int> device_index() const = 0;
};

std::unique_ptr<Side> KernelSide(Rig& rig);

// A fabric whose one host is a copy of the guest.
std::unique_ptr<Side> OurSide(const Rig& rig, std::uint64_t seed);

}  // namespace portcap::differential
