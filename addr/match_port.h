#pragma once

#include <string>
#include <vector>

#include "portcap/addr/resolve.h"

namespace portcap {

// Whether one port can serve an IP source address on a link.
struct PortMatch {
  const GidEntry* gid = nullptr;  // Null if it cannot, and then `reason` says why.
  std::string reason;
  bool carries_link = false;  // The link runs over this port, whether or not a GID fits.
  std::vector<Rejection> other_gids;
};

PortMatch MatchPort(const Host& host, const Port& port, const Link& link, const IpAddress& source);

}  // namespace portcap
