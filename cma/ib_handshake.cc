// rdma_cm over the InfiniBand CM.

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/handshake.h"
#include "portcap/cma/multicast.h"
#include "portcap/cma/route.h"
#include "portcap/wire/ib/ip_header.h"

namespace portcap::cma {
namespace {

// Linux's figures. The first two are time codes: about 4 s, and about 66 s.
constexpr std::uint8_t kResponseTimeout = 20;
constexpr std::uint8_t kServiceTimeout = 24;
constexpr std::uint8_t kCmRetries = 15;
constexpr std::chrono::milliseconds kLookupTimeout{4096};
constexpr std::uint8_t kMaxQpRetries = 7;

Bytes RequestData(const Addressing& ends, ByteView own) {
  Bytes data;
  if (!ends.source.Is(Family::kIb)) {
    data = ib::IpHeader{ends.source.endpoint(), ends.destination.ip()}.Encode();
  }
  data.insert(data.end(), own.begin(), own.end());
  return data;
}

Result<ib::Transport> TransportOf(QpType type) {
  switch (type) {
    case QpType::kRc:
      return ib::Transport::kRc;
    case QpType::kUc:
      return ib::Transport::kUc;
    case QpType::kXrcSend:
      return ib::Transport::kXrc;
    default:
      return ErrnoError(EINVAL, "only RC, UC and sending XRC QPs can connect");
  }
}

Event Unreachable() { return {.type = CmEventType::kUnreachable, .status = -ETIMEDOUT}; }

// What connections and lookups have in common.
class IbHandshake : public Handshake {
 public:
  IbHandshake(Context context, std::unique_ptr<ib::Id> id) : context_(context), id_(std::move(id)) {
    id_->SetHandler([this](const ib::Event& event) {
      if (const std::optional<Event> translated = Translate(event)) context_.report(*translated);
    });
  }

  virtual Result<void> Start(const Parameters& parameters) = 0;

  // Whichever applies is sent. Linux reports success even if neither does.
  Result<void> Disconnect() final {
    if (!id_->SendDreq()) std::ignore = id_->SendDrep();
    return {};
  }

  Result<void> Notify(QpEvent notice) final {
    if (notice == QpEvent::kDataArrived) return id_->NotifyEstablished();
    if (notice == QpEvent::kPathMigrated) return id_->NotifyMigrated();
    return ErrnoError(EINVAL, "the InfiniBand CM takes no notice of that event");
  }

 protected:
  // Empty for what rdma_cm keeps to itself.
  virtual std::optional<Event> Translate(const ib::Event& event) = 0;

  const Context context_;
  const std::unique_ptr<ib::Id> id_;
};

class Connection final : public IbHandshake {
 public:
  using IbHandshake::IbHandshake;

  // The program may be slow to answer, so a peer that repeats itself is asked to wait.
  void AskForTime() {
    std::ignore = id_->SendMra({.service_timeout = kServiceTimeout}, ib::Id::When::kOnDuplicate);
  }

  Result<void> Start(const Parameters& own) override {
    const Addressing& ends = context_.ends;
    return id_->SendReq({.service_id = ends.ServiceOf(ends.destination),
                         .transport = PORTCAP_TRY(TransportOf(ends.qp_type)),
                         .qp_number = own.qp_number,
                         .starting_psn = context_.first_psn,
                         .responder_resources = own.responder_resources,
                         .initiator_depth = own.initiator_depth,
                         .remote_response_timeout = kResponseTimeout,
                         .local_response_timeout = kResponseTimeout,
                         .max_cm_retries = kCmRetries,
                         .retry_count = std::min(own.retry_count, kMaxQpRetries),
                         .rnr_retry_count = std::min(own.rnr_retry_count, kMaxQpRetries),
                         .flow_control = own.flow_control,
                         .srq = own.srq,
                         .ece = own.ece,
                         .private_data = RequestData(ends, own.private_data)},
                        ends.route->path);
  }

  Result<void> Accept(const Parameters& own) override {
    return id_->SendRep({.qp_number = own.qp_number,
                         .starting_psn = context_.first_psn,
                         .responder_resources = own.responder_resources,
                         .initiator_depth = own.initiator_depth,
                         .rnr_retry_count = std::min(own.rnr_retry_count, kMaxQpRetries),
                         .flow_control = own.flow_control,
                         .srq = own.srq,
                         .ece = own.ece,
                         .private_data = own.private_data});
  }

  Result<void> Confirm() override { return id_->SendRtu(); }

  Result<void> Reject(ib::RejectReason reason, ByteView data) override {
    return id_->SendRej({.reason = reason, .private_data = {data.begin(), data.end()}});
  }

  Result<ib_uverbs_qp_attr> QpAttributes(std::uint32_t state) override {
    return id_->QpAttributes(state);
  }

 private:
  std::optional<Event> Translate(const ib::Event& event) override {
    // The end of timewait is all that follows a disconnect, and follows nothing else.
    if (std::holds_alternative<ib::TimewaitExit>(event) != disconnected_) return std::nullopt;
    return std::visit([&](const auto& message) { return On(message); }, event);
  }

