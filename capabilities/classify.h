#pragma once

#include <optional>

#include "portcap/capabilities/port.h"

namespace portcap {

// Linux does not export a port's capability word, so it is derived from what a Port records and
// from these traces. Each is empty if it could not be seen.
struct Evidence {
  std::optional<bool> speaks_ib;     // nldev gives a LID for exactly the ports that do.
  std::optional<bool> opa;           // nldev names the protocol of a device's first port.
  std::optional<bool> has_issm;      // Among the ports that have a umad node.
  std::optional<bool> grh_required;  // Only verbs tells.
  std::optional<bool> has_gid_table;
};

// Sets the port's protocol and caps, and corrects what sysfs misreports for that protocol.
void Classify(Port& port, const Evidence& evidence);

}  // namespace portcap
