#include "portcap/consumer/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/base/watchdog.h"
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

// `silence` is the event by which the CM would have said so.
Error TimedOut(CmEventType silence, const Port& port, const Endpoint& peer,
               const Deadline& deadline) {
  Error error = ExplainEvent({.type = silence}, port, peer);
  error.code = ErrorCode::kTimedOut;
  error.cause += fmt::format(" (waited {})", FormatDuration(deadline.Elapsed()));
  error.os_error = ETIMEDOUT;
  return error;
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
      portcap::Resolve(narrowed, peer->address, WithLink(host, *port, local->address))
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
      PORTCAP_TRY(confirm ? Await(connection_.id_.Connect(offer), CmEventType::kConnectResponse,
                                  CmEventType::kUnreachable)
                          : RequestOverTcp(offer));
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
  const Result<CmParameters> answer = Prepare(options, DepthsIn(request));
  Result<void> ready = answer ? Result<void>() : answer.error();
  if (ready && connection_.path_.port.Has(Cap::kIbCm)) ready = MakeQpReady();
  if (!ready) return ExplainAccept(ready.error());
  const Result<void> sent = connection_.id_.Accept(*answer);
  if (!sent) {
    const Error error = ExplainCommand(sent.error(), connection_.path_.port, connection_.peer_);
    // Its parameters have been checked, so only the id's state can be invalid.
    const bool stale = error.os_error == EINVAL && connection_.path_.port.Has(Cap::kIbCm);
    return stale ? Withdrawn(connection_.peer_) : error;
  }
  PORTCAP_TRY(Await(sent, CmEventType::kEstablished, CmEventType::kUnreachable));
  return std::move(connection_);
}

// An id gets no events until it is accepted, but has no QP attributes once its peer is gone.
Error Handshake::ExplainAccept(const Error& error) const {
  const Result<ib_uverbs_qp_attr> probe = connection_.id_.QueryQpAttributes(IBV_QPS_INIT);
  if (probe) return error;
  if (probe.error().os_error == EINVAL) return Withdrawn(connection_.peer_);
  return ExplainCommand(probe.error(), connection_.path_.port, connection_.peer_);
}

// The kernel misses a neighbour that answers while the lookup is being queued, and looks again only
// when its time is up. So it is given a second at a time.
Result<void, ConnectError> Handshake::ResolveAddress(const std::optional<Address>& source) {
  std::optional<sockaddr_storage> from;
  if (source) from = Endpoint{*source}.ToSockaddr();
  while (true) {
    const Deadline slice(
        std::chrono::milliseconds(std::min(deadline_.RemainingMilliseconds(), 1000)));
    const Result<CmEvent, ConnectError> resolved =
        Await(connection_.id_.ResolveAddress(from, connection_.peer_.ToSockaddr(), slice),
              CmEventType::kAddrResolved, CmEventType::kAddrError);
    if (resolved) return {};
    const ConnectError& error = resolved.error();
    if (error.code != ErrorCode::kTimedOut || deadline_.Passed()) return error;
  }
}

Result<void, ConnectError> Handshake::Resolve(const Host& host,
                                              const std::optional<Address>& source) {
  CmId& id = connection_.id_;
  PORTCAP_TRY(ResolveAddress(source));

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

// siw's connect blocks for as long as TCP keeps trying, and neither an iWARP id nor its QP can be
// destroyed while a request is unanswered. So both happen on a thread that can be left behind.
Result<CmEvent, ConnectError> Handshake::RequestOverTcp(const CmParameters& offer) {
  struct Attempt {
    std::optional<Handshake> handshake;
    std::optional<Result<CmEvent, ConnectError>> reply;
  };
  const Port port = connection_.path_.port;
  const Endpoint peer = connection_.peer_;
  const auto attempt = std::make_shared<Attempt>();
  attempt->handshake.emplace(Handshake(std::move(connection_), deadline_, provider_));
  const auto request = [attempt, offer] {
    Handshake& handshake = *attempt->handshake;
    attempt->reply = handshake.Await(handshake.connection_.id_.Connect(offer),
                                     CmEventType::kEstablished, CmEventType::kUnreachable);
    if (!*attempt->reply) attempt->handshake.reset();
  };
  if (!RunWithWatchdog({request},
                       std::chrono::milliseconds(deadline_.RemainingMilliseconds()))[0]) {
    return TimedOut(CmEventType::kUnreachable, port, peer, deadline_);
  }
  if (attempt->handshake) connection_ = std::move(attempt->handshake->connection_);
  return *attempt->reply;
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
  if (depths.incoming > 0) {
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (connection_.path_.port.Has(Cap::kIbCm))
      attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  }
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
  return ConnectError{TimedOut(silence, port, connection_.peer_, deadline_), event};
}

}  // namespace portcap
