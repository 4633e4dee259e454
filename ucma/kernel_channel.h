#pragma once

#include <filesystem>
#include <memory>

#include "portcap/ucma/channel.h"

namespace portcap {

// The kernel's connection manager. Its channels do not work in a forked child.
std::unique_ptr<ChannelSource> KernelChannelSource(
    std::filesystem::path node = "/dev/infiniband/rdma_cm");

}  // namespace portcap
