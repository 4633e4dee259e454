#include "portcap/fabric/link/route.h"

namespace portcap::fabric::link {

Address Address::Of(const Packet& arrival) {
  const ib::PathRecord& path = arrival.path;
  return {.qp = arrival.local,
          .local_gid = path.local_gid,
          .remote_gid = path.remote_gid,
          .flow_label = path.flow_label,
          .local_lid = path.local_lid,
          .remote_lid = path.remote_lid,
          .pkey = path.pkey,
          .port = static_cast<std::uint8_t>(arrival.port),
          .traffic_class = path.traffic_class,
          .hop_limit = path.hop_limit,
          .service_level = path.service_level,
          .global = static_cast<std::uint8_t>(path.global),
          .gid_type = static_cast<std::uint8_t>(path.gid_type)};
}

std::optional<Packet> Address::ToPacket() const {
  const std::optional<GidType> type = FromNumber<GidType>(gid_type);
  if (!type) return std::nullopt;
  return Packet{.local = qp,
                .port = port,
                .path = {.local_gid = local_gid,
                         .remote_gid = remote_gid,
                         .local_lid = local_lid,
                         .remote_lid = remote_lid,
                         .pkey = pkey,
                         .flow_label = flow_label,
                         .traffic_class = traffic_class,
                         .hop_limit = hop_limit,
                         .service_level = service_level,
                         .global = global != 0,
                         .gid_type = *type}};
}

}  // namespace portcap::fabric::link
