#pragma once

#include "portcap/addr/host.h"
#include "portcap/ucma/cm_id.h"

namespace portcap {

// These explain a failure by what the host has.
Result<void> Bind(CmId& id, const Endpoint& local, const Host& host);
Result<void> Listen(CmId& id, const Endpoint& local, const Host& host);

}  // namespace portcap
