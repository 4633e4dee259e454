#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct DemoCommand {};

inline constexpr Help kDemoHelp{
    "demo", "Tour two simulated hosts: ports, routes, connections and a failover",
    "It needs no RDMA hardware and no root, and sends nothing outside this process."};

Result<Exit> Run(const DemoCommand& command, bool json);

}  // namespace portcap::cli
