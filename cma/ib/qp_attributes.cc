// What a handshake means for its QP.

#include <infiniband/verbs.h>

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/ib/agent.h"
#include "portcap/cma/ib/agent_state.h"

namespace portcap::ib {
namespace {

// Global and persistent FLUSH, which are newer than the header.
constexpr std::uint32_t kFlushAccess = 0x300;

ib_uverbs_ah_attr AddressOf(const Route& route, const Port& port) {
  if (!route.exists()) return {};
  const PathRecord& path = route.path;
  ib_uverbs_ah_attr address{
      .sl = path.service_level, .static_rate = path.rate, .port_num = route.port_number};
  const bool ethernet = port.Has(Cap::kEthAh);
  if (!ethernet) {
    address.dlid = path.remote_lid;
    address.src_path_bits = route.path_bits;
  }
  if (ethernet || path.hop_limit > 0) {
    address.is_global = 1;
    address.grh = {.flow_label = path.flow_label,
                   .sgid_index = route.gid_index,
                   .hop_limit = path.hop_limit,
                   .traffic_class = path.traffic_class};
    std::ranges::copy(path.remote_gid.bytes, address.grh.dgid);
  }
  return address;
}

// Only a path with a LID counts, so RoCE has none.
bool CanMigrate(const Connection& connection) {
  return AddressOf(connection.Alternate(), connection.board.port).dlid != 0;
}

void AddAlternate(const Connection& connection, ib_uverbs_qp_attr& attributes) {
  const Route alternate = connection.Alternate();
  attributes.qp_attr_mask |= IBV_QP_ALT_PATH;
  attributes.alt_ah_attr = AddressOf(alternate, connection.board.port);
  attributes.alt_pkey_index = alternate.pkey_index;
  attributes.alt_port_num = alternate.port_number;
  attributes.alt_timeout = alternate.ack_timeout;
}

ib_uverbs_qp_attr ForInit(const Connection& connection) {
  std::uint32_t access = IBV_ACCESS_REMOTE_WRITE;
  if (connection.terms.responder_resources > 0) {
    access |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    if (connection.board.options.can_flush) access |= kFlushAccess;
  }
  return {.qp_attr_mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT,
          .qp_state = IBV_QPS_INIT,
          .qp_access_flags = access,
          .pkey_index = connection.route.pkey_index,
          .port_num = connection.route.port_number};
}

ib_uverbs_qp_attr ForReceiving(const Connection& connection) {
  const Terms& terms = connection.terms;
  ib_uverbs_qp_attr attributes{
      .qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
      .qp_state = IBV_QPS_RTR,
      .path_mtu = terms.mtu,
      .rq_psn = terms.receive_psn,
      .dest_qp_num = terms.remote_qp,
      .ah_attr = AddressOf(connection.route, connection.board.port)};
  if (terms.transport == Transport::kRc || terms.xrc_target()) {
    attributes.qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    attributes.max_dest_rd_atomic = terms.responder_resources;
  }
  if (CanMigrate(connection)) AddAlternate(connection, attributes);
  return attributes;
}

ib_uverbs_qp_attr ForSending(const Connection& connection) {
  const Terms& terms = connection.terms;
  ib_uverbs_qp_attr attributes{.qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN,
                               .qp_state = IBV_QPS_RTS,
                               .sq_psn = terms.send_psn};
  if (terms.transport == Transport::kRc || terms.xrc_initiator()) {
    attributes.qp_attr_mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    attributes.retry_cnt = terms.retry_count;
    attributes.rnr_retry = terms.rnr_retry_count;
    attributes.max_rd_atomic = terms.initiator_depth;
  }
  if (terms.transport == Transport::kRc || terms.transport == Transport::kXrc) {
    attributes.qp_attr_mask |= IBV_QP_TIMEOUT;
    attributes.timeout = connection.route.ack_timeout;
  }
  if (CanMigrate(connection)) {
    attributes.qp_attr_mask |= IBV_QP_PATH_MIG_STATE;
    attributes.path_mig_state = IBV_MIG_REARM;
  }
  return attributes;
}

// For a QP that is sending already.
ib_uverbs_qp_attr ForNewAlternate(const Connection& connection) {
  ib_uverbs_qp_attr attributes{.qp_attr_mask = IBV_QP_PATH_MIG_STATE,
                               .qp_state = IBV_QPS_RTS,
                               .path_mig_state = IBV_MIG_REARM};
  AddAlternate(connection, attributes);
  return attributes;
}

}  // namespace

Result<ib_uverbs_qp_attr> Id::QpAttributes(std::uint32_t qp_state) const {
  const bool knows_peer = connection_.OwesRep() || connection_.AwaitsRtu() ||
                          connection_.OwesRtu() || connection_.In(State::kEstablished);
  const bool knows_enough = knows_peer || (qp_state == IBV_QPS_INIT && connection_.AwaitsRep());
  if (!knows_enough) return connection_.Cannot("give these QP attributes");
  switch (qp_state) {
    case IBV_QPS_INIT:
      return ForInit(connection_);
    case IBV_QPS_RTR:
      return ForReceiving(connection_);
    case IBV_QPS_RTS:
      if (connection_.lap_state == LapState::kUnused) return ForSending(connection_);
      return ForNewAlternate(connection_);
    default:
      return ErrnoError(EINVAL, "the CM has attributes only for the QP states INIT, RTR and RTS");
  }
}

}  // namespace portcap::ib
