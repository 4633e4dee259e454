#include "portcap/fabric/verbs/address.h"

#include <algorithm>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/context.h"

namespace portcap::fabric::verbs {
namespace {

constexpr std::uint32_t kFlowLabelMask = 0xfffff;

Family FamilyOf(const Gid& gid) { return IpAddress::FromGid(gid).family; }

}  // namespace

Result<PathRecord> PathOf(const Adapter& adapter, const ibv_ah_attr& address) {
  const Port* port = adapter.FindPort(address.port_num);
  if (port == nullptr) return Errno(EINVAL);
  PathRecord path{.service_level = address.sl, .rate = address.static_rate};
  if (port->Has(Cap::kTechIb)) {
    path.local_lid = static_cast<std::uint16_t>(port->lid.value_or(0));
    path.remote_lid = address.dlid;
  }
  if (address.is_global == 0) {
    if (port->Has(Cap::kGrhRequired)) return Errno(EINVAL);
    return path;
  }

  const ibv_global_route& route = address.grh;
  if (const int error = CheckGidIndex(*port, route.sgid_index)) return Errno(error);
  const GidEntry& source = *GidAt(*port, route.sgid_index);
  path.local_gid = source.gid;
  path.remote_gid = FromVerbs(route.dgid);
  path.flow_label = route.flow_label & kFlowLabelMask;
  path.traffic_class = route.traffic_class;
  path.hop_limit = route.hop_limit;
  path.global = true;
  path.gid_type = source.type.value_or(GidType::kIb);
  path.netdev = source.netdev;
  if (path.gid_type == GidType::kRoceV2 && FamilyOf(path.local_gid) != FamilyOf(path.remote_gid)) {
    return Errno(EINVAL);
  }
  return path;
}

ibv_ah* CreateAh(ibv_pd* pd, ibv_ah_attr* attributes) {
  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  if (const int error = owner.CheckRoomIn(&Context::ahs)) return Null(error);
  if (owner.adapter.iwarp) return Null(EOPNOTSUPP);
  if (!owner.pds.Has(Pd::Of(pd))) return Null(ENOENT);
  auto path = PathOf(owner.adapter, *attributes);
  if (!path) return Null(path.error().os_error);
  return &owner.ahs.Make(ibv_ah{pd->context, pd, owner.adapter.NextNumber()}, *std::move(path));
}

int InitAhFromWc(ibv_context* context, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                 ibv_ah_attr* attributes) {
  *attributes = {
      .dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port};
  if (!HasAny(wc->wc_flags, IBV_WC_GRH)) return 0;

  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  const Port* found = owner.adapter.FindPort(port);
  if (found == nullptr) return MinusOne(EINVAL);
  const PathRecord arrival = transport::ArrivalOf(*found, *grh);
  const auto source = std::ranges::find_if(found->gids, [&](const GidEntry& entry) {
    return entry.gid == arrival.local_gid && entry.type.value_or(GidType::kIb) == arrival.gid_type;
  });
  if (source == found->gids.end()) return MinusOne(ENOENT);
  attributes->is_global = 1;
  attributes->grh = {.dgid = ToVerbs(arrival.remote_gid),
                     .flow_label = arrival.flow_label,
                     .sgid_index = static_cast<std::uint8_t>(source->index),
                     .hop_limit = arrival.hop_limit,
                     .traffic_class = arrival.traffic_class};
  return 0;
}

int DestroyAh(ibv_ah* ah) {
  Context& owner = Context::Of(ah->context);
  const Lock lock = owner.Enter();
  return Report(owner.ahs.DestroyIfUnused(Ah::Of(ah)));
}

}  // namespace portcap::fabric::verbs
