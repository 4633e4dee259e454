#pragma once

#include <functional>
#include <memory>

#include "portcap/addr/host_source.h"
#include "portcap/base/clock.h"
#include "portcap/provider/provider.h"

namespace portcap {

// A connection manager: the kernel's, or that of a simulated host.
class ChannelSource;

// Open devices, channels, known paths and the path queries in flight. Copies of an Environment
// share them.
class ResourceCache;
std::shared_ptr<ResourceCache> MakeResourceCache();

// Writes the cause and the remedy as one line.
void PrintToStderr(const Error& error);

// Everything that the library reaches the world through. There are no other globals, so one process
// can hold several hosts. Any number of threads may use or copy one, and what is made from it keeps
// a copy. The clock must outlive all that.
struct Environment {
  std::shared_ptr<HostSource> host;
  std::shared_ptr<ChannelSource> channels;
  Provider provider{};
  std::shared_ptr<const void> provider_owner;  // Keeps `provider.self` alive, if it needs that.
  const Clock* clock = &RealClock();

  // How many may wait for the subnet manager at once. Further connections wait their turn.
  int most_path_queries = 16;

  // A device, channel or thread is kept for this long after a connection began with it, to serve
  // the next. Some drivers cannot remove a device while it is open.
  Duration linger = std::chrono::milliseconds(250);

  std::shared_ptr<ResourceCache> resource_cache = MakeResourceCache();

  // Told when a connection is destroyed with sends or writes that may not have arrived, and no call
  // has reported its end. It must not throw.
  std::function<void(const Error&)> report_loss = PrintToStderr;

  // siw crashes the kernel if its peer is not iWARP, so a plain TCP connection asks first.
  bool probe_iwarp_peers = true;

  // Called when there is too little locked memory for a new connection's queues, which are then
  // tried once more. A Messenger drops its idle registrations first. It must not throw.
  std::function<void()> free_locked_memory;
};

// The live host, the kernel's connection manager and libibverbs.
const Environment& DefaultEnvironment();

}  // namespace portcap
