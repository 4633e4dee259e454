#pragma once

#include <memory>

#include "portcap/addr/host.h"
#include "portcap/cma/network.h"
#include "portcap/cma/settings.h"
#include "portcap/cma/timeline.h"

namespace portcap::cma {

// One host's connection manager.
class Manager {
 public:
  Manager(Timeline& timeline, Network& network, std::shared_ptr<const Host> host, Settings settings,
          std::uint64_t seed);

  const std::shared_ptr<const Host>& host() const;

  // Ids on a device that has gone are told so. A device is known by its index.
  void SetHost(std::shared_ptr<const Host> host);

  // From the network. `port` is a name in the table; one that has gone is ignored.
  void Receive(std::string_view port, const ib::Datagram& datagram);
  bool Listens(std::string_view port, const Endpoint& local) const;
  void Answer(std::string_view port, const Endpoint& local, const Endpoint& remote,
              std::unique_ptr<iwarp::Stream> stream);

  // What is still held, for finding leaks.
  struct Census {
    std::size_t ids = 0;
    std::size_t port_numbers = 0;
    std::size_t handshakes = 0;
  };
  Census TakeCensus() const;
};

}  // namespace portcap::cma
