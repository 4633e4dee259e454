#pragma once

#include <memory>

#include "portcap/addr/host_source.h"
#include "portcap/capabilities/linux/verbs_access.h"

namespace portcap {

// The calling thread's network namespace, or under `portcap sim` the process's host. Pass
// MakeVerbsAccess to include what only libibverbs knows.
//
// It is read afresh each time, unless someone holds a latch of NextChange(). Then a thread keeps a
// copy in step with the kernel, as docs/events.md describes. A forked child must take new latches.
std::unique_ptr<HostSource> LiveHostSource(VerbsMaker verbs,
                                           Duration device_timeout = kDeviceTimeout);

}  // namespace portcap
