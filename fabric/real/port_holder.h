#pragma once

#include "portcap/addr/address.h"
#include "portcap/base/error.h"

namespace portcap::fabric::real {

// Says what holds RoCE's UDP port at that address, as far as this user can see, and what to do.
Error RocePortTaken(const IpAddress& address);

}  // namespace portcap::fabric::real
