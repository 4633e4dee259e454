#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/link.h"

// From what people type to addresses. A host name goes to the system's resolver, which may block.
// No list that comes back is empty.
namespace portcap {

// "192.0.2.1", "2001:db8::1", "fe80::1%eth0", "ib:GID", "ib:GID%PKEY" or a host name, in brackets
// or not. `links` gives meaning to a scope.
Result<std::vector<Address>> LookUpAddress(std::string_view text, std::span<const Link> links);

// "ADDRESS:PORT", with brackets around an address that has colons. Without an address it gives
// the wildcards of IPv4 and IPv6.
Result<std::vector<Endpoint>> LookUpEndpoint(std::string_view text, std::span<const Link> links);

}  // namespace portcap
