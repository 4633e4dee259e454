#pragma once

#include <span>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/consumer/messaging/protocol.h"

// Which pairs of ports can carry a rail. These answer from the hosts' tables alone.
namespace portcap::messaging {

// Where a listener on `locals` can be reached: the first address of each port, and then the others.
std::vector<ListenAddress> ListenAddressesOf(const Host& host, std::span<const Endpoint> locals);

struct PortPair {
  struct Route {
    Address source;
    Endpoint peer;
  };

  std::string port;
  std::uint32_t peer_port = 0;
  bool peer_is_active = false;
  std::vector<Route> routes;  // Not empty. Those without a gateway come first.
};

// Each pair of one transport that has a route. Pairs whose ports are least used by those before
// them come first, so that the first few are spread over all ports.
std::vector<PortPair> PlanRails(const Host& host, std::span<const ListenAddress> peer);

}  // namespace portcap::messaging
