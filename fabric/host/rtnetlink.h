#pragma once

#include <vector>

#include "portcap/addr/host.h"
#include "portcap/fabric/host/netlink_socket.h"

// NETLINK_ROUTE, for a Host whose `ip` is known. The kernel cannot stand in for this, since a veth
// is never an IPoIB interface, a VLAN or a bond.
namespace portcap::fabric::host {

// It can be read, and not changed.
NetlinkAnswer AnswerRtnetlink(const Host& host, const NetlinkQuery& query);

std::vector<NetlinkNotice> RtnetlinkNotices(const Host& before, const Host& after);

// The kernel takes these in the same form as it gives them.
NetlinkMessage AddressMessage(const Host& host, const LocalAddress& local, std::uint32_t flags = 0);
NetlinkMessage RouteMessage(const Route& route, unsigned flags = 0);
NetlinkMessage RuleMessage(const Rule& rule);

}  // namespace portcap::fabric::host
