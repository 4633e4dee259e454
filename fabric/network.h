#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "portcap/addr/host_feed.h"
#include "portcap/cma/manager.h"
#include "portcap/fabric/census.h"
#include "portcap/fabric/data_plane.h"
#include "portcap/fabric/fault_observer.h"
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
  Tap* tap() const { return tap_.get(); }  // May be null.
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

  // Joins a fabric of one host to what lies outside it. Calls from there go to Answer.
  void SetExternal(std::shared_ptr<ExternalNetwork> external);
  bool has_external() const { return external_ != nullptr; }
  std::span<const FabricPort* const> fabric_ports() const { return topology_.fabric_ports(); }
  void Answer(const FabricPort& to, const Endpoint& local, const Endpoint& remote,
              std::unique_ptr<DataStream> stream);

  // Null for none. It is first told how each host stands.
  void SetObserver(FaultObserver* observer);

  Result<void> Apply(const Change& change);
  void RemoveDevices();  // Of all hosts.
  Result<void> SetFaults(std::string_view wire, const Faults& faults);

  Census TakeCensus() const;

 private:
  class Node;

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
  DataPlane data_plane_;
  std::shared_ptr<ExternalNetwork> external_;  // May be null.
  FaultObserver* observer_ = nullptr;
  std::vector<std::unique_ptr<Node>> nodes_;
  std::uint64_t clients_ = 0;
};

}  // namespace portcap::fabric
