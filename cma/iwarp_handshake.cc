// rdma_cm over the iWARP CM.

#include <infiniband/verbs.h>

#include <cerrno>
#include <utility>

#include "portcap/base/errno_error.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/cma/handshake.h"
#include "portcap/cma/request_dispatcher.h"

namespace portcap::cma {
namespace {

Bytes AsDelivered(Bytes private_data, const DriverTraits& driver) {
  constexpr std::byte kStray{0xa5};
  private_data.insert(private_data.end(), static_cast<std::size_t>(driver.private_data_excess),
                      kStray);
  return private_data;
}

CmEventType FailureOf(int os_error) {
  if (os_error == ECONNRESET || os_error == ECONNREFUSED) return CmEventType::kRejected;
  return os_error == ETIMEDOUT ? CmEventType::kUnreachable : CmEventType::kConnectError;
}

class IwarpHandshake final : public Handshake {
 public:
  IwarpHandshake(Context context, std::unique_ptr<iwarp::Connection> connection)
      : context_(context), connection_(std::move(connection)) {
    connection_->SetHandler(
        [this](const iwarp::Event& event) { context_.report(Translate(event)); });
  }

  Result<void> Start(const Parameters& own) {
    const Addressing& ends = context_.ends;
    HostContext& host = context_.host;
    connects_ = true;
    Result<void> started =
        connection_->Connect(OfferOf(own), [&]() -> Result<std::unique_ptr<iwarp::Stream>> {
          PORTCAP_TRY(CheckTcpBind(host, ends));
          return host.network.Dial(ends.cm_port->port, ends.source.endpoint(),
                                   ends.destination.endpoint());
        });
    if (started || started.error().os_error != ECONNREFUSED) return started;
    const int status = -driver_.no_listener_errno;
    if (status == -ECONNREFUSED && host.Has(Quirk::kIwarpRefusalFailsCall)) return started;
    refusal_ = host.timer_queue.After({}, [this, status] {
      context_.report({.type = CmEventType::kRejected, .status = status});
    });
    return {};
  }

  Result<void> Accept(const Parameters& own) override { return connection_->Accept(OfferOf(own)); }

  Result<void> Confirm() override { return ErrnoError(EINVAL, "iWARP has no reply to confirm"); }

  Result<void> Reject(ib::RejectReason, ByteView data) override {
    return connection_->Reject(data);
  }

  Result<void> Disconnect() override { return connection_->Disconnect(); }

  Result<void> Notify(QpEvent) override { return {}; }

  // The CM moves the QP to RTS itself.
  Result<ib_uverbs_qp_attr> QpAttributes(std::uint32_t state) override {
    ib_uverbs_qp_attr attributes{
        .qp_attr_mask = IBV_QP_PORT,
        .port_num = static_cast<std::uint8_t>(context_.ends.cm_port->port.number)};
    if (state == IBV_QPS_INIT || state == IBV_QPS_RTR) {
      attributes.qp_attr_mask |= IBV_QP_STATE | IBV_QP_ACCESS_FLAGS;
      attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
    } else if (state != IBV_QPS_RTS) {
      return ErrnoError(EINVAL, "the CM has attributes only for INIT, RTR and RTS");
    }
    return attributes;
  }

 private:
  iwarp::Offer OfferOf(const Parameters& own) const {
    iwarp::ReadDepths depths{.outgoing = own.initiator_depth, .incoming = own.responder_resources};
    // Such a device serves READs whatever it is told.
    if (driver_.established_depths == EstablishedDepths::kAbsent) {
      depths = {iwarp::kMaxReadDepth, iwarp::kMaxReadDepth};
    }
    return {.qp_number = own.qp_number, .depths = depths, .private_data = own.private_data};
  }

  Event Translate(const iwarp::Event& heard) const {
    Event event{.type = CmEventType::kDisconnected,
                .status = -heard.os_error,
                .peer = {.private_data = heard.private_data}};
    if (heard.type == iwarp::Event::Type::kFailed) event.type = FailureOf(heard.os_error);
    if (heard.rejected) event.status = -driver_.reject_errno;
    if (heard.type == iwarp::Event::Type::kEstablished) {
      event.type = CmEventType::kEstablished;
      const auto [first, second] = AsReported(heard.depths);
      event.peer.initiator_depth = static_cast<std::uint8_t>(first);
      event.peer.responder_resources = static_cast<std::uint8_t>(second);
    }
    if (heard.rejected || (connects_ && event.type == CmEventType::kEstablished)) {
      event.peer.private_data = AsDelivered(heard.private_data, driver_);
    }
    return event;
  }

  std::pair<int, int> AsReported(iwarp::ReadDepths depths) const {
    using enum EstablishedDepths;
    const EstablishedDepths order = driver_.established_depths;
    if (order == kAbsent) return {};
    const bool outgoing_first = order == kByQuirk || order == kUnstated
                                    ? !context_.host.Has(Quirk::kIwarpSwappedDepths)
                                    : order == kOutgoingFirst;
    if (outgoing_first) return {depths.outgoing, depths.incoming};
    return {depths.incoming, depths.outgoing};
  }

  const Context context_;
  const DriverTraits& driver_ = TraitsOf(context_.ends.cm_port->port.device);
  bool connects_ = false;
  const std::unique_ptr<iwarp::Connection> connection_;
  Timer refusal_;
};

}  // namespace

Parameters ParametersOf(const iwarp::Event& request, const Device& device) {
  const DriverTraits& driver = TraitsOf(device);
  const iwarp::ReadDepths depths =
      driver.request_has_depths ? request.depths : iwarp::ReadDepths{iwarp::kMaxReadDepth, 0};
  return {.responder_resources = static_cast<std::uint8_t>(depths.incoming),
          .initiator_depth = static_cast<std::uint8_t>(depths.outgoing),
          .private_data = AsDelivered(request.private_data, driver)};
}

std::unique_ptr<iwarp::Connection> NewIwarpConnection(HostContext& context, const CmPort& cm_port) {
  const auto hold = [&context, &cm_port](std::uint32_t number) {
    return context.network.HoldQp(cm_port.port, number);
  };
  return std::make_unique<iwarp::Connection>(context.timer_queue, hold, cm_port.settings.mpa,
                                             iwarp::Connection::Handler());
}

Result<std::unique_ptr<Handshake>> ConnectOverIwarp(Handshake::Context context,
                                                    const Parameters& parameters) {
  auto handshake = std::make_unique<IwarpHandshake>(
      context, NewIwarpConnection(context.host, *context.ends.cm_port));
  PORTCAP_TRY(handshake->Start(parameters));
  return handshake;
}

std::unique_ptr<Handshake> AnswerOverIwarp(Handshake::Context context,
                                           std::unique_ptr<iwarp::Connection> request) {
  return std::make_unique<IwarpHandshake>(context, std::move(request));
}

}  // namespace portcap::cma
