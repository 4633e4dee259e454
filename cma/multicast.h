#pragma once

#include "portcap/cma/addressing.h"
#include "portcap/cma/event.h"
#include "portcap/cma/host_context.h"

// What datagram ids need: qkeys and groups.
namespace portcap::cma {

// The group that IPoIB uses for an IP one, on the link that has this broadcast group.
Gid IpoibGroupOf(const IpAddress& address, const Gid& broadcast);

// Sets `ends.qkey` to that of its port space. Needs a CM port.
Result<void> UseDefaultQkey(const HostContext& context, Addressing& ends);

// Fails if the id already has another.
Result<void> UseQkey(Addressing& ends, std::uint32_t qkey);

struct JoinOutcome {
  Event event;                  // It may be an error.
  std::shared_ptr<void> place;  // In the port's group, until it is dropped.
};

// Needs a CM port.
Result<JoinOutcome> JoinGroup(const HostContext& context, Addressing& ends,
                              const SocketAddress& group, bool send_only);

}  // namespace portcap::cma
