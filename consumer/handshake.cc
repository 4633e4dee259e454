#include "portcap/consumer/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/consumer/explain.h"

namespace portcap {
namespace {

constexpr int kDeepestRead = 255;  // The handshake's fields are one byte.

bool IsBound(const Port& port, const CmBinding& binding) {
  if (port.number != binding.port) return false;
  // Only the index is unique: rxe and siw on one netdev have the same GUID.
  if (port.device.index && binding.device_index) return port.device.index == binding.device_index;
  return port.device.node_guid == Guid{binding.node_guid};
}

ibv_qp_attr FromAbi(const ib_uverbs_qp_attr& abi) {
  const ib_uverbs_ah_attr& address = abi.ah_attr;
  return {.qp_state = static_cast<ibv_qp_state>(abi.qp_state),
          .path_mtu = static_cast<ibv_mtu>(abi.path_mtu),
          .rq_psn = abi.rq_psn,
          .sq_psn = abi.sq_psn,
          .dest_qp_num = abi.dest_qp_num,
          .qp_access_flags = abi.qp_access_flags,
          .ah_attr = {.grh = {.dgid = Load<ibv_gid>(BytesOf(address.grh.dgid)),
                              .flow_label = address.grh.flow_label,
                              .sgid_index = address.grh.sgid_index,
                              .hop_limit = address.grh.hop_limit,
                              .traffic_class = address.grh.traffic_class},
                      .dlid = address.dlid,
                      .sl = address.sl,
                      .src_path_bits = address.src_path_bits,
                      .static_rate = address.static_rate,
                      .is_global = address.is_global,
                      .port_num = address.port_num},
          .pkey_index = abi.pkey_index,
          .max_rd_atomic = abi.max_rd_atomic,
          .max_dest_rd_atomic = abi.max_dest_rd_atomic,
          .min_rnr_timer = abi.min_rnr_timer,
          .port_num = abi.port_num,
          .timeout = abi.timeout,
          .retry_cnt = abi.retry_cnt,
          .rnr_retry = abi.rnr_retry};
}

ReadDepths Lower(ReadDepths depths, ReadDepths ceiling) {
  return {std::clamp(depths.outgoing, 0, std::max(ceiling.outgoing, 0)),
          std::clamp(depths.incoming, 0, std::max(ceiling.incoming, 0))};
}

// Events give the peer's depths from our side, except iWARP's ESTABLISHED.
ReadDepths DepthsIn(const CmParameters& peer, bool swapped = false) {
  if (swapped) return {peer.responder_resources, peer.initiator_depth};
  return {peer.initiator_depth, peer.responder_resources};
}

}  // namespace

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
  Host narrowed = host;
  narrowed.table = {.ports = {*port}};
  Path path =
      portcap::Resolve(narrowed, peer->address, local->address)
          .value_or({.port = *port, .source = local->address, .destination = peer->address});
  path.rejected.clear();
  return path;
}

Result<void> CheckPrivateData(const Path& path, Message message, ByteView data) {
  const PrivateDataLimits limits = PrivateDataLimitsOf(path.port).value_or(PrivateDataLimits{});
  const int request = FamilyOf(path.source) == Family::kIb ? limits.connect_af_ib : limits.connect;
  const auto [limit, name] = message == Message::kRequest  ? std::pair(request, "a request")
                             : message == Message::kAccept ? std::pair(limits.accept, "an accept")
                                                           : std::pair(limits.reject, "a reject");
  if (std::cmp_less_equal(data.size(), limit)) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("{} bytes of private data given, but {} on {} carries {}",
                                    data.size(), name, path.port.Name(), limit),
               .remedy = "send the rest as the first message"};
}

Handshake::Handshake(CmId id, Path path, const Endpoint& peer, const Deadline& deadline,
                     const Environment& environment)
    : connection_(std::move(id), *environment.clock),
      deadline_(deadline),
      provider_(environment.provider) {
  connection_.path_ = std::move(path);
  connection_.peer_ = peer;
}

Result<Connection, ConnectError> Handshake::Connect(const Host& host,
                                                    const std::optional<Address>& source,
                                                    const ConnectionOptions& options) && {
  PORTCAP_TRY(CheckPrivateData(connection_.path_, Message::kRequest, options.private_data));
  PORTCAP_TRY(Resolve(host, source));
  const CmParameters offer = PORTCAP_TRY(Prepare(options, {kDeepestRead, kDeepestRead}));

  // The InfiniBand CM hands us the reply and waits for a confirmation; iWARP's does it all.
  const bool confirm = connection_.path_.port.Has(Cap::kIbCm);
  const CmEvent reply =
      PORTCAP_TRY(Await(connection_.id_.Connect(offer),
                        confirm ? CmEventType::kConnectResponse : CmEventType::kEstablished,
                        CmEventType::kUnreachable));
  connection_.private_data_ = reply.parameters.private_data;
  connection_.read_depths_ = Lower(connection_.read_depths_, DepthsIn(reply.parameters, !confirm));
  if (confirm) {
    PORTCAP_TRY(MakeQpReady());
    PORTCAP_TRY(connection_.id_.Confirm());
  }
  return std::move(connection_);
}

