#pragma once

#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/capabilities/identifiers.h"
#include "portcap/wire/ib/path_record.h"

// The bytes that a real wire would carry. An IP address is given as RoCE's GID for it, and a MAC
// is made up from that.
namespace portcap::wire {

enum class Wire { kEthernet, kInfiniBand };

struct Packet {
  Wire wire = Wire::kEthernet;
  Bytes bytes;
};

// A packet of the InfiniBand transport, given from its BTH to its padding: on InfiniBand, RoCE v1
// or RoCE v2, by the type of the path's GID.
Packet TransportPacket(const ib::PathRecord& path, ByteView transport);

struct TcpHeader {
  static constexpr unsigned kFin = 0x01;
  static constexpr unsigned kSyn = 0x02;
  static constexpr unsigned kRst = 0x04;
  static constexpr unsigned kPush = 0x08;
  static constexpr unsigned kAck = 0x10;

  std::uint16_t source_port = 0;
  std::uint16_t destination_port = 0;
  std::uint32_t sequence = 0;
  std::uint32_t acknowledged = 0;
  unsigned flags = 0;
};

Packet TcpPacket(const Gid& from, const Gid& to, const TcpHeader& header, ByteView data);

}  // namespace portcap::wire
