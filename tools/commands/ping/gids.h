#pragma once

#include <optional>
#include <span>
#include <string>
#include <tuple>

#include "portcap/addr/host.h"
#include "portcap/base/error.h"

// Which GIDs of two Ethernet ports belong together, by one host's routes.
namespace portcap::ping {

// "::ffff:192.0.2.1 (index 3, RoCE v2)"
std::string TextOf(const GidEntry& entry);

bool IsLinkLocal(const GidEntry& entry);

struct GidPair {
  GidEntry own;
  GidEntry peer;
  std::tuple<bool, bool, bool, bool, bool, bool, bool, bool> merit;  // Higher is better.
};

// Empty if no two share a type and an address family. Link-local GIDs are the last resort even
// where only they would work, since programs pass them over. `addressed` is the peer's GID that the
// user named, if any.
std::optional<GidPair> ChooseGids(const Host& host, std::span<const GidEntry> own,
                                  std::span<const GidEntry> peer,
                                  const std::optional<Gid>& addressed = {});

// What in this host's routes would keep packets from the peer. Only a trial can tell for sure.
std::optional<Error> DoubtRoute(const Host& host, const GidEntry& own, const GidEntry& peer);

// The name of the port that serves the netdev which holds this address.
std::optional<std::string> PortHolding(const Host& host, const IpAddress& address);

// An iWARP port's GID is no address, so in this table its netdevs' addresses stand in for it.
PortTable WithAddressesAsGids(const Host& host, PortTable table);

}  // namespace portcap::ping
