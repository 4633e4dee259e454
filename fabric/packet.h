#pragma once

#include <cstddef>
#include <cstdint>

#include "portcap/fabric/packet_buffer.h"
#include "portcap/wire/ib/path_record.h"

namespace portcap::fabric {

// A device that is removed and returns has a new index, and none of its old QPs.
struct QpName {
  int device = 0;  // Its index in the host's table.
  std::uint32_t number = 0;

  auto operator<=>(const QpName&) const = default;
};

// As seen from the process that holds it.
struct Packet {
  QpName local;
  int port = 0;  // Its number on that device.

  // Unused on iWARP, where the packet follows the QP's connection. Otherwise it has the port's own
  // pkey entry, and a multicast packet has the group as its remote GID. On arrival that is
  // `local_gid`, and `local` is each QP that is attached in turn.
  ib::PathRecord path;

  // An ib::Burst and its segment size. On iWARP, bytes of the stream: whole FPDUs with no CRC yet
  // when they are sent, and cut anywhere when they arrive.
  std::uint32_t segment_size = 0;
  PacketBuffer content;

  static constexpr std::uint32_t kUsualMaxSize = 68 << 10;  // Larger ones take a slower way.
  static constexpr std::size_t kMaxBufferSize = (std::size_t{256} << 10) + 256;
};

// What a sender knows of a packet's content.
struct PacketDetails {
  std::uint32_t segment_size = 0;
  std::uint32_t packets = 1;  // On the wire.
  bool one_sided = false;     // It must be served even if the receiving program never polls again.
};

// Where a QP addresses its packets. Unused on iWARP.
struct Destination {
  int port = 0;  // By which they leave.
  ib::PathRecord path;
  std::uint32_t qp = 0;
  std::uint32_t mtu = 0;  // The most payload that one of them has.

  bool operator==(const Destination&) const = default;
};

}  // namespace portcap::fabric
