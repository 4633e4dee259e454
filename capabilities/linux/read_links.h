#pragma once

#include <filesystem>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/netlink.h"
#include "portcap/capabilities/link.h"

namespace portcap {

// Both are in order of index. `rtnetlink` is a NETLINK_ROUTE socket; `root` holds sys/.
Result<std::vector<Link>> ReadLiveLinks(Netlink& rtnetlink);
std::vector<Link> ReadSysrootLinks(const std::filesystem::path& root, Duration timeout);

// The RTM_NEWLINK message of each link.
Result<std::vector<Bytes>> DumpLinks(Netlink& rtnetlink);

}  // namespace portcap
