#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "portcap/base/bytes.h"
#include "portcap/capabilities/identifiers.h"

// The invariant CRC that ends a packet of the InfiniBand transport. It takes as all ones whatever
// a switch or a router may change. A packet is given from its BTH to its padding, in `parts` of
// which the first holds the whole BTH.
namespace portcap::wire {

inline constexpr std::size_t kIcrcSize = 4;
inline constexpr std::uint16_t kRoceV2Port = 4791;

using PacketParts = std::initializer_list<ByteView>;

// For a packet that has only an LRH, and for one that has a GRH.
std::uint32_t LocalIcrc(ByteView lrh, PacketParts parts);
std::uint32_t GlobalIcrc(ByteView grh, PacketParts parts);

// The ends of a RoCE v2 packet. An IP address is given as RoCE's GID for it.
struct UdpFlow {
  Gid from;
  Gid to;
  std::uint16_t source_port = 0;
};

// An IPv4 packet has this identification, no options, and the flag that forbids fragments.
std::uint32_t RoceV2Icrc(const UdpFlow& flow, std::uint16_t ip_id, PacketParts parts);

// For a UDP payload, which ends with the CRC. A socket does not show IPv4's identification and
// flags, so this finds the values that would make the CRC right, and checks that they are those of
// a whole packet. That leaves 15 of the CRC's 32 bits, beside UDP's and the link's own checks.
bool HasRightIcrc(const UdpFlow& flow, ByteView datagram);

}  // namespace portcap::wire
