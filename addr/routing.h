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
  bool local = false;              // The destination is this host.
  bool assumed_neighbour = false;  // No route matched, so the bound link is tried as it is.
};

// Never empty. An error has the errno of the kernel's lookup. There are several where the kernel's
// pick rests on what a Host does not hold: the multipath hash, or which default gateway answers.
std::vector<Result<Egress>> FindEgresses(const Host& host, Flow flow);

// The link that binding to this address ties an id to; none if the address is not the host's.
// There are several if links were given one IPv4 address within the same clock tick.
std::vector<const Link*> FindOwners(const Host& host, const IpAddress& address);

}  // namespace portcap
