#include "portcap/consumer/connect/from_abi.h"

#include "portcap/base/bytes.h"

namespace portcap {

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