Result<Connection, ConnectError> Handshake::Accept(const CmParameters& request,
                                                   const ConnectionOptions& options) && {
  connection_.private_data_ = request.private_data;
  const CmParameters answer = PORTCAP_TRY(Prepare(options, DepthsIn(request)));
  if (connection_.path_.port.Has(Cap::kIbCm)) PORTCAP_TRY(MakeQpReady());
  PORTCAP_TRY(
      Await(connection_.id_.Accept(answer), CmEventType::kEstablished, CmEventType::kUnreachable));
  return std::move(connection_);
}

Result<void, ConnectError> Handshake::Resolve(const Host& host,
                                              const std::optional<Address>& source) {
  CmId& id = connection_.id_;
  std::optional<sockaddr_storage> from;
  if (source) from = Endpoint{*source}.ToSockaddr();
  PORTCAP_TRY(Await(id.ResolveAddress(from, connection_.peer_.ToSockaddr(), deadline_),
                    CmEventType::kAddrResolved, CmEventType::kAddrError));

  // The kernel has the last word: the route may be multipath, or have changed since we read it.
  const CmBinding binding = PORTCAP_TRY(id.QueryBinding());
  const std::optional<Endpoint> local = Endpoint::FromSockaddr(binding.source);
  Path& path = connection_.path_;
  if (!IsBound(path.port, binding) || !local || ToString(local->address) != ToString(path.source)) {
    path = PORTCAP_TRY(PathOf(host, binding));
  }
  PORTCAP_TRY(
      Await(id.ResolveRoute(deadline_), CmEventType::kRouteResolved, CmEventType::kRouteError));
  return {};
}

Result<CmParameters> Handshake::Prepare(const ConnectionOptions& options, ReadDepths ceiling) {
  const Port& port = connection_.path_.port;
  ReadDepths& depths = connection_.read_depths_;
  depths = Lower(options.read_depths, ceiling);
  if (const auto& limits = port.device.read_depth) {
    depths = Lower(depths, {limits->outgoing, limits->incoming});
  }
  connection_.queue_pair_ = PORTCAP_TRY(QueuePair::Create(provider_, port, options.queue_depth));
  PORTCAP_TRY(MoveQp(IBV_QPS_INIT));
  if (options.prepare) PORTCAP_TRY(options.prepare(*connection_.queue_pair_));
  return CmParameters{.qp_number = connection_.queue_pair_->get()->qp_num,
                      .initiator_depth = static_cast<std::uint8_t>(depths.outgoing),
                      .responder_resources = static_cast<std::uint8_t>(depths.incoming),
                      .private_data = options.private_data};
}

Result<void> Handshake::MoveQp(ibv_qp_state state) {
  const ib_uverbs_qp_attr abi = PORTCAP_TRY(connection_.id_.QueryQpAttributes(state));
  ibv_qp_attr attributes = FromAbi(abi);
  const ReadDepths& depths = connection_.read_depths_;
  // Before a handshake the CM grants no access; giving it now saves a second move to INIT.
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (depths.incoming > 0) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
  attributes.max_rd_atomic = static_cast<std::uint8_t>(depths.outgoing);
  attributes.max_dest_rd_atomic = static_cast<std::uint8_t>(depths.incoming);
  return connection_.queue_pair_->Modify(attributes, static_cast<int>(abi.qp_attr_mask));
}

Result<void> Handshake::MakeQpReady() {
  PORTCAP_TRY(MoveQp(IBV_QPS_RTR));
  return MoveQp(IBV_QPS_RTS);
}

Result<CmEvent, ConnectError> Handshake::Await(const Result<void>& command, CmEventType success,
                                               CmEventType silence) {
  const Port& port = connection_.path_.port;
  if (!command) return ExplainCommand(command.error(), port, connection_.peer_);
  std::optional<CmEvent> event;
  do {
    event = PORTCAP_TRY(AwaitEvent(connection_.id_.channel(), deadline_));
  } while (event && event->type == CmEventType::kAddrChange);
  if (event && event->type == success) return *std::move(event);

  // The CM's time limit and ours end together, so it must not matter which is first.
  const bool timed_out = !event || event->status == -ETIMEDOUT;
  if (!timed_out) return ConnectError{ExplainEvent(*event, port, connection_.peer_), event};
  Error error = ExplainEvent({.type = silence}, port, connection_.peer_);
  error.code = ErrorCode::kTimedOut;
  error.cause += fmt::format(" (waited {})", FormatDuration(deadline_.Elapsed()));
  error.os_error = ETIMEDOUT;
  return ConnectError{std::move(error), event};
}

}  // namespace portcap
