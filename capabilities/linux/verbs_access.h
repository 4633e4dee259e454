#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "portcap/capabilities/diff.h"
#include "portcap/capabilities/linux/read_table.h"

namespace portcap {

// A device that is held open for its asynchronous events. Not thread-safe.
class DeviceListener {
 public:
  virtual ~DeviceListener() = default;

  // Readable when anything about the device has changed.
  virtual int fd() const = 0;

  // Takes all events, and adds those of a port's state. False once the device has failed or gone.
  virtual bool Drain(std::vector<PortReport>& reports) = 0;
};

// All that takes libibverbs. Both are empty in a program that does without.
struct VerbsAccess {
  VerbsProber prober;
  std::function<Result<std::unique_ptr<DeviceListener>>(const std::string& device)> listen;
};

// Null in a program that does without.
using VerbsMaker = VerbsAccess (*)();

inline VerbsAccess VerbsFrom(VerbsMaker make) { return make != nullptr ? make() : VerbsAccess{}; }

}  // namespace portcap
