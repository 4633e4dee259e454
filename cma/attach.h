#pragma once

#include <optional>

#include "portcap/cma/addressing.h"
#include "portcap/cma/host_context.h"

// From addresses to a link, a port, GIDs and a pkey. Each choice asks the port's flags.
namespace portcap::cma {

// A hardware address as a GID: the one inside an IPoIB address, or else the bytes as they are.
Gid GidOf(const HardwareAddress& address);

void UseLink(Addressing& ends, const Link& link);
void UseIbAddress(Addressing& ends, const IbAddress& source);

// Finds the link that holds the source, or takes an AF_IB source's GID and pkey.
Result<void> LocateSource(const Host& host, Addressing& ends);

// Picks the first port that serves a located source; or tries only the one that is given.
Result<void> AttachBySource(const HostContext& context, Addressing& ends);
Result<void> AttachTo(CmPort& cm_port, const HostContext& context, Addressing& ends);

// With no source: picks a port in the subnet and partition of an AF_IB destination.
Result<void> AttachByDestination(const HostContext& context, Addressing& ends);

// With no source, for a wildcard or loopback destination: picks the first active port.
Result<void> AttachToAny(const HostContext& context, Addressing& ends);

// An address of the first active port that has one.
std::optional<IpAddress> FirstOwnAddress(const HostContext& context, Family family);

// Where packets for an IP destination go first.
struct FirstHop {
  IpAddress source;
  IpAddress neighbour;
  std::optional<Gid> gid;  // The neighbour's, if there is no need to ask it.
};

// Ties `ends` to the link that the route leaves by.
Result<FirstHop> FindFirstHop(const Host& host, Addressing& ends);

// Whether answers to `remote` would leave by this link.
bool RoutesBack(const Host& host, const Link& link, const IpAddress& local,
                const IpAddress& remote);

}  // namespace portcap::cma
