#include "portcap/consumer/binding.h"

#include <algorithm>

namespace portcap {
namespace {

bool IsBound(const Port& port, const CmBinding& binding) {
  if (port.number != binding.port) return false;
  // Only the index is unique: rxe and siw on one netdev have the same GUID.
  if (port.device.index && binding.device_index) return port.device.index == binding.device_index;
  return port.device.node_guid == Guid{binding.node_guid};
}

// A request over RoCE or InfiniBand brings its link-local addresses without their link.
Address WithLink(const Host& host, const Port& port, const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  if (ip == nullptr || !ip->IsLinkLocal() || ip->scope != 0 || !host.ip) return address;
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* link = FindLink(host.links, local.link);
    if (local.prefix.address != *ip || link == nullptr) continue;
    if (std::ranges::count(port.netdevs, link->name) > 0) return ip->WithScope(link->index);
  }
  return address;
}

}  // namespace

bool IsOn(const Path& path, const CmBinding& binding) {
  const std::optional<Endpoint> local = Endpoint::FromSockaddr(binding.source);
  return IsBound(path.port, binding) && local && ToString(local->address) == ToString(path.source);
}

Result<Path> PathOf(const Host& host, const CmBinding& binding) {
  const auto port = std::ranges::find_if(
      host.table.ports, [&](const Port& candidate) { return IsBound(candidate, binding); });
  const std::optional<Endpoint> local = Endpoint::FromSockaddr(binding.source);
  const std::optional<Endpoint> peer = Endpoint::FromSockaddr(binding.destination);
  if (port == host.table.ports.end() || !local || !peer) {
    return Error{.code = ErrorCode::kDeviceRemoved,
                 .cause = "rdma_cm chose a device that is not in the table",
                 .remedy = "try again; if it lasts, see whether `portcap ports` lists the device"};
  }
  // On a host of that one port, Resolve finds the GID and pkey that go with it. A peer's request
  // may well arrive on a port that we would not have chosen.
  const Host narrowed{.table = {.ports = {*port}}, .links = host.links, .ip = host.ip};
  Path path =
      Resolve(narrowed, peer->address, WithLink(host, *port, local->address))
          .value_or({.port = *port, .source = local->address, .destination = peer->address});
  path.rejected.clear();
  return path;
}

ibv_ah_attr FromAbi(const ib_uverbs_ah_attr& abi) {
  return {.grh = {.dgid = Load<ibv_gid>(BytesOf(abi.grh.dgid)),
                  .flow_label = abi.grh.flow_label,
                  .sgid_index = abi.grh.sgid_index,
                  .hop_limit = abi.grh.hop_limit,
                  .traffic_class = abi.grh.traffic_class},
          .dlid = abi.dlid,
          .sl = abi.sl,
          .src_path_bits = abi.src_path_bits,
          .static_rate = abi.static_rate,
          .is_global = abi.is_global,
          .port_num = abi.port_num};
}

ibv_qp_attr FromAbi(const ib_uverbs_qp_attr& abi) {
  return {.qp_state = static_cast<ibv_qp_state>(abi.qp_state),
          .path_mtu = static_cast<ibv_mtu>(abi.path_mtu),
          .path_mig_state = static_cast<ibv_mig_state>(abi.path_mig_state),
          .qkey = abi.qkey,
          .rq_psn = abi.rq_psn,
          .sq_psn = abi.sq_psn,
          .dest_qp_num = abi.dest_qp_num,
          .qp_access_flags = abi.qp_access_flags,
          .ah_attr = FromAbi(abi.ah_attr),
          .alt_ah_attr = FromAbi(abi.alt_ah_attr),
          .pkey_index = abi.pkey_index,
          .alt_pkey_index = abi.alt_pkey_index,
          .max_rd_atomic = abi.max_rd_atomic,
          .max_dest_rd_atomic = abi.max_dest_rd_atomic,
          .min_rnr_timer = abi.min_rnr_timer,
          .port_num = abi.port_num,
          .timeout = abi.timeout,
          .retry_cnt = abi.retry_cnt,
          .rnr_retry = abi.rnr_retry,
          .alt_port_num = abi.alt_port_num,
          .alt_timeout = abi.alt_timeout};
}

}  // namespace portcap