  std::optional<Event> On(const ib::Rep& rep) {
    AskForTime();
    return Event{.type = CmEventType::kConnectResponse,
                 .peer = {.qp_number = rep.qp_number,
                          .responder_resources = rep.initiator_depth,
                          .initiator_depth = rep.responder_resources,
                          .rnr_retry_count = rep.rnr_retry_count,
                          .flow_control = rep.flow_control,
                          .srq = rep.srq,
                          .ece = rep.ece,
                          .private_data = rep.private_data}};
  }

  static std::optional<Event> On(const ib::Rej& rej) {
    return Event{.type = CmEventType::kRejected,
                 .status = static_cast<int>(rej.reason),
                 .peer = {.private_data = rej.private_data}};
  }

  std::optional<Event> On(ib::TimedOut message) {
    return message == ib::TimedOut::kDreq ? Disconnected(-ETIMEDOUT) : Unreachable();
  }

  std::optional<Event> On(const ib::Dreq&) { return Disconnected(0); }
  std::optional<Event> On(const ib::Drep&) { return Disconnected(0); }
  static std::optional<Event> On(const ib::Rtu&) { return Event{CmEventType::kEstablished}; }
  static std::optional<Event> On(ib::Established) { return Event{CmEventType::kEstablished}; }
  static std::optional<Event> On(ib::TimewaitExit) { return Event{CmEventType::kTimewaitExit}; }
  static std::optional<Event> On(const auto&) { return std::nullopt; }

  Event Disconnected(int status) {
    disconnected_ = true;
    return {.type = CmEventType::kDisconnected, .status = status};
  }

  bool disconnected_ = false;
};

// Finds the QP and qkey of a datagram service.
class Lookup final : public IbHandshake {
 public:
  using IbHandshake::IbHandshake;

  Result<void> Start(const Parameters& own) override {
    const Addressing& ends = context_.ends;
    return id_->SendSidrReq({.service_id = ends.ServiceOf(ends.destination),
                             .private_data = RequestData(ends, own.private_data)},
                            ends.route->path, kLookupTimeout, kCmRetries);
  }

  Result<void> Accept(const Parameters& own) override {
    Addressing& ends = context_.ends;
    const bool chosen = own.qkey != 0 && ends.source.Is(Family::kIb);
    PORTCAP_TRY(chosen ? UseQkey(ends, own.qkey) : UseDefaultQkey(context_.host, ends));
    return id_->SendSidrRep({.qp_number = own.qp_number,
                             .qkey = ends.qkey,
                             .ece = own.ece,
                             .private_data = own.private_data});
  }

  Result<void> Confirm() override { return Accept({}); }

  Result<void> Reject(ib::RejectReason, ByteView data) override {
    return id_->SendSidrRep(
        {.status = ib::SidrStatus::kReject, .private_data = {data.begin(), data.end()}});
  }

  Result<ib_uverbs_qp_attr> QpAttributes(std::uint32_t) override {
    return InitialQpAttributes(context_.host, context_.ends);
  }

 private:
  std::optional<Event> Translate(const ib::Event& heard) override {
    const auto* rep = std::get_if<ib::SidrRep>(&heard);
    if (rep == nullptr) return Unreachable();

    Addressing& ends = context_.ends;
    Event event{.type = CmEventType::kEstablished, .peer = {.private_data = rep->private_data}};
    if (rep->status != ib::SidrStatus::kSuccess) {
      event.type = CmEventType::kUnreachable;
      event.status = static_cast<int>(rep->status);
    } else if (const Result<void> agreed = UseQkey(ends, rep->qkey); !agreed) {
      event.type = CmEventType::kAddrError;
      event.status = -agreed.error().os_error;
    } else {
      const ib::PathRecord& path = ends.route->path;
      const bool global = path.hop_limit > 0 || ends.cm_port->port.Has(Cap::kGrhRequired);
      event.peer.qp_number = rep->qp_number;
      event.peer.qkey = rep->qkey;
      event.address = AddressHandleFor(ends, path, global);
    }
    return event;
  }
};

}  // namespace

Result<std::unique_ptr<Handshake>> ConnectOverIb(Handshake::Context context,
                                                 const Parameters& parameters) {
  if (!context.ends.route) return ErrnoError(ENOSYS, "the port has no way to find a path");
  std::unique_ptr<ib::Id> id = context.ends.cm_port->agent->CreateId();
  std::unique_ptr<IbHandshake> handshake;
  if (context.ends.qp_type == QpType::kUd) {
    handshake = std::make_unique<Lookup>(context, std::move(id));
  } else {
    handshake = std::make_unique<Connection>(context, std::move(id));
  }
  PORTCAP_TRY(handshake->Start(parameters));
  return handshake;
}

std::unique_ptr<Handshake> AnswerOverIb(Handshake::Context context,
                                        std::unique_ptr<ib::Id> request) {
  if (context.ends.qp_type == QpType::kUd) {
    return std::make_unique<Lookup>(context, std::move(request));
  }
  auto connection = std::make_unique<Connection>(context, std::move(request));
  connection->AskForTime();
  return connection;
}

}  // namespace portcap::cma
