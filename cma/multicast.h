#pragma once

#include "portcap/cma/addressing.h"
#include "portcap/cma/event.h"
#include "portcap/cma/site.h"

// What datagram ids need: qkeys and groups.
namespace portcap::cma {

// The group that IPoIB uses for an IP one, on the link that has this broadcast group.
Gid IpoibGroupOf(const IpAddress& address, const Gid& broadcast);

// Sets `ends.qkey` to that of its port space. Needs a station.
Result<void> UseDefaultQkey(const Site& site, Addressing& ends);

// Fails if the id already has another.
Result<void> UseQkey(Addressing& ends, std::uint32_t qkey);

// The event that answers the join, which may be an error. Needs a station.
Result<Event> JoinGroup(const Site& site, Addressing& ends, const SocketAddress& group);

}  // namespace portcap::cma
