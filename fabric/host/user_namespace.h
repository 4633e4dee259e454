#pragma once

#include "portcap/base/result.h"

namespace portcap::fabric::host {

// Enters a user namespace, unless the process is privileged already. It must have one thread.
Result<void> AcquireRightToIsolate();

}  // namespace portcap::fabric::host
