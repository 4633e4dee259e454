#include "portcap/cma/route.h"

#include <cerrno>

#include "portcap/base/errno_error.h"

namespace portcap::cma {
namespace {

constexpr std::uint8_t kIpHopLimit = 64;
constexpr std::uint8_t kRocePacketLifetime = 16;
constexpr int kFlowLabelBits = 20;
constexpr std::uint32_t kFlowLabelMask = (1U << kFlowLabelBits) - 1;

// RoCE v2 derives its UDP source port from the label, so that connections spread over paths.
std::uint32_t RoceFlowLabel(const Addressing& ends) {
  const std::uint32_t given = ends.source.flow_info() & kFlowLabelMask;
  if (given != 0 && ends.source.Is(Family::kInet6)) return given;
  return (31U * ends.source.port() + ends.destination.port()) & kFlowLabelMask;
}

Result<const Link*> LinkOf(const Host& host, const Addressing& ends) {
  if (const Link* link = FindLink(host.links, ends.link)) return link;
  return ErrnoError(ENODEV, "RoCE needs a netdev, and a loopback or AF_IB address names none");
}

void UseOwnGidEntry(const Addressing& ends, ib::PathRecord& path) {
  path.gid_type = ends.gid_entry.type.value_or(GidType::kIb);
  path.netdev = ends.gid_entry.netdev;
}

}  // namespace

GidPair GidsOf(const Addressing& ends) {
  if (!ends.cm_port->port.Has(Cap::kEthAh)) return {ends.local_gid, ends.remote_gid};
  // Unless one has named the link, or beside an IP source, AF_IB addresses have not been read as
  // RoCE's.
  if (ends.source.Is(Family::kIb) && !ends.link_from_gid) return {};
  const bool stray = ends.destination.Is(Family::kIb) && !ends.source.Is(Family::kIb);
  return {ends.source.ib().gid, stray ? Gid{} : ends.destination.ib().gid};
}

Pkey PkeyOf(const Addressing& ends) {
  return ends.cm_port->port.Has(Cap::kTechIb) ? ends.pkey : kDefaultPkey;
}

Result<Route> AskForRoute(Network& network, const Addressing& ends, const TrafficOptions& options) {
  const auto [local, remote] = GidsOf(ends);
  const ib::PathRecord wanted{
      .local_gid = local,
      .remote_gid = remote,
      .pkey = PkeyOf(ends),
      .traffic_class = static_cast<std::uint8_t>(ends.source.flow_info() >> kFlowLabelBits)};
  Route route{.path = PORTCAP_TRY(network.FindPath(ends.cm_port->port, wanted)),
              .service_id = ends.ServiceOf(ends.destination)};
  if (ends.source.Is(Family::kInet)) route.qos_class = options.type_of_service.value_or(0);
  UseOwnGidEntry(ends, route.path);
  return route;
}

Result<Route> BuildRoute(const Host& host, const Addressing& ends, const TrafficOptions& options) {
  const auto [local, remote] = GidsOf(ends);
  const std::uint8_t ack_timeout = options.ack_timeout.value_or(0);
  // The hop limit comes with the IP route, and a loopback address is not looked up.
  const bool routed = ends.routed || ends.source.Is(Family::kIb);
  ib::PathRecord path{.local_gid = local,
                      .remote_gid = remote,
                      .pkey = PkeyOf(ends),
                      .flow_label = ends.cm_port->port.Has(Cap::kRoceV2) ? RoceFlowLabel(ends) : 0,
                      .traffic_class = options.type_of_service.value_or(0),
                      .hop_limit = routed ? kIpHopLimit : std::uint8_t{0},
                      .mtu = PORTCAP_TRY(RoceMtu(host, ends)),
                      .packet_lifetime = ack_timeout > 0
                                             ? static_cast<std::uint8_t>(ack_timeout - 1)
                                             : kRocePacketLifetime};
  UseOwnGidEntry(ends, path);
  return Route{.path = std::move(path)};
}

Result<Route> AdoptRoute(const Host& host, const Addressing& ends, Route route) {
  if (ends.cm_port->port.Has(Cap::kEthAh)) {
    PORTCAP_TRY(LinkOf(host, ends));
    route.path.local_lid = route.path.remote_lid = 0;
  }
  UseOwnGidEntry(ends, route.path);
  return route;
}

Result<std::uint8_t> RoceMtu(const Host& host, const Addressing& ends) {
  constexpr int kHeaders = 96;
  constexpr std::uint8_t kMtu4096 = 5;
  const int room = PORTCAP_TRY(LinkOf(host, ends))->mtu - kHeaders;
  for (std::uint8_t code = kMtu4096; code > 0; --code) {
    if (128 << code <= room) return code;
  }
  return ErrnoError(EINVAL, "the link's MTU is too small for RoCE");
}

ib_uverbs_ah_attr AddressHandleFor(const Addressing& ends, const ib::PathRecord& path,
                                   bool global) {
  ib_uverbs_ah_attr handle{.dlid = path.remote_lid,
                           .sl = path.service_level,
                           .static_rate = path.rate,
                           .is_global = global,
                           .port_num = static_cast<std::uint8_t>(ends.cm_port->port.number)};
  if (global) {
    handle.grh = {.flow_label = path.flow_label,
                  .sgid_index = static_cast<std::uint8_t>(ends.gid_entry.index),
                  .hop_limit = path.hop_limit,
                  .traffic_class = path.traffic_class};
    std::ranges::copy(path.remote_gid.bytes, std::begin(handle.grh.dgid));
  }
  return handle;
}

}  // namespace portcap::cma
