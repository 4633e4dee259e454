#pragma once

#include <map>
#include <vector>

#include "portcap/base/rng.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/topology.h"

namespace portcap::fabric {

// Decides, from a seed, what befalls each packet between two ports that reach each other. One that
// is routed meets the faults of both wires; one that never leaves its host meets none. A
// silent host loses all others. `payload` is the packet's.
class LossyWires {
 public:
  LossyWires(const std::vector<Wire>& wires, std::uint64_t seed);

  void SetFaults(std::size_t wire, const Faults& faults) { faults_[wire] = faults; }

  bool IsFaulty(const FabricPort& from, const FabricPort& to, std::size_t payload) const {
    return Between(from, to, payload) != Faults{};
  }

  bool LimitsBandwidth(const FabricPort& from, const FabricPort& to) const {
    return GbpsBetween(from, to).has_value();
  }

  // When `size` bytes that are sent `now` have left the port, behind what it has sent before.
  Duration Serialize(const FabricPort& from, const FabricPort& to, Duration now, std::size_t size);

  // When each copy of a datagram that is sent `now` arrives. There may be none, or two.
  std::vector<Duration> Carry(const FabricPort& from, const FabricPort& to, Duration now,
                              std::size_t payload);

  // For a stream, which keeps its own order and sends again what is lost.
  std::size_t Cut(const FabricPort& from, const FabricPort& to, std::size_t payload,
                  std::size_t size);  // From 1 to `size`.
  Duration Delay(const FabricPort& from, const FabricPort& to, std::size_t payload);
  bool Loses(const FabricPort& from, const FabricPort& to, std::size_t payload);

 private:
  Faults On(std::size_t wire, const FabricPort& from, std::size_t payload) const;
  Faults Between(const FabricPort& from, const FabricPort& to, std::size_t payload) const;
  Duration HoldBack(const Faults& faults);
  std::optional<double> GbpsBetween(const FabricPort& from, const FabricPort& to) const;

  std::vector<Faults> faults_;
  std::map<std::size_t, double> gbps_;  // Of the wires that have a limit.
  std::map<const FabricPort*, Duration> busy_until_;
  Rng rng_;
  std::map<std::pair<const FabricPort*, const FabricPort*>, Duration> last_arrival_;
};

}  // namespace portcap::fabric
