#pragma once

#include "portcap/addr/host.h"
#include "portcap/base/netlink.h"

namespace portcap {

// The addresses, routes and rules of the calling thread's network namespace.
Result<IpConfig> ReadIpConfig(Netlink& rtnetlink);

}  // namespace portcap
