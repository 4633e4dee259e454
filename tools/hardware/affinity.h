#pragma once

#include <vector>

#include "portcap/tools/hardware/roles.h"

namespace portcap::hardware {

// The port that a GPU should use. It points into the host and its hardware.
struct Affinity {
  const PciFunction* gpu = nullptr;
  const Port* port = nullptr;  // Null if no active compute port is on the PCI bus.
  Distance distance = Distance::kSockets;
};

// For each GPU, the nearest active compute port. GPUs that have a choice take turns.
std::vector<Affinity> AffinitiesOf(const Hardware& hardware, const Roles& roles);

// A hypervisor has put all GPUs and cards side by side, so the distances say nothing.
bool IsTopologyHidden(const std::vector<Affinity>& affinities);

}  // namespace portcap::hardware
