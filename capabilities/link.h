#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/capabilities/port.h"

namespace portcap {

// A network interface.
struct Link {
  int index = 0;
  std::string name;
  std::string kind;                 // "vlan", "bond", "ipoib", ...; empty for a plain device.
  std::optional<ArpType> arp_type;  // Empty for loopback, tunnels and the like.
  bool up = false;                  // Administratively.
  std::optional<bool> carrier;      // It can carry traffic: IFF_RUNNING.
  int mtu = 0;
  HardwareAddress address;
  HardwareAddress broadcast;
  std::optional<int> parent;  // What it is stacked on, within this network namespace.
  std::optional<int> master;  // The bond, bridge or VRF that it belongs to.
  std::optional<std::uint32_t> vrf_table;
  bool prefers_temporary = false;  // As the source of IPv6 traffic: use_tempaddr is 2.
  std::uint32_t group = 0;
  bool own_sources_only = false;  // Its IPv6 traffic borrows no address: use_oif_addrs_only.

  bool operator==(const Link&) const = default;
};

// Null if there is none.
const Link* FindLink(std::span<const Link> links, int index);
const Link* FindLink(std::span<const Link> links, std::string_view name);

// The GID in an IPoIB interface's address, and the pkey in its broadcast address. That pkey has the
// membership bit set even where the port is a limited member. Empty for any other link.
std::optional<Gid> IpoibGid(const Link& link);
std::optional<Pkey> IpoibPkey(const Link& link);

// Fills in `netdevs`, and `netdev` where the kernel names none.
void AttachNetdevs(Port& port, std::span<const Link> links);

}  // namespace portcap
