#pragma once

#include <optional>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/result.h"

// Linux's IP route lookup, as rdma_cm makes it, computed from a Host whose `ip` is known.
namespace portcap {

struct Flow {
  IpAddress destination;
  std::optional<IpAddress> source;
  const Link* bound_link = nullptr;
};

struct Egress {
  const Link* link = nullptr;  // For the host's own address, the link that holds it.
  std::optional<IpAddress> source;
  std::optional<IpAddress> gateway;
  bool assumed_neighbour = false;          // No route matched, so the bound link is tried as it is.
  std::vector<const Link*> equal_choices;  // Other links of a multipath route.
};

Result<Egress> FindEgress(const Host& host, Flow flow);

// The link that binding to this address ties an id to. Null if the address is not the host's.
const Link* FindOwner(const Host& host, const IpAddress& address);

}  // namespace portcap
