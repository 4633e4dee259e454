#pragma once

#include <optional>
#include <span>
#include <vector>

#include "portcap/addr/resolve.h"
#include "portcap/base/clock.h"

namespace portcap::ping {

// Those of `candidates` that this host can ask for a connection without harm, or why there is none.
// Where the driver crashes on a reply that is not iWARP's, a plain TCP socket asks first.
Result<std::vector<Endpoint>> SafeToConnect(std::span<const Endpoint> candidates, const Host& host,
                                            const std::optional<Address>& source, Duration timeout);

}  // namespace portcap::ping
