#pragma once

#include <memory>

#include "portcap/fabric/direct_uplink.h"
#include "portcap/fabric/fabric.h"
#include "portcap/fabric/network_runner.h"

// Thread-safe faces of a host's parts. Each keeps the runner alive. A host is known by its place
// in the description.
namespace portcap::fabric {

std::shared_ptr<ChannelSource> MakeChannelSource(std::shared_ptr<NetworkRunner> runner,
                                                 std::size_t host, bool privileged,
                                                 std::shared_ptr<DirectUplink> uplink = {});

std::shared_ptr<HostSource> MakeHostSource(std::shared_ptr<NetworkRunner> runner, std::size_t host,
                                           std::shared_ptr<DirectUplink> uplink = {});

Result<std::unique_ptr<Qp>> MakeQp(std::shared_ptr<NetworkRunner> runner, std::size_t host,
                                   std::string_view port);

}  // namespace portcap::fabric
