#include "portcap/fabric/verbs/qp_rules.h"

#include <algorithm>
#include <array>
#include <optional>

#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::verbs {
namespace {

struct Masks {
  unsigned required = 0;
  unsigned optional = 0;
};

// The InfiniBand specification's moves, but for those to RESET and ERR, which take no attributes.
struct Move {
  ibv_qp_state from;
  ibv_qp_state to;
  Masks datagram;
  Masks connected;
};

constexpr unsigned kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr unsigned kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr unsigned kResponding = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr unsigned kRequesting = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr unsigned kTuning =
    IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;

constexpr Masks kRunningDatagram{.optional = IBV_QP_CUR_STATE | IBV_QP_QKEY};
constexpr Masks kRunningConnected{.optional = IBV_QP_CUR_STATE | kTuning};
constexpr Masks kStoppedDatagram{.optional = IBV_QP_PKEY_INDEX | IBV_QP_QKEY};
constexpr Masks kDraining{.optional = IBV_QP_EN_SQD_ASYNC_NOTIFY};

constexpr auto kMoves = std::to_array<Move>({
    {IBV_QPS_RESET, IBV_QPS_INIT, {kPlace | IBV_QP_QKEY}, {kPlace | IBV_QP_ACCESS_FLAGS}},
    {IBV_QPS_INIT, IBV_QPS_INIT, {0, kPlace | IBV_QP_QKEY}, {0, kPlace | IBV_QP_ACCESS_FLAGS}},
    {IBV_QPS_INIT,
     IBV_QPS_RTR,
     kStoppedDatagram,
     {kPeer | kResponding, IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS | IBV_QP_ALT_PATH}},
    {IBV_QPS_RTR,
     IBV_QPS_RTS,
     {IBV_QP_SQ_PSN, kRunningDatagram.optional},
     {IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | kRequesting, kRunningConnected.optional}},
    {IBV_QPS_RTS, IBV_QPS_RTS, kRunningDatagram, kRunningConnected},
    {IBV_QPS_RTS, IBV_QPS_SQD, kDraining, kDraining},
    {IBV_QPS_SQD,
     IBV_QPS_SQD,
     kStoppedDatagram,
     {0, kPlace | IBV_QP_AV | IBV_QP_TIMEOUT | kRequesting | kResponding | kTuning}},
    {IBV_QPS_SQD, IBV_QPS_RTS, kRunningDatagram, kRunningConnected},
    {IBV_QPS_SQE, IBV_QPS_RTS, kRunningDatagram, {0, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS}},
});

// UC has nothing to retry, and nothing to answer.
Masks ForUc(Masks connected) {
  constexpr unsigned kReliable = kResponding | kRequesting | IBV_QP_TIMEOUT;
  return {connected.required & ~kReliable, connected.optional & ~kReliable};
}

// An XRC QP is half of a connected one, and ignores the other half's attributes.
unsigned IgnoredBy(ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND) return kResponding;
  return type == IBV_QPT_XRC_RECV ? kRequesting : 0;
}

std::optional<Masks> MasksOf(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return Masks{};
  for (const Move& move : kMoves) {
    if (move.from != from || move.to != to) continue;
    if (type == IBV_QPT_UD) return move.datagram;
    return type == IBV_QPT_UC ? ForUc(move.connected) : move.connected;
  }
  return std::nullopt;
}

std::optional<ibv_qp_state> AfterIbMove(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to,
                                        unsigned mask) {
  const std::optional<Masks> masks = MasksOf(type, from, to);
  const bool legal = masks && HasAll(mask | IgnoredBy(type), masks->required) &&
                     HasAll(IBV_QP_STATE | masks->required | masks->optional, mask);
  return legal ? std::optional(to) : std::nullopt;
}

