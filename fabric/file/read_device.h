#pragma once

#include <string>

#include "portcap/fabric/description.h"
#include "portcap/fabric/file/node.h"

namespace portcap::fabric::file {

// Every device of a software fabric can be opened, whatever a snapshot says.
void GiveDeviceDefaults(HostDescription& described);

// Applies one [[host.device]], and returns its name.
Result<std::string> ReadDevice(const Node& node, HostDescription& described);

}  // namespace portcap::fabric::file
