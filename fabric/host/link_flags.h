#pragma once

#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>

#include "portcap/addr/host.h"

// A Link in the terms of netlink, sysfs and getifaddrs.
namespace portcap::fabric::host {

inline bool IsLoopback(const Link& link) { return link.name == "lo"; }

// An older snapshot does not say, so its ports decide.
inline bool HasCarrier(const Host& host, const Link& link) {
  const auto is_down = [&](const Port& port) {
    return !IsActive(port) && port.HasNetdev(link.name);
  };
  return link.carrier.value_or(link.up && std::ranges::none_of(host.table.ports, is_down));
}

inline unsigned FlagsOf(const Host& host, const Link& link) {
  constexpr unsigned kLowerUp = 1 << 16;  // Only the kernel's header has it.
  unsigned flags = IsLoopback(link) ? IFF_LOOPBACK : IFF_BROADCAST | IFF_MULTICAST;
  if (link.up) flags |= IFF_UP;
  if (HasCarrier(host, link)) flags |= IFF_RUNNING | kLowerUp;
  return flags;
}

inline std::uint16_t HardwareTypeOf(const Link& link) {
  if (link.arp_type) return static_cast<std::uint16_t>(*link.arp_type);
  return IsLoopback(link) ? ARPHRD_LOOPBACK : ARPHRD_NONE;
}

// The netmask, and the broadcast address.
inline std::pair<IpAddress, IpAddress> MasksOf(const Prefix& prefix) {
  IpAddress netmask{prefix.address.family};
  IpAddress broadcast = prefix.address;
  for (int bit = 0; bit < prefix.address.bits(); ++bit) {
    IpAddress& holder = bit < prefix.length ? netmask : broadcast;
    holder.bytes.at(static_cast<std::size_t>(bit / 8)) |=
        static_cast<std::uint8_t>(0x80 >> bit % 8);
  }
  return {netmask, broadcast};
}

}  // namespace portcap::fabric::host
