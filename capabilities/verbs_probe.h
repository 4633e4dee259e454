#pragma once

#include "portcap/capabilities/read_table.h"

namespace portcap {

// A probe through libibverbs. It lists the devices once, so make a new one for each table.
VerbsProbe MakeVerbsProbe();

}  // namespace portcap
