#pragma once

#include <cstdint>
#include <utility>

#include "portcap/capabilities/port.h"

namespace portcap::ib {

// A way between two ports, as seen from the local one. Codes are those of the wire.
struct PathRecord {
  Gid local_gid;
  Gid remote_gid;
  std::uint16_t local_lid = 0;
  std::uint16_t remote_lid = 0;
  Pkey pkey = kDefaultPkey;
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
  std::uint8_t service_level = 0;
  std::uint8_t mtu = 0;              // An ibv_mtu.
  std::uint8_t rate = 0;             // An ibv_rate.
  std::uint8_t packet_lifetime = 0;  // A time code: 4.096 us, doubled this many times.

  bool global = false;  // Its packets have a GRH even if the hop limit is 0. No message carries it.

  // These pick the local GID entry. No message carries them.
  GidType gid_type = GidType::kIb;
  std::optional<std::string> netdev;

  bool HasGrh() const { return global || hop_limit > 0; }

  // As seen from the other end, which knows its own netdev.
  PathRecord Reversed() const {
    PathRecord other = *this;
    std::swap(other.local_gid, other.remote_gid);
    std::swap(other.local_lid, other.remote_lid);
    other.netdev.reset();
    return other;
  }

  bool operator==(const PathRecord&) const = default;
};

}  // namespace portcap::ib
