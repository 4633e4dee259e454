#include "portcap/cma/ib/route.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

namespace portcap::ib {
namespace {

// Stands in for a LID that only a router knows.
constexpr std::uint16_t kPermissiveLid = 0xffff;

const GidEntry* FindGid(const Port& port, const PathRecord& path) {
  const auto found = std::ranges::find_if(port.gids, [&](const GidEntry& entry) {
    if (entry.gid != path.local_gid) return false;
    if (!port.Has(Cap::kEthAh)) return true;
    return entry.type == path.gid_type && (!path.netdev || entry.netdev == path.netdev);
  });
  return found == port.gids.end() ? nullptr : &*found;
}

// The code for a round trip plus the time that a device takes to acknowledge.
std::uint8_t AckTimeout(std::uint8_t packet_lifetime, std::uint8_t ack_delay) {
  // Codes are powers of two, so the shorter time counts only if it is at least half the longer.
  const int round_trip = packet_lifetime + 1;
  const int carry = std::abs(round_trip - ack_delay) <= 1 ? 1 : 0;
  const int sum = std::max<int>(round_trip, ack_delay) + carry;
  return static_cast<std::uint8_t>(std::min<int>(sum, kMaxTimeCode));
}

}  // namespace

Duration TimeOf(std::uint8_t code) {
  constexpr int kMillisecond = 8;
  const int doublings = std::clamp<int>(code, kMillisecond, kMaxTimeCode) - kMillisecond;
  return std::chrono::milliseconds(1 << doublings);
}

std::uint8_t TimeCodeWithin(Duration time) {
  std::uint8_t code = kMaxTimeCode;
  while (code > 0 && TimeOf(code) > time) --code;
  return code;
}

void Route::AllowFor(std::uint8_t ack_delay) {
  ack_timeout = AckTimeout(path.packet_lifetime, ack_delay);
}

Result<Route> FindRoute(const Port& port, const PathRecord& path) {
  const GidEntry* gid = FindGid(port, path);
  if (gid == nullptr) {
    return Error{ErrorCode::kNoGid,
                 fmt::format("{} has no {} GID {}", port.Name(), NameOf(path.gid_type),
                             path.local_gid.ToString()),
                 "use a GID that `portcap ports -v` lists", EINVAL};
  }
  const PkeyEntry* pkey = FindPkey(port, path.pkey);
  if (pkey == nullptr) {
    return Error{ErrorCode::kNoPkey,
                 fmt::format("{} is not in partition {}", port.Name(), path.pkey.ToString()),
                 "use a pkey that `portcap ports -v` lists", ENOENT};
  }
  // Until a subnet manager says that the port has one LID, Linux allows for 128.
  const unsigned lid_mask = port.sm_lid == 0 ? 0x7f : 0;
  return Route{.path = path,
               .pkey_index = static_cast<std::uint16_t>(pkey->index),
               .gid_index = static_cast<std::uint8_t>(gid->index),
               .port_number = static_cast<std::uint8_t>(port.number),
               .ack_timeout = static_cast<std::uint8_t>(path.packet_lifetime + 1),
               .path_bits = static_cast<std::uint8_t>(path.local_lid & lid_mask)};
}

WirePath ToWire(const PathRecord& path, std::uint8_t ack_delay) {
  const bool subnet_local = path.hop_limit <= 1;
  return {.local_lid = subnet_local ? path.local_lid : kPermissiveLid,
          .remote_lid = subnet_local ? path.remote_lid : kPermissiveLid,
          .local_gid = path.local_gid,
          .remote_gid = path.remote_gid,
          .flow_label = path.flow_label,
          .rate = path.rate,
          .traffic_class = path.traffic_class,
          .hop_limit = path.hop_limit,
          .service_level = path.service_level,
          .subnet_local = subnet_local,
          .ack_timeout = AckTimeout(path.packet_lifetime, ack_delay)};
}

PathRecord FromWire(const Port& port, const WirePath& wire, PathRecord base) {
  base.local_gid = wire.remote_gid;
  base.remote_gid = wire.local_gid;
  base.flow_label = wire.flow_label;
  base.traffic_class = wire.traffic_class;
  base.hop_limit = wire.hop_limit;
  base.rate = wire.rate;
  base.packet_lifetime = wire.ack_timeout == 0 ? 0 : wire.ack_timeout - 1;
  if (port.Has(Cap::kEthAh)) {
    base.local_lid = base.remote_lid = 0;
    base.service_level = wire.service_level;
    return base;
  }
  // From another subnet, only the packet says which router and service level lead back. For its
  // own LID Linux then keeps just the bits that choose among a port's LIDs, and ours have one.
  const auto unknown = [&](std::uint16_t lid) {
    return !wire.subnet_local && lid == kPermissiveLid;
  };
  if (!unknown(wire.local_lid)) {
    base.remote_lid = wire.local_lid;
    base.service_level = wire.service_level;
  }
  base.local_lid = unknown(wire.remote_lid) ? 0 : wire.remote_lid;
  return base;
}

}  // namespace portcap::ib
