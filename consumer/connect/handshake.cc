#include "portcap/consumer/connect/handshake.h"

#include <fmt/core.h>

#include <bit>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/thread/quiet_thread.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/connect/from_abi.h"
#include "portcap/consumer/data/connection_member.h"
#include "portcap/consumer/data/locked_memory.h"
#include "portcap/consumer/events/group_state.h"
#include "portcap/consumer/events/resource_cache.h"

namespace portcap {
namespace {

// The QP waits 4.096 µs times two to this power. Zero would mean for ever.
std::uint8_t TimeCodeOf(Duration timeout) {
  const auto units = static_cast<std::uint64_t>((timeout.count() - 1) / 4096);
  return static_cast<std::uint8_t>(std::clamp<std::uint64_t>(std::bit_width(units), 1, 31));
}

Duration TimeOf(std::uint8_t time_code) { return Duration(std::int64_t{4096} << (time_code % 32)); }

// The code of the shortest RNR delay that is at least this. They are 10 µs times 1, 2, 3, 4, 6, 8,
// 12 and so on, and code 0 stands for the longest, 655 ms.
std::uint8_t RnrCodeOf(Duration delay) {
  for (std::uint8_t code = 1; code < 32; ++code) {
    const int units = code == 1 ? 1 : (2 + code % 2) << (code / 2 - 1);
    if (std::chrono::microseconds(10) * units >= delay) return code;
  }
  return 0;
}

// An event gives the peer's depths as this side would have to match them.
ReadDepths DepthsIn(const CmParameters& peer) {
  return {peer.initiator_depth, peer.responder_resources};
}

Error NotAboveZero(std::string_view what, std::string remedy) {
  return {ErrorCode::kInvalidArgument, fmt::format("{} is not above zero", what),
          std::move(remedy)};
}

}  // namespace

Result<void> CheckOptions(const ConnectionOptions& options, const Environment& environment) {
  if (options.group) PORTCAP_TRY(GroupState::Of(*options.group)->CheckIsOf(environment));
  if (options.max_slices < 1) return NotAboveZero("max_slices", "give 1 or more");
  if (options.max_inline_data < 0) {
    return Error{ErrorCode::kInvalidArgument, "max_inline_data is negative", "give 0 or more"};
  }
  const Retries& retries = options.retries;
  for (const std::optional<int>& count : {retries.count, retries.not_ready_count}) {
    if (!count || (*count >= 0 && *count <= kMostRetries)) continue;
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("a retry count of {} is out of range", *count),
                 .remedy = fmt::format("give 0 to {}", kMostRetries)};
  }
  if (retries.ack_timeout && *retries.ack_timeout <= Duration::zero()) {
    return NotAboveZero("the ACK time-out", "give a time such as 50ms, or none");
  }
  if (options.keepalive <= Duration::zero()) {
    return NotAboveZero("the keepalive interval", "give a time such as 10s, or kForever for none");
  }
  return {};
}

Handshake::Handshake(std::unique_ptr<ConnectionState> connection_state, ConnectionOptions options,
                     Duration timeout)
    : connection_state_(*connection_state),
      connection_(std::move(connection_state)),
      options_(std::move(options)),
      deadline_(timeout, *connection_state_.environment.clock) {}

// Neither an iWARP id nor its QP can be destroyed while its request is unanswered, and Linux cannot
// call one off. So a thread waits for that in our place.
// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
Handshake::~Handshake() {
  if (!call_) return;
  connection_state_.member.reset();  // A group is for this thread alone.
  const auto left = std::make_shared<std::optional<Connection>>(std::move(connection_));
  const auto reap = [left, call = *call_] {
    while (!call.done()) std::ignore = WaitReadable({call.done_latch()->fd()}, Deadline(kForever));
    left->reset();
  };
  // The caller may destroy its own verbs objects next, so ours must be off them by then.
  if (!options_.own_verbs) {
    if (Result<std::thread> reaper = StartQuietThread(reap)) {
      reaper->detach();
      return;
    }
  }
  reap();
}

