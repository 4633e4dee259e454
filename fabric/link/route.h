#pragma once

#include <cstdint>
#include <optional>

#include "portcap/fabric/packet.h"

namespace portcap::fabric::link {

// A process's place in the shared memory.
using MemberId = std::uint16_t;
inline constexpr MemberId kMaxMembers = 1024;

// A packet's addresses as its receiver sees them, in a form that can lie in shared memory.
struct Address {
  QpName qp;
  Gid local_gid;
  Gid remote_gid;
  std::uint32_t flow_label = 0;
  std::uint16_t local_lid = 0;
  std::uint16_t remote_lid = 0;
  Pkey pkey;
  std::uint8_t port = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t service_level = 0;
  std::uint8_t global = 0;
  std::uint8_t gid_type = 0;

  static Address Of(const Packet& arrival);

  // With no content. Empty if the fields are not valid.
  std::optional<Packet> ToPacket() const;
};

// The hub's answer to where a QP's packets are to go. It holds until the sender's epoch changes.
struct Route {
  enum class Way : std::uint8_t {
    kHub,        // They meet faults, are captured, or lead to no one process with rings.
    kHubForNow,  // A ring would overtake what is still on the wire.
    kRing,
  };

  Way way = Way::kHub;
  std::uint32_t epoch = 0;

  // For a ring.
  MemberId receiver = 0;
  std::uint16_t counter = 0;  // Which of the sender's is to count them.
  std::uint32_t fence = 0;    // How many messages from the hub the receiver must take first.
  Address address;
};

}  // namespace portcap::fabric::link
