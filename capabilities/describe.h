#pragma once

#include "portcap/base/json.h"
#include "portcap/capabilities/link.h"
#include "portcap/capabilities/port.h"

// The table in JSON, as `portcap ports` prints it and snapshots store it.
namespace portcap {

void Describe(Json& json, PortTable& table);
void Describe(Json& json, Link& link);

}  // namespace portcap
