#pragma once

#include <cstdint>
#include <optional>

#include "portcap/cma/addressing.h"
#include "portcap/cma/host_context.h"

// The path record between two resolved addresses. All need a CM port.
namespace portcap::cma {

// What the id's owner asked of its traffic.
struct TrafficOptions {
  std::optional<std::uint8_t> type_of_service;
  std::optional<std::uint8_t> ack_timeout;  // A time code.
};

// The GIDs of both ends. On a port with `eth_ah` they are the IP addresses.
struct GidPair {
  Gid local;
  Gid remote;
};
GidPair GidsOf(const Addressing& ends);

// The partition that QPs use.
Pkey PkeyOf(const Addressing& ends);

// With `ib_sa`.
Result<Route> AskForRoute(Network& network, const Addressing& ends, const TrafficOptions& options);

// With `eth_ah`.
Result<Route> BuildRoute(const Host& host, const Addressing& ends, const TrafficOptions& options);

// Fits a route that the owner supplied to the id's port.
Result<Route> AdoptRoute(const Host& host, const Addressing& ends, Route route);

// An ibv_mtu that leaves room for RoCE's headers on the id's link.
Result<std::uint8_t> RoceMtu(const Host& host, const Addressing& ends);

// For sending datagrams along a path.
ib_uverbs_ah_attr AddressHandleFor(const Addressing& ends, const ib::PathRecord& path, bool global);

}  // namespace portcap::cma