Handshake::Started Handshake::Connect(ConnectionParts parts, const std::optional<Address>& source,
                                      const ConnectionOptions& options, Duration timeout) {
  auto self = std::make_unique<Handshake>(std::make_unique<ConnectionState>(std::move(parts)),
                                          options, timeout);
  ConnectionState& connection_state = self->connection_state_;
  if (options.type_of_service)
    PORTCAP_TRY(connection_state.cm_events.id().SetTypeOfService(*options.type_of_service));
  if (options.retries.ack_timeout) {
    PORTCAP_TRY(
        connection_state.cm_events.id().SetAckTimeout(TimeCodeOf(*options.retries.ack_timeout)));
  }
  self->source_ = source;
  self->resolution_.emplace(connection_state.environment, connection_state.cm_events,
                            connection_state.path, connection_state.peer, source, self->deadline_);
  return self;
}

Handshake::Started Handshake::Accept(std::unique_ptr<ConnectionState> connection_state,
                                     const CmParameters& request,
                                     const ConnectionOptions& options) {
  PORTCAP_TRY(CheckOptions(options, connection_state->environment));
  if (options.source || options.type_of_service) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "the side that accepts has no choice of source or type of service",
                 .remedy = "give them to Connect"};
  }
  PORTCAP_TRY(CheckPrivateData(connection_state->path->port,
                               FamilyOf(connection_state->path->source), HandshakeMessage::kAccept,
                               options.private_data.size()));
  auto self = std::make_unique<Handshake>(std::move(connection_state), options, options.timeout);
  PORTCAP_TRY(self->SendAccept(request));
  return self;
}

ConnectOperation::Progress Handshake::Advance() {
  if (connection_state_.watch.needs_refresh()) {
    if (const std::optional<Error> loss = connection_state_.watch.Follow(connection_state_.path))
      return *loss;
  }
  if (resolution_) {
    if (!probe_) {
      if (!PORTCAP_TRY(resolution_->Advance(connection_state_.watch))) return std::nullopt;
      PORTCAP_TRY(StartProbeIfNeeded());
    }
    if (probe_ && !PORTCAP_TRY(PollProbe())) return std::nullopt;
    PORTCAP_TRY(SendRequest(resolution_->initial()));
    resolution_.reset();
  }
  if (call_ && !call_->done()) {
    if (!deadline_.Passed()) return std::nullopt;
    return TimedOutWaitingFor(expected(), port(), connection_state_.peer, deadline_);
  }
  if (call_ && !call_->result()) {
    return ExplainCommand(std::exchange(call_, {})->result().error(), port(),
                          connection_state_.peer);
  }
  const auto answer = TakeExpectedEvent(connection_state_.cm_events, expected(), port(),
                                        connection_state_.peer, deadline_);
  if (answer ? answer->has_value() : answer.error().event.has_value()) call_.reset();
  if (!answer) return answer.error();
  if (!*answer) return std::nullopt;
  if (connection_state_.dial) PORTCAP_TRY(TakeReply((*answer)->parameters));
  if (port().Has(Cap::kIwCm)) TakeIwarpDepths((*answer)->parameters);
  PORTCAP_TRY(connection_state_.Establish(options_));
  return std::move(connection_);
}

void Handshake::AddTo(WaitSet& wait_set) const {
  connection_state_.watch.AddTo(wait_set);
  if (resolution_ && !probe_) {
    resolution_->AddTo(wait_set);
    return;
  }
  wait_set.WakeAt(deadline_);
  if (probe_) {
    wait_set.Add(probe_->done_latch());
    return;
  }
  // A call that ends after Advance has looked must still wake us, whether or not an event follows.
  if (call_ && !(call_->done() && call_->result())) {
    wait_set.Add(call_->done_latch());
  } else {
    wait_set.event_queues.push_back(&connection_state_.cm_events);
  }
}

// The InfiniBand CM hands the connecting side the reply, and waits for it to confirm.
ExpectedEvent Handshake::expected() const {
  const bool confirms = connection_state_.dial && port().Has(Cap::kIbCm);
  return {confirms ? CmEventType::kConnectResponse : CmEventType::kEstablished,
          CmEventType::kUnreachable};
}

Result<void> Handshake::StartProbeIfNeeded() {
  const Environment& environment = connection_state_.environment;
  const Device& device = port().device;
  const bool at_risk =
      device.driver ? TraitsOf(device).crashes_on_foreign_reply : port().Has(Cap::kIwCm);
  if (!at_risk || !environment.probe_iwarp_peers || !environment.channels->is_kernel()) return {};
  probe_ = PORTCAP_TRY(environment.resource_cache->ProbeOf(
      connection_state_.peer, source_, connection_state_.cm_events.thread_pool(),
      environment.linger));
  return {};
}

