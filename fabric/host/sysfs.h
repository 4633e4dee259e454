#pragma once

#include <map>
#include <string>

#include "portcap/addr/host.h"
#include "portcap/fabric/host/file_tree.h"
#include "portcap/fabric/port_options.h"
#include "portcap/fabric/traffic.h"

namespace portcap::fabric::host {

// What Linux would have for this host in /sys and in /dev/infiniband. Both maps are by port name.
FileTree SysfsOf(const Host& host, const std::map<std::string, PortOptions>& options,
                 const HostCounters& counters);

}  // namespace portcap::fabric::host
