#pragma once

#include <optional>

#include "portcap/addr/address.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// Gives a blocking socket. The call blocks for as long as TCP keeps trying.
Result<Fd> ConnectByTcp(const Endpoint& peer, const std::optional<Address>& source = {});

}  // namespace portcap
