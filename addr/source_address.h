#pragma once

#include <optional>

#include "portcap/addr/host.h"

// The source address that Linux picks when a route names none. The Host's `ip` must be known.
namespace portcap {

std::optional<IpAddress> ChooseIpv4Source(const Host& host, const Link& link,
                                          const std::optional<IpAddress>& gateway, int route_scope);

// RFC 6724 with Linux's default labels. `link` is null if there is no route yet.
std::optional<IpAddress> ChooseIpv6Source(const Host& host, const Link* link,
                                          const IpAddress& destination);

// The VRF that `link` is, or is in. Null for none, or if `link` is null.
const Link* VrfOf(const Host& host, const Link* link);

}  // namespace portcap
