#pragma once

#include "portcap/capabilities/linux/verbs_access.h"

namespace portcap {

// Through libibverbs. It lists the devices once, so make a new one for each table.
VerbsAccess MakeVerbsAccess();

// The same, but it starts sooner, by loading only the providers that the host's devices need. That
// is outside libibverbs' lock, so no other thread may be listing devices.
VerbsAccess MakeSoleVerbsAccess();

}  // namespace portcap
