#pragma once

#include <algorithm>

#include "portcap/addr/host.h"

namespace portcap::fabric {

// Gives the netdevs of one of the host's ports a carrier, or none. One that several ports share,
// such as a bond, has it while any of them is active.
inline void FollowWithCarriers(Host& host, const Port& port) {
  for (Link& link : host.links) {
    if (!port.HasNetdev(link.name)) continue;
    const auto carries = [&](const Port& each) {
      return each.HasNetdev(link.name) && IsActive(each);
    };
    link.carrier = link.up && std::ranges::any_of(host.table.ports, carries);
  }
}

}  // namespace portcap::fabric
