#pragma once

#include "portcap/capabilities/port.h"
#include "portcap/fabric/file/node.h"

namespace portcap::fabric::file {

inline constexpr int kMaxRdmaMtu = 4096;

// A port's own facts. Of its device it has just the name, and nothing yet of netdevs or a wire.
Result<Port> ReadPort(const Node& node);

}  // namespace portcap::fabric::file
