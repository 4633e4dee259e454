#pragma once

#include "portcap/addr/host.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/linux/read_table.h"

namespace portcap {

// The calling thread's network namespace, without its ports. What a sandbox forbids is left empty,
// since the ports are worth showing even so. What may work at another try is an error.
Result<Host> ReadSystem();

// The same without addresses, routes and rules.
Result<Host> ReadSystemLinks();

// A captured host, with its ports. `root` holds sys/, which has no addresses or routes.
Result<Host> ReadSysroot(const std::filesystem::path& root,
                         Duration device_timeout = kDeviceTimeout);

}  // namespace portcap
