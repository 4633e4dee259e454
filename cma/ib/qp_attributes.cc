// What a handshake means for its QP.

#include <cerrno>

#include "portcap/cma/ib/agent.h"
#include "portcap/cma/ib/switchboard.h"
#include "portcap/cma/refusal.h"

namespace portcap::cma::ib {
namespace {

// These numbers are the kernel's ABI, which only libibverbs' header names.
enum QpState : std::uint32_t { kInit = 1, kReadyToReceive, kReadyToSend };

enum Attribute : std::uint32_t {
  kState = 1U << 0,
  kAccessFlags = 1U << 3,
  kPkeyIndex = 1U << 4,
  kPort = 1U << 5,
  kAddress = 1U << 7,
  kPathMtu = 1U << 8,
  kTimeout = 1U << 9,
  kRetryCount = 1U << 10,
  kRnrRetryCount = 1U << 11,
  kReceivePsn = 1U << 12,
  kInitiatorDepth = 1U << 13,
  kAlternatePath = 1U << 14,
  kMinRnrTimer = 1U << 15,
  kSendPsn = 1U << 16,
  kResponderResources = 1U << 17,
  kMigrationState = 1U << 18,
  kRemoteQp = 1U << 20,
};

enum Access : std::uint32_t {
  kRemoteWrite = 1U << 1,
  kRemoteRead = 1U << 2,
  kRemoteAtomic = 1U << 3,
  kFlushGlobal = 1U << 8,
  kFlushPersistent = 1U << 9,
};

constexpr std::uint32_t kRearm = 1;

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
  attributes.qp_attr_mask |= kAlternatePath;
  attributes.alt_ah_attr = AddressOf(alternate, connection.board.port);
  attributes.alt_pkey_index = alternate.pkey_index;
  attributes.alt_port_num = alternate.port_number;
  attributes.alt_timeout = alternate.ack_timeout;
}

ib_uverbs_qp_attr ForInit(const Connection& connection) {
  std::uint32_t access = kRemoteWrite;
  if (connection.terms.responder_resources > 0) {
    access |= kRemoteRead | kRemoteAtomic;
    if (connection.board.options.can_flush) access |= kFlushGlobal | kFlushPersistent;
  }
  return {.qp_attr_mask = kState | kAccessFlags | kPkeyIndex | kPort,
          .qp_state = kInit,
          .qp_access_flags = access,
          .pkey_index = connection.route.pkey_index,
          .port_num = connection.route.port_number};
}

ib_uverbs_qp_attr ForReceiving(const Connection& connection) {
  const Terms& terms = connection.terms;
  ib_uverbs_qp_attr attributes{
      .qp_attr_mask = kState | kAddress | kPathMtu | kRemoteQp | kReceivePsn,
      .qp_state = kReadyToReceive,
      .path_mtu = terms.mtu,
      .rq_psn = terms.receive_psn,
      .dest_qp_num = terms.remote_qp,
      .ah_attr = AddressOf(connection.route, connection.board.port)};
  if (terms.transport == Transport::kRc || terms.xrc_target()) {
    attributes.qp_attr_mask |= kResponderResources | kMinRnrTimer;
    attributes.max_dest_rd_atomic = terms.responder_resources;
  }
  if (CanMigrate(connection)) AddAlternate(connection, attributes);
  return attributes;
}

ib_uverbs_qp_attr ForSending(const Connection& connection) {
  const Terms& terms = connection.terms;
  ib_uverbs_qp_attr attributes{
      .qp_attr_mask = kState | kSendPsn, .qp_state = kReadyToSend, .sq_psn = terms.send_psn};
  if (terms.transport == Transport::kRc || terms.xrc_initiator()) {
    attributes.qp_attr_mask |= kRetryCount | kRnrRetryCount | kInitiatorDepth;
    attributes.retry_cnt = terms.retry_count;
    attributes.rnr_retry = terms.rnr_retry_count;
    attributes.max_rd_atomic = terms.initiator_depth;
  }
  if (terms.transport == Transport::kRc || terms.transport == Transport::kXrc) {
    attributes.qp_attr_mask |= kTimeout;
    attributes.timeout = connection.route.ack_timeout;
  }
  if (CanMigrate(connection)) {
    attributes.qp_attr_mask |= kMigrationState;
    attributes.path_mig_state = kRearm;
  }
  return attributes;
}

// For a QP that is sending already.
ib_uverbs_qp_attr ForNewAlternate(const Connection& connection) {
  ib_uverbs_qp_attr attributes{
      .qp_attr_mask = kMigrationState, .qp_state = kReadyToSend, .path_mig_state = kRearm};
  AddAlternate(connection, attributes);
  return attributes;
}

}  // namespace

Result<ib_uverbs_qp_attr> Id::QpAttributes(std::uint32_t qp_state) const {
  const bool knows_peer = connection_.OwesRep() || connection_.AwaitsRtu() ||
                          connection_.OwesRtu() || connection_.In(State::kEstablished);
  const bool knows_enough = knows_peer || (qp_state == kInit && connection_.AwaitsRep());
  if (!knows_enough) return connection_.Cannot("give these QP attributes");
  switch (qp_state) {
    case kInit:
      return ForInit(connection_);
    case kReadyToReceive:
      return ForReceiving(connection_);
    case kReadyToSend:
      if (connection_.lap_state == LapState::kUnused) return ForSending(connection_);
      return ForNewAlternate(connection_);
    default:
      return Refusal(EINVAL, "the CM has attributes only for the QP states INIT, RTR and RTS");
  }
}

}  // namespace portcap::cma::ib
