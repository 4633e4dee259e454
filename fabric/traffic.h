#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "portcap/fabric/topology.h"

namespace portcap::fabric {

// A set of processes that count as one party. Whoever serves the fabric numbers them.
using JobId = int;

// What has arrived over one wire. Traffic within a host counts for the wire of its port.
struct WireTraffic {
  std::string wire;               // A port that has no wire gives its own name.
  std::uint64_t requests = 0;     // Connection requests that a listening program received.
  std::uint64_t connections = 0;  // The requests that it accepted.
  std::uint64_t packets = 0;      // Handed to a QP. The connection managers' own are not counted.
  std::uint64_t bytes = 0;
  std::uint64_t refused = 0;  // Packets that no correct peer would send.
  bool between_jobs = false;  // Some of it went from one job to another.

  bool Any() const { return requests > 0 || packets > 0; }
};

// The packets that a port has sent to a QP, and that its own QPs have been handed.
struct PortCounters {
  std::uint64_t sent_packets = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t received_packets = 0;
  std::uint64_t received_bytes = 0;

  bool operator==(const PortCounters&) const = default;
};

// By port name. A port that has had no traffic is left out.
using HostCounters = std::map<std::string, PortCounters>;

// What is routed counts for both wires. Not thread-safe.
class TrafficCounter {
 public:
  struct End {
    const FabricPort* fabric_port = nullptr;
    JobId job = 0;
  };

  explicit TrafficCounter(const std::vector<Wire>& wires);

  void CountRequest(End active, End passive);
  void CountConnection(End active, End passive);
  void CountPackets(End from, End to, std::size_t packets, std::size_t bytes);
  void CountRefusal(const FabricPort& at);

  // Each wire of the description, then the ports without a wire that have carried something.
  std::vector<WireTraffic> Totals() const;
  std::map<std::size_t, HostCounters> ByHost() const;

 private:
  template <typename Count>
  void OnWires(End from, End to, Count count);

  std::map<std::size_t, WireTraffic> wires_;  // By FabricPort::wire.
  std::map<const FabricPort*, PortCounters> ports_;
};

}  // namespace portcap::fabric
