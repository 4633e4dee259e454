#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "portcap/cma/socket_address.h"
#include "portcap/wire/ib/path_record.h"

namespace portcap::cma {

// Numbered as rdma_cm numbers them.
enum class PortSpace : std::uint16_t {
  kIpoib = 0x0002,
  kTcp = 0x0106,
  kUdp = 0x0111,
  kIb = 0x013f
};

constexpr auto NamesOf(PortSpace) {
  using enum PortSpace;
  return std::to_array<Named<PortSpace>>(
      {{kIpoib, "ipoib"}, {kTcp, "tcp"}, {kUdp, "udp"}, {kIb, "ib"}});
}

// A service ID is a port space's prefix, and then a port number.
inline constexpr std::uint64_t kPrefixMask = ~std::uint64_t{0xffff};
constexpr std::uint64_t PrefixOf(PortSpace space) {
  return std::uint64_t{static_cast<std::uint16_t>(space)} << 16;
}

// Numbered as verbs number them. An id may hold any other number, and then cannot connect.
enum class QpType : std::uint8_t { kAny = 0, kRc = 2, kUc, kUd, kXrcSend = 9, kXrcReceive };

// A path, with the fields of a path record that only queries read.
struct Route {
  static constexpr std::uint8_t kExactly = 2;

  ib::PathRecord path;
  std::uint64_t service_id = 0;
  std::uint16_t qos_class = 0;
  bool raw_traffic = false;
  bool reversible = true;
  std::uint8_t path_count = 0;
  std::uint8_t mtu_selector = kExactly;
  std::uint8_t rate_selector = kExactly;
  std::uint8_t lifetime_selector = kExactly;
  std::uint8_t preference = 0;
};

struct CmPort;

// All that an id knows of its two ends. As on Linux, a call that fails leaves what it had learnt:
// above all the link, to which later calls are then tied.
struct Addressing {
  PortSpace space = PortSpace::kTcp;
  QpType qp_type = QpType::kRc;

  SocketAddress source;
  SocketAddress destination;
  bool reuse_address = false;
  bool one_family = false;  // rdma_cm's "afonly".

  // From the link, or from AF_IB addresses. On Ethernet these "GIDs" are MAC addresses.
  int link = 0;
  bool over_infiniband = false;
  bool routed = false;         // A lookup has found an IP route, even if it then failed.
  bool link_from_gid = false;  // An AF_IB source has named the link, which Linux never does.
  Gid local_gid;
  Gid remote_gid;
  Gid broadcast_gid;
  Pkey pkey;

  CmPort* cm_port = nullptr;  // The port, once one is chosen.
  GidEntry gid_entry;         // The CM port's own.
  std::optional<Route> route;
  std::uint32_t qkey = 0;

  std::uint64_t ServiceOf(const SocketAddress& address) const {
    return address.Is(Family::kIb) ? address.service().id : PrefixOf(space) | address.port();
  }
};

}  // namespace portcap::cma
