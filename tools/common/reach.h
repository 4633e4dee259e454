#pragma once

#include <string_view>

#include "portcap/addr/host.h"

// What a QP that is wired by hand can reach. It is tied to its GID's netdev, where rdma_cm would
// let the route choose.
namespace portcap::cli {

// "InfiniBand", "RoCE" and so on. Ports can talk only if this is the same.
std::string_view TransportOf(const Port& port);

enum class Reach { kNone, kDirect, kRouted };

// How packets from `source` get to `destination` if they must leave by `link`. The host's routes
// must be known.
Reach ReachOf(const Host& host, const Link& link, const IpAddress& source,
              const IpAddress& destination);

}  // namespace portcap::cli
