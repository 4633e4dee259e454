#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "portcap/addr/host_feed.h"
#include "portcap/cma/manager.h"
#include "portcap/fabric/census.h"
#include "portcap/fabric/data_plane.h"
#include "portcap/fabric/host_state.h"
#include "portcap/fabric/qp_table.h"
#include "portcap/fabric/streams.h"
#include "portcap/ucma/server.h"

namespace portcap::fabric {

// A whole fabric on one timer queue. It does no I/O and is not thread-safe. Nothing that it hands
// out may outlive it.
class Network {
 public:
  // The description is valid. The tap may be null.
  Network(Description description, std::shared_ptr<Tap> tap);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  TimerQueue& timer_queue() { return timer_queue_; }
  DataPlane& data_plane() { return data_plane_; }
  TrafficCounter& traffic() { return traffic_; }
  const Description& description() const { return description_; }

  // A host is known by its place in the description.
  Result<std::unique_ptr<ucma::Session>> OpenChannel(std::size_t host, ucma::Client client,
                                                     std::function<void(bool)> on_ready);
  const std::shared_ptr<const Host>& HostNow(std::size_t host) const;
  HostFeed& FeedOf(std::size_t host);
  bool HasListener() const;  // On any host.

  // Those of the port's device. Fails if the port is unknown, or its device has been removed.
  struct PortQps {
    QpTable* table = nullptr;
    bool iwarp = false;
  };
  Result<PortQps> QpsOf(std::size_t host, std::string_view port);

  // A new process.
  ucma::Client AddClient(bool privileged) { return {++clients_, privileged}; }

  Result<void> Apply(const Change& change);
  void RemoveDevices();  // Of all hosts.
  Result<void> SetFaults(std::string_view wire, const Faults& faults);

  Census TakeCensus() const;

 private:
  class Node;

  void Send(const FabricPort& from, const ib::Datagram& datagram);
  Result<std::unique_ptr<iwarp::Stream>> Dial(const FabricPort& from, const Endpoint& local,
                                              const Endpoint& remote);

  const Description description_;
  const std::shared_ptr<Tap> tap_;
  Rng seeds_;
  TimerQueue timer_queue_;
  Topology topology_;
  LossyWires wires_;
  Streams streams_;
  TrafficCounter traffic_{description_.wires};
  DataPlane data_plane_{timer_queue_, topology_, wires_, traffic_};
  std::vector<std::unique_ptr<Node>> nodes_;
  std::uint64_t clients_ = 0;
  std::size_t delayed_mads_ = 0;
};

}  // namespace portcap::fabric
