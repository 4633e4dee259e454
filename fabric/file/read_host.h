#pragma once

#include <vector>

#include "portcap/fabric/description.h"
#include "portcap/fabric/file/node.h"
#include "portcap/fabric/file/wiring.h"

namespace portcap::fabric::file {

// All of a file's hosts, in its order, each plugged into `wiring`.
Result<std::vector<HostDescription>> ReadHosts(const Node& root, Wiring& wiring);

// One of the host's, by name.
Result<std::string> AsPortOf(const Host& host, const Node& node);
Result<std::string> AsDeviceOf(const Host& host, const Node& node);

}  // namespace portcap::fabric::file
