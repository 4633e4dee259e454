#pragma once

#include "portcap/addr/resolve.h"

// The two halves of Resolve. Each picks the port and GID, and leaves the pkey's entry and the
// port's state to it.
namespace portcap {

Result<Path, NoPath> ResolveIp(const Host& host, const IpAddress& destination,
                               const std::optional<IpAddress>& source);
Result<Path, NoPath> ResolveIb(const Host& host, const IbAddress& destination,
                               const std::optional<IbAddress>& source);

// All that the kernel may do, of which ResolveIp takes the first that works. Never empty, and more
// than one only where a Host cannot tell.
std::vector<Result<Path, NoPath>> PossibleIpPaths(const Host& host, const IpAddress& destination,
                                                  const std::optional<IpAddress>& source);

// The reason given for a port that would do, had `winner` not come first.
std::string LostTo(const Port& winner);

}  // namespace portcap
