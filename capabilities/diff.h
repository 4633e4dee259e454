#pragma once

#include <span>
#include <string>
#include <vector>

#include "portcap/capabilities/events.h"

namespace portcap {

// The kernel's word that a port went up or down.
struct PortReport {
  std::string port;
  bool up = false;

  bool operator==(const PortReport&) const = default;
};

struct PortsAndLinks {
  const PortTable& table;
  std::span<const Link> links;
};

// The events that lead from one table to the other, by way of the states in `reports`. For each
// port, up and down alternate. A port is down before its device is removed, and comes up after its
// device is added and its GIDs, pkeys and LID have changed.
std::vector<PortEvent> DiffPorts(PortsAndLinks before, PortsAndLinks after,
                                 std::span<const PortReport> reports = {});

}  // namespace portcap