// False while it is under way.
Result<bool> Handshake::PollProbe() {
  if (deadline_.Passed())
    return TimedOutWaitingFor(expected(), port(), connection_state_.peer, deadline_);
  if (!probe_->done()) return false;
  const Environment& environment = connection_state_.environment;
  environment.resource_cache->KeepProbe(probe_, environment.linger);
  const Result<void> safe = std::exchange(probe_, {})->verdict();
  if (!safe) return ExplainCommand(safe.error(), port(), connection_state_.peer);
  return true;
}

Result<void> Handshake::SendRequest(const std::optional<ib_uverbs_qp_attr>& initial) {
  CmParameters offer = PORTCAP_TRY(Prepare(options_.read_depths, initial));
  if (port().Has(Cap::kIwCm) && !connection_state_.environment.resource_cache->on_virtual_clock) {
    // siw makes its TCP connection within the command, for as long as TCP keeps trying.
    call_ = PORTCAP_TRY(AsyncCall<Result<void>>::Start(
        connection_state_.cm_events.thread_pool(), connection_state_.environment.linger,
        [id = &connection_state_.cm_events.id(), offer] { return id->Connect(offer); }));
    return {};
  }
  offer.ece = queue_pair().QueryEce();
  const Result<void> sent = connection_state_.cm_events.id().Connect(offer);
  return sent ? sent : ExplainCommand(sent.error(), port(), connection_state_.peer);
}

Result<void> Handshake::TakeReply(const CmParameters& reply) {
  connection_state_.private_data = reply.private_data;
  if (port().Has(Cap::kIwCm)) {
    connection_state_.peer_probe_byte = ProbeByte::RemoveOffer(connection_state_.private_data);
    return {};
  }
  connection_state_.read_depths = connection_state_.read_depths.AtMost(DepthsIn(reply));
  PORTCAP_TRY(queue_pair().SetPeerEce(reply.ece));
  Result<void> done = MakeQpReady();
  if (done) done = connection_state_.cm_events.id().Confirm();
  return done ? done : PreferDisconnectCause(done.error());
}

void Handshake::TakeIwarpDepths(const CmParameters& established) {
  using enum EstablishedDepths;
  const EstablishedDepths order = TraitsOf(port().device).established_depths;
  ReadDepths agreed = DepthsIn(established);
  if (order == kAbsent || (order == kUnstated && agreed == ReadDepths{0, 0})) return;
  if (order != kOutgoingFirst) std::swap(agreed.outgoing, agreed.incoming);
  if (order == kByQuirk) {
    const auto qp = queue_pair().Query(IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC);
    if (qp) agreed = {qp->max_rd_atomic, qp->max_dest_rd_atomic};
  }
  connection_state_.read_depths = connection_state_.read_depths.AtMost(agreed);
}

Result<void> Handshake::SendAccept(const CmParameters& request) {
  const auto ready = [&]() -> Result<CmParameters> {
    const bool iwarp = port().Has(Cap::kIwCm);
    const ReadDepths wanted = options_.read_depths;
    const bool has_depths = !iwarp || TraitsOf(port().device).request_has_depths;
    CmParameters answer =
        PORTCAP_TRY(Prepare(has_depths ? wanted.AtMost(DepthsIn(request)) : wanted));
    if (iwarp) return answer;
    PORTCAP_TRY(queue_pair().SetPeerEce(request.ece));
    PORTCAP_TRY(MakeQpReady());
    if (request.ece.vendor != 0) answer.ece = queue_pair().QueryEce();
    return answer;
  };
  const Result<CmParameters> answer = ready();
  if (!answer) return PreferDisconnectCause(answer.error());
  const Result<void> sent = connection_state_.cm_events.id().Accept(*answer);
  if (sent) return {};
  // Its parameters have been checked, so only the id's state can be invalid.
  if (sent.error().os_error == EINVAL && port().Has(Cap::kIbCm))
    return Withdrawn(connection_state_.peer);
  return ExplainCommand(sent.error(), port(), connection_state_.peer);
}

// An id has no QP attributes once its peer is gone, though the event may be yet to come, or never.
Error Handshake::PreferDisconnectCause(const Error& error) const {
  const Result<ib_uverbs_qp_attr> probe =
      connection_state_.cm_events.id().QueryQpAttributes(IBV_QPS_INIT);
  if (probe) return error;
  if (probe.error().os_error == EINVAL) return Withdrawn(connection_state_.peer);
  return ExplainCommand(probe.error(), port(), connection_state_.peer);
}

