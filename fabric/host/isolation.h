#pragma once

#include <span>

#include "portcap/fabric/host/directory.h"
#include "portcap/fabric/host/host_network.h"
#include "portcap/fabric/host/namespaces.h"
#include "portcap/fabric/host/neighbour_tap.h"
#include "portcap/fabric/host/switch.h"

namespace portcap::fabric::host {

// Makes the namespaces of hosts, and joins their networks. The calling thread stays where it is.
// Not thread-safe.
class Isolation {
 public:
  // The description outlives it.
  static Result<Isolation> Create(const Description& description);

  // `sysroot` holds the host's files, and `names` is its /etc/hosts.
  Result<Namespaces> Build(std::size_t host, const std::filesystem::path& sysroot,
                           const std::filesystem::path& names, const OnWarning& warn);

  Switch& network_switch() { return switch_; }
  const NeighbourTap& tap() const { return tap_; }

 private:
  Isolation(const Description& description, Switch network_switch, NeighbourTap tap)
      : description_(&description), switch_(std::move(network_switch)), tap_(std::move(tap)) {}

  const Description* description_;
  Switch switch_;
  NeighbourTap tap_;
};

}  // namespace portcap::fabric::host
