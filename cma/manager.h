#pragma once

#include <memory>
#include <string_view>

#include "portcap/cma/host_context.h"
#include "portcap/cma/id.h"
#include "portcap/cma/request_dispatcher.h"

namespace portcap::cma {

// One host's connection manager: what Linux's rdma_cm does, with each choice made from the flags of
// the port in hand. It does no I/O and is not thread-safe.
class Manager {
 public:
  // The host's IP configuration must be known.
  Manager(TimerQueue& timer_queue, Network& network, std::shared_ptr<const Host> host,
          Settings settings, std::uint64_t seed);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;

  const std::shared_ptr<const Host>& host() const { return context_.host; }
  const Quirks& quirks() const { return context_.settings.quirks; }

  // Tells the ids whose device has gone, or whose bond has taken another hardware address. A device
  // that has a new index is a new device.
  void SetHost(std::shared_ptr<const Host> host);

  // Only the IB port space leaves the QP type open. The others ignore `qp_type`.
  std::unique_ptr<Id> CreateId(PortSpace space, QpType qp_type);

  bool HasListener() const;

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

 private:
  std::unique_ptr<CmPort> Open(const Port& port);
  void Close(const CmPort& cm_port);
  void ReportFailovers(const Host& before);

  HostContext context_;
  RequestDispatcher dispatcher_{context_};
};

}  // namespace portcap::cma
