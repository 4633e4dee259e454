#pragma once

#include <memory>

#include "portcap/addr/host_source.h"
#include "portcap/base/clock.h"
#include "portcap/provider/provider.h"
#include "portcap/ucma/channel.h"

namespace portcap {

// Everything that Connect and Listener reach the world through. There are no other globals, so one
// process can hold several hosts. The provider and the clock must outlive all that uses them.
struct Environment {
  std::shared_ptr<HostSource> host;
  std::shared_ptr<ChannelSource> channels;
  Provider provider{};
  const Clock* clock = &RealClock();
};

// The live host, the kernel's connection manager and libibverbs.
const Environment& DefaultEnvironment();

}  // namespace portcap
