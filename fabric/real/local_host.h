#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/result.h"
#include "portcap/fabric/description.h"

namespace portcap::fabric {

// The interfaces of this machine that get a port.
struct RealPorts {
  std::optional<std::string> roce;
  std::optional<std::string> iwarp;
  bool mpa_crc = true;  // Whether to ask for it. A peer that asks gets it either way.
};

// A fabric of one host, "local", which has the machine's links, addresses and routes. Its only
// devices are roce0 and iwarp0, each on a wire that is named for its protocol. Peers tell one run's
// connections from another's by numbers that follow from the seed, so it must be random.
Result<Description> DescribeLocalHost(Host machine, const RealPorts& ports, std::uint64_t seed);

// Those of the port's own interface, each with its scope.
std::vector<IpAddress> AddressesOf(const Host& host, const Port& port);

}  // namespace portcap::fabric
