#pragma once

#include "portcap/capabilities/verbs_access.h"

namespace portcap {

// Through libibverbs. It lists the devices once, so make a new one for each table.
VerbsAccess MakeVerbsProbe();

}  // namespace portcap