Result<CmParameters> Handshake::Prepare(ReadDepths depths,
                                        std::optional<ib_uverbs_qp_attr> initial) {
  depths = connection_state_.read_depths = FitReadDepths(port(), depths);
  const OwnVerbs own = options_.own_verbs ? PORTCAP_TRY(options_.own_verbs(port())) : OwnVerbs{};
  const std::shared_ptr<GroupState> group =
      options_.group ? GroupState::Of(*options_.group) : nullptr;
  if (group) PORTCAP_TRY(connection_state_.cm_events.UseChannelOf(group->channel()));
  const QueuePair::Shape shape{.depth = options_.queue_depth,
                               .completion_channel = options_.completion_channel,
                               .shares_pd = options_.share_protection_domain,
                               .limits = {options_.max_slices, options_.max_inline_data},
                               .group = group.get()};
  const Environment& environment = connection_state_.environment;
  const auto create = [&] { return QueuePair::Create(environment, port(), shape, own); };
  connection_state_.work.emplace(PORTCAP_TRY(MakeLocked(environment, create)), port(), options_);
  if (group) {
    connection_state_.member =
        PORTCAP_TRY(ConnectionMember::Join(group, options_.group_tag, connection_state_));
  }
  if (!initial)
    initial = PORTCAP_TRY(connection_state_.cm_events.id().QueryQpAttributes(IBV_QPS_INIT));
  PORTCAP_TRY(MoveQp(*initial));
  if (options_.prepare) PORTCAP_TRY(options_.prepare(connection_));
  Bytes data =
      std::exchange(connection_state_.own_private_data, {}).value_or(options_.private_data);
  const HandshakeMessage message =
      connection_state_.dial ? HandshakeMessage::kRequest : HandshakeMessage::kAccept;
  if (port().Has(Cap::kIwCm) && CheckPrivateData(port(), FamilyOf(connection_state_.path->source),
                                                 message, data.size() + ProbeByte::kOfferSize)) {
    connection_state_.work->OfferProbeByte(data);
  }
  const Retries& retries = options_.retries;
  return CmParameters{.qp_number = queue_pair().qp()->qp_num,
                      .initiator_depth = static_cast<std::uint8_t>(depths.outgoing),
                      .responder_resources = static_cast<std::uint8_t>(depths.incoming),
                      .retries = static_cast<std::uint8_t>(retries.count.value_or(kMostRetries)),
                      .not_ready_retries =
                          static_cast<std::uint8_t>(retries.not_ready_count.value_or(kMostRetries)),
                      .uses_srq = queue_pair().qp()->srq != nullptr,
                      .private_data = std::move(data)};
}

Result<void> Handshake::MoveQp(const ib_uverbs_qp_attr& abi) {
  ibv_qp_attr attributes = FromAbi(abi);
  const ReadDepths& depths = connection_state_.read_depths;
  // Before a handshake the CM grants no access; giving it now saves a second move to INIT.
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (depths.incoming > 0) {
    attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (port().Has(Cap::kIbCm)) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  }
  attributes.max_rd_atomic = static_cast<std::uint8_t>(depths.outgoing);
  attributes.max_dest_rd_atomic = static_cast<std::uint8_t>(depths.incoming);

  // The CM would have each side go by numbers that the other sent.
  const Retries& retries = options_.retries;
  attributes.retry_cnt = static_cast<std::uint8_t>(
      std::min(retries.count.value_or(abi.retry_cnt), TraitsOf(port().device).max_retry_count));
  attributes.rnr_retry = static_cast<std::uint8_t>(retries.not_ready_count.value_or(abi.rnr_retry));
  if (retries.ack_timeout) attributes.timeout = TimeCodeOf(*retries.ack_timeout);
  attributes.min_rnr_timer = RnrCodeOf(retries.not_ready_delay);
  if ((abi.qp_attr_mask & IBV_QP_TIMEOUT) != 0)
    connection_state_.ack_timeout = TimeOf(attributes.timeout);
  return queue_pair().Modify(attributes, static_cast<int>(abi.qp_attr_mask));
}

Result<void> Handshake::MakeQpReady() {
  const auto [rtr, rts] = PORTCAP_TRY(connection_state_.cm_events.id().QueryRtrAndRts());
  PORTCAP_TRY(MoveQp(rtr));
  return MoveQp(rts);
}

}  // namespace portcap
