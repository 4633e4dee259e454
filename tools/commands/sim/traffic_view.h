#pragma once

#include <span>
#include <string>

#include "portcap/fabric/traffic.h"

namespace portcap::cli {

// "ib: nothing; roce: 1 connection, 24 packets, 1760 bytes"
std::string TrafficText(std::span<const fabric::WireTraffic> wires);

}  // namespace portcap::cli
