#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "portcap/fabric/description.h"
#include "portcap/wire/ib/path_record.h"

namespace portcap::fabric {

// A port, in its place in the fabric.
struct FabricPort {
  std::size_t host = 0;  // Its place in the description.
  std::size_t wire = 0;  // Likewise. A port without one has a wire to itself, beyond that list.
  std::string name;
  const Port* port = nullptr;  // As described, so its state is not to be asked.
  bool carrier = false;
  bool present = true;  // Its device has not been removed.
  bool silent = false;  // Its host has been silenced.
  std::string_view host_name;

  bool Works() const { return carrier && present; }
};

// Where a packet ends up.
struct Arrival {
  const FabricPort* fabric_port = nullptr;
  ib::PathRecord path;  // As seen from there.
};

struct IpArrival {
  // Its device may have been removed, which leaves the netdev.
  const FabricPort* fabric_port = nullptr;
  int link = 0;
};

// The link's VLAN, or its IPoIB partition. Links on one wire meet only if they have the same.
int LaneOf(const Host& host, const Link* link);

// Answers "can this get from here to there?" as things stand, and moves nothing. Addresses never
// change, so they are indexed once.
class Topology {
 public:
  // The description is valid, and outlives this.
  explicit Topology(const Description& description);
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;

  // The port is one of that host's.
  const FabricPort& FabricPortOf(std::size_t host, const Port& port) const;
  void SetState(std::size_t host, const Port& port, bool present);
  void SetSilent(std::size_t host, bool silent);

  // In the description's order.
  std::span<const FabricPort* const> fabric_ports() const { return in_order_; }

  // A packet of the InfiniBand transport: by LID on InfiniBand, and by GID on RoCE.
  std::optional<Arrival> Follow(const FabricPort& from, const ib::PathRecord& path) const;

  // A multicast one, to a port that is in its group. It stays within its subnet and partition, or
  // its Ethernet segment.
  std::optional<Arrival> FollowToMember(const FabricPort& from, const ib::PathRecord& path,
                                        const FabricPort& to) const;

  // An IP packet. Of several ports on the netdev that it reaches, one with iWARP is preferred.
  std::optional<IpArrival> Follow(const FabricPort& from, const IpAddress& source,
                                  const IpAddress& destination) const;

  std::optional<HardwareAddress> FindNeighbour(std::size_t host, const Link& link,
                                               const IpAddress& address) const;

  // The working InfiniBand port that has this GID in the same subnet. Null if there is none.
  const FabricPort* FindInSubnet(const FabricPort& from, const Gid& gid) const;

 private:
  // A netdev of a port.
  struct Interface {
    const FabricPort* fabric_port = nullptr;
    const Link* link = nullptr;  // Null if the host does not list it.
    int lane = 0;                // Its VLAN, or its IPoIB partition.

    bool HasCarrier() const;
    bool Meets(const Interface& other) const;
  };

  // Later is nearer.
  enum class Nearness { kUnreached, kRouted, kOnLink, kSameHost, kSameInterface };

  void Index(const FabricPort& fabric_port);
  const Host& HostOf(const FabricPort& fabric_port) const {
    return description_.hosts[fabric_port.host].host;
  }
  Interface InterfaceOf(const FabricPort& fabric_port,
                        const std::optional<std::string>& netdev) const;
  Interface SenderOf(const FabricPort& from, const ib::PathRecord& path) const;

  std::optional<Arrival> FollowLid(const FabricPort& from, const ib::PathRecord& path) const;
  std::optional<Arrival> FollowGid(const FabricPort& from, const ib::PathRecord& path) const;
  Nearness Measure(const Interface& from, const Interface& to, const IpAddress& source,
                   const IpAddress& destination) const;
  bool UsesRouter(const Interface& from, const IpAddress& source,
                  const IpAddress& destination) const;
  std::span<const IpAddress> RoutersOf(const FabricPort& fabric_port) const;
  bool IsRouter(const FabricPort& beside, const IpAddress& address) const;

  const Description& description_;
  std::map<std::tuple<std::size_t, std::string, int>, FabricPort>
      fabric_ports_;  // Host, device, number.
  std::vector<const FabricPort*> in_order_;
  std::map<std::pair<std::size_t, int>, const FabricPort*> by_lid_;  // Wire and LID.
  std::multimap<Gid, std::pair<const GidEntry*, Interface>> by_gid_;
  std::multimap<Gid, Interface> by_address_;                       // As RoCE maps it.
  std::multimap<std::pair<std::size_t, int>, Interface> by_link_;  // Host and link index.
};

}  // namespace portcap::fabric