std::optional<ibv_qp_state> AfterIwarpMove(ibv_qp_state from, ibv_qp_state to) {
  if (to > IBV_QPS_ERR || (from == IBV_QPS_INIT && to == IBV_QPS_RTS)) return std::nullopt;
  if (to == IBV_QPS_ERR || (from == IBV_QPS_RTS && to > IBV_QPS_RTS)) return to;
  return from == IBV_QPS_SQD && to <= IBV_QPS_INIT ? IBV_QPS_INIT : from;
}

ibv_qp_attr Merged(ibv_qp_attr now, const ibv_qp_attr& wanted, unsigned mask) {
  const auto take = [&](unsigned bit, auto field) {
    if (HasAny(mask, bit)) now.*field = wanted.*field;
  };
  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num);
  take(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  take(IBV_QP_PATH_MIG_STATE, &ibv_qp_attr::path_mig_state);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  take(IBV_QP_EN_SQD_ASYNC_NOTIFY, &ibv_qp_attr::en_sqd_async_notify);
  now.rq_psn &= ib::kPsnMask;
  now.sq_psn &= ib::kPsnMask;
  return now;
}

bool AreInRange(const Adapter& adapter, const ibv_qp_attr& attributes) {
  constexpr int kMaxTimeCode = 31;
  constexpr int kMaxRetries = 7;
  const ReadDepthLimits depths = adapter.read_depths();
  return attributes.path_mtu >= IBV_MTU_256 && attributes.path_mtu <= IBV_MTU_4096 &&
         std::max(attributes.timeout, attributes.min_rnr_timer) <= kMaxTimeCode &&
         std::max(attributes.retry_cnt, attributes.rnr_retry) <= kMaxRetries &&
         attributes.dest_qp_num <= ib::kMulticastQp &&
         attributes.max_rd_atomic <= depths.outgoing &&
         attributes.max_dest_rd_atomic <= depths.incoming;
}

int CheckPort(const Adapter& adapter, ibv_qp_type type, const ibv_qp_attr& attributes,
              unsigned mask) {
  const Port* port = adapter.FindPort(attributes.port_num);
  if (port == nullptr || port->Has(Cap::kIwCm) != adapter.iwarp) return EINVAL;
  if (HasAny(mask, IBV_QP_AV) && attributes.ah_attr.port_num != attributes.port_num) return EINVAL;
  if (adapter.iwarp || !HasAny(mask, kPlace)) return 0;
  if (PkeyAt(*port, attributes.pkey_index) == nullptr) return EINVAL;
  const bool xrc = type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV;
  return xrc && !adapter.OffersXrc(*port) ? EOPNOTSUPP : 0;
}

}  // namespace

Result<ibv_qp_attr> Modified(const Adapter& adapter, ibv_qp_type type, const ibv_qp_attr& now,
                             const ibv_qp_attr& wanted, unsigned mask) {
  // On iWARP the rest are the stream's affair, or the CM's.
  constexpr unsigned kIwarpAttributes = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
                                        IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
  mask &= adapter.iwarp ? kIwarpAttributes : ~IgnoredBy(type);
  if (HasAny(mask, IBV_QP_CUR_STATE) && wanted.cur_qp_state != now.qp_state) return Errno(EINVAL);

  const ibv_qp_state to = HasAny(mask, IBV_QP_STATE) ? wanted.qp_state : now.qp_state;
  const std::optional<ibv_qp_state> state =
      adapter.iwarp ? AfterIwarpMove(now.qp_state, to) : AfterIbMove(type, now.qp_state, to, mask);
  if (!state) return Errno(EINVAL);
  if (HasAny(mask, IBV_QP_ALT_PATH)) return Errno(EOPNOTSUPP);

  ibv_qp_attr next = Merged(now, wanted, mask);
  next.qp_state = *state;
  if (!AreInRange(adapter, next)) return Errno(EINVAL);
  if (const int error = CheckPort(adapter, type, next, mask)) return Errno(error);
  return next;
}

}  // namespace portcap::fabric::verbs
