#pragma once

#include <filesystem>
#include <memory>

#include "portcap/addr/host_source.h"
#include "portcap/addr/linux/live_host.h"
#include "portcap/ucma/channel.h"

namespace portcap {

// The kernel's connection manager. Its channels do not work in a forked child. The kernel does not
// know the port query (port_query.h), so that is answered from `host`.
std::unique_ptr<ChannelSource> KernelChannelSource(
    std::shared_ptr<HostSource> host = LiveHostSource(nullptr),
    std::filesystem::path node = "/dev/infiniband/rdma_cm");

}  // namespace portcap
