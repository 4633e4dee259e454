#pragma once

#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap::fabric::host {

// Hears which addresses ARP and IPv6's neighbour discovery ask for, on any link of the network
// namespace in which it was opened. It never waits.
class NeighbourTap {
 public:
  static Result<NeighbourTap> Open();

  int fd() const { return socket_.get(); }
  std::vector<IpAddress> Drain() const;

 private:
  explicit NeighbourTap(Fd socket) : socket_(std::move(socket)) {}

  Fd socket_;
};

}  // namespace portcap::fabric::host
