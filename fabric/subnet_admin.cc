#include "portcap/fabric/subnet_admin.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>

#include "portcap/base/errno_error.h"

namespace portcap::fabric {
namespace {

constexpr std::uint8_t kPacketLifetime = 16;  // About a quarter of a second.
constexpr std::uint32_t kIpoibQkey = 0x0b1b;
constexpr double kGroupGbps = 10;
constexpr std::uint8_t kMulticastGidStart = 0xff;
constexpr std::uint16_t kFirstMulticastLid = 0xc000;
constexpr std::uint16_t kMulticastLids = 0x3fff;

constexpr int kMinPathMtu = 256;
constexpr int kMaxMtu = 4096;      // Also that of a port which does not say.
constexpr double kUsualGbps = 56;  // Of a port which does not say.

struct Rate {
  double gbps;
  std::uint8_t code;  // An ibv_rate.
};

constexpr auto kRates = std::to_array<Rate>(
    {{2.5, 2},  {5, 5},    {10, 3},   {14, 11},  {20, 6},   {25, 15},  {28, 19},  {30, 4},
     {40, 7},   {50, 20},  {56, 12},  {60, 8},   {80, 9},   {100, 16}, {112, 13}, {120, 10},
     {168, 14}, {200, 17}, {300, 18}, {400, 21}, {600, 22}, {800, 23}, {1200, 24}});

// The fastest that is no faster.
std::uint8_t RateCode(double gbps) {
  const auto faster = std::ranges::upper_bound(kRates, gbps, {}, &Rate::gbps);
  return (faster == kRates.begin() ? faster : faster - 1)->code;
}

// An ibv_mtu: 1 for 256 bytes, and one more for each doubling.
std::uint8_t MtuCode(const Port& port) {
  const int bytes = std::clamp(port.mtu.value_or(kMaxMtu), kMinPathMtu, kMaxMtu);
  return static_cast<std::uint8_t>(std::bit_width(static_cast<unsigned>(bytes / kMinPathMtu)));
}

// Groups may share one, as they do in a subnet that has run out.
std::uint16_t MulticastLid(const Gid& group) {
  constexpr int kByteValues = 256;
  int remainder = 0;
  for (const std::uint8_t byte : group.bytes) {
    remainder = (remainder * kByteValues + byte) % kMulticastLids;
  }
  return static_cast<std::uint16_t>(kFirstMulticastLid + remainder);
}

Result<void> CheckReached(const FabricPort& asker) {
  if (asker.Works() && !asker.silent && asker.port->Has(Cap::kTechIb)) return {};
  return ErrnoError(ETIMEDOUT, fmt::format("{} reaches no subnet administrator", asker.name));
}

// A limited member will do. If both ends are limited, the refusal is left to the wire.
Result<void> CheckMember(const FabricPort& fabric_port, Pkey pkey) {
  if (FindPkey(*fabric_port.port, pkey) != nullptr) return {};
  return ErrnoError(EINVAL, fmt::format("the port with LID {} is not in partition {}",
                                        *fabric_port.port->lid, pkey.ToString()));
}

Result<const Port*> FindMember(const Topology& topology, const FabricPort& asker, const Gid& gid,
                               Pkey pkey) {
  const FabricPort* fabric_port = topology.FindInSubnet(asker, gid);
  if (fabric_port == nullptr) {
    return ErrnoError(EINVAL, "no active port of the subnet has the GID " + gid.ToString());
  }
  PORTCAP_TRY(CheckMember(*fabric_port, pkey));
  return fabric_port->port;
}

}  // namespace

Result<ib::PathRecord> AnswerPathQuery(const Topology& topology, const FabricPort& asker,
                                       ib::PathRecord wanted) {
  PORTCAP_TRY(CheckReached(asker));
  const Port* local = PORTCAP_TRY(FindMember(topology, asker, wanted.local_gid, wanted.pkey));
  const Port* remote = PORTCAP_TRY(FindMember(topology, asker, wanted.remote_gid, wanted.pkey));
  wanted.local_lid = static_cast<std::uint16_t>(*local->lid);
  wanted.remote_lid = static_cast<std::uint16_t>(*remote->lid);
  wanted.mtu = std::min(MtuCode(*local), MtuCode(*remote));
  wanted.rate = RateCode(
      std::min(local->rate_gbps.value_or(kUsualGbps), remote->rate_gbps.value_or(kUsualGbps)));
  wanted.packet_lifetime = kPacketLifetime;
  return wanted;
}

Result<cma::Group> AnswerJoin(const FabricPort& asker, cma::Group wanted) {
  PORTCAP_TRY(CheckReached(asker));
  if (wanted.gid.bytes.front() != kMulticastGidStart) {
    return ErrnoError(EINVAL, wanted.gid.ToString() + " is not a multicast GID");
  }
  PORTCAP_TRY(CheckMember(asker, wanted.pkey));
  if (wanted.qkey == 0) wanted.qkey = kIpoibQkey;
  wanted.lid = MulticastLid(wanted.gid);
  wanted.rate = RateCode(kGroupGbps);
  return wanted;
}

}  // namespace portcap::fabric
