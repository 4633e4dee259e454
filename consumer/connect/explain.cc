#include "portcap/consumer/connect/explain.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/capabilities/drivers.h"

namespace portcap {
namespace {

// The InfiniBand CM's reasons for a reject.
constexpr int kGaveUp = 4;
constexpr int kInvalidServiceId = 8;
constexpr int kStaleConnection = 10;
constexpr int kInvalidGid = 12;
constexpr int kConsumerReject = 28;

Error NoListener(const Endpoint& peer) {
  return {ErrorCode::kNoListener,
          fmt::format("{} answered, but nothing listens on RDMA port {}", ToString(peer.address),
                      peer.port),
          "start the server there, or check the port; `rdma resource show cm_id` lists listeners"};
}

std::string AskRoute(const Endpoint& peer) {
  return "run: portcap route " + ToString(peer.address);
}

Error NoPort(const Endpoint& peer) {
  return {ErrorCode::kNoRdmaPort, "no local RDMA port owns the route to " + ToString(peer.address),
          AskRoute(peer)};
}

Error Removed(const Port& port) {
  return {ErrorCode::kDeviceRemoved, port.device.name + " was removed",
          "destroy what uses it, and connect over another port"};
}

Error TimedOutWaitingFor(const Port& port, const Endpoint& peer) {
  return {ErrorCode::kUnreachable, fmt::format("{} does not answer", peer.ToString()),
          port.Has(Cap::kIwCm)    ? "check that the peer is up, and that TCP gets through"
          : port.Has(Cap::kEthAh) ? "check that the peer has a RoCE port, and that UDP port 4791 "
                                    "gets through"
                                  : "check that the peer is up, and that one of you is a full "
                                    "member of the partition"};
}

Error Refused(const Endpoint& peer) {
  return {ErrorCode::kRejected, peer.ToString() + " refused the connection",
          "look in the peer's log, and check that it listens on that very address"};
}

// Drivers differ on which errno means what. Only a program's reject can carry data.
Error ExplainIwarpReject(const CmEvent& event, const Port& port, const Endpoint& peer) {
  const DriverTraits& driver = TraitsOf(port.device);
  if (!event.parameters.private_data.empty() || -event.status != driver.no_listener_errno) {
    return Refused(peer);
  }
  Error error = NoListener(peer);
  if (driver.no_listener_errno == driver.reject_errno) {
    error.cause += fmt::format(", or it refused without data; {} reports both alike", driver.name);
  }
  return error;
}

Error ExplainReject(const CmEvent& event, const Port& port, const Endpoint& peer) {
  const std::string name = peer.ToString();
  if (event.status < 0) return ExplainIwarpReject(event, port, peer);
  if (event.status == kInvalidServiceId) return NoListener(peer);
  if (event.status == kConsumerReject) return Refused(peer);
  if (event.status == kGaveUp) return Withdrawn(peer);
  if (event.status == kStaleConnection) {
    return {ErrorCode::kRejected, name + " still remembers an old connection from this QP",
            "try again"};
  }
  if (event.status == kInvalidGid) {
    return {ErrorCode::kRejected, name + " does not know the GID or pkey of the request",
            "compare `portcap ports -v` on the two hosts"};
  }
  return {ErrorCode::kRejected, "the connection manager of " + name + " refused the connection",
          "look in the peer's kernel log"};
}

Error Explain(const CmEvent& event, const Port& port, const Endpoint& peer) {
  const std::string address = ToString(peer.address);
  switch (event.type) {
    case CmEventType::kAddrError:
      if (event.status == -ENODEV) return NoPort(peer);
      return {ErrorCode::kUnreachable, address + " does not answer ARP or neighbour discovery",
              "check the address, and that the peer and the link are up"};
    case CmEventType::kRouteError:
      return {ErrorCode::kUnreachable, fmt::format("{} got no path to {}", port.Name(), address),
              port.Has(Cap::kIbSa) ? "check the subnet manager and the partition, then try again"
                                   : AskRoute(peer)};
    case CmEventType::kRejected:
      return ExplainReject(event, port, peer);
    case CmEventType::kUnreachable:
      return TimedOutWaitingFor(port, peer);
    case CmEventType::kDisconnected:
      return ExplainClose(peer, {});
    case CmEventType::kDeviceRemoval:
      return Removed(port);
    case CmEventType::kMulticastError:
      return {ErrorCode::kUnreachable, fmt::format("{} could not join {}", port.Name(), address),
              port.Has(Cap::kIbSa) ? "check the subnet manager, and that it allows the group"
                                   : "use a group of the same family as the socket's address"};
    default:
      return {ErrorCode::kUnreachable, fmt::format("the handshake with {} failed", peer.ToString()),
              "look in the kernel log on both hosts"};
  }
}

Error WithStatus(Error error, const CmEvent& event) {
  if (event.status < 0) error.os_error = -event.status;
  if (event.status != 0) {
    error.cause += fmt::format(" ({}, status {})", NameOf(event.type), event.status);
  }
  return error;
}

}  // namespace

Error Withdrawn(const Endpoint& peer) {
  return {ErrorCode::kDisconnected, peer.ToString() + " gave up before the handshake was over",
          "answer requests sooner, or give the peer a longer time limit"};
}

CmEvent Trimmed(CmEvent event, const Port& port) {
  Bytes& data = event.parameters.private_data;
  const auto excess = static_cast<std::size_t>(TraitsOf(port.device).private_data_excess);
  if (port.Has(Cap::kIwCm) && data.size() >= excess) data.resize(data.size() - excess);
  return event;
}

bool IsRefusedByProgram(const Error& error, const std::optional<CmEvent>& event) {
  return error.code == ErrorCode::kRejected && event &&
         (event->status < 0 || event->status == kConsumerReject);
}

Error ExplainEvent(const CmEvent& event, const Port& port, const Endpoint& peer) {
  return WithStatus(Explain(event, port, peer), event);
}

Error ExplainRefusedLookup(const CmEvent& event, const Endpoint& peer) {
  constexpr int kNoSuchService = 1;
  if (event.status == kNoSuchService) return WithStatus(NoListener(peer), event);
  return WithStatus(
      {ErrorCode::kRejected, peer.ToString() + " refused the lookup", "look in the peer's log"},
      event);
}

// The first is a bond's failover, and the second a change of the peer's MAC.
bool IsAdvisory(const CmEvent& event) {
  return event.type == CmEventType::kAddrChange || event.type == CmEventType::kUnreachable;
}

Error ExplainCommand(const Error& error, const Port& port, const Endpoint& peer) {
  Error explained = error;
  if (error.os_error == ECONNREFUSED) {
    explained = NoListener(peer);
  } else if (error.os_error == ETIMEDOUT || error.os_error == EHOSTUNREACH) {
    explained = TimedOutWaitingFor(port, peer);
  } else if (error.os_error == ENETUNREACH) {
    explained = {ErrorCode::kNoRoute, "no route to " + ToString(peer.address), AskRoute(peer)};
  } else if (error.os_error == ENODEV) {
    explained = NoPort(peer);
  } else if (error.os_error == ENXIO) {
    explained = Removed(port);
  } else if (error.os_error == ECONNRESET || error.os_error == EPIPE) {
    explained = Withdrawn(peer);
  } else if (error.os_error == EAGAIN && port.Has(Cap::kIbSa)) {
    explained = {ErrorCode::kPortDown, port.Name() + " knows of no subnet manager",
                 "start one on the fabric, such as opensm"};
  } else {
    return error;
  }
  explained.cause += fmt::format(" ({})", error.cause);
  explained.os_error = error.os_error;
  return explained;
}

Error ExplainCompletion(const ibv_wc& completion, const Endpoint& peer) {
  Error error{.code = ErrorCode::kTransferFailed,
              .cause = fmt::format("request {} to {} failed: {} (status {})", completion.wr_id,
                                   peer.ToString(), ibv_wc_status_str(completion.status),
                                   static_cast<int>(completion.status)),
              .remedy = "check the request's keys, bounds and access rights, on both sides"};
  if (completion.status == IBV_WC_WR_FLUSH_ERR) {
    error.code = ErrorCode::kDisconnected;
    error.remedy = "connect again";
  } else if (completion.status == IBV_WC_RETRY_EXC_ERR) {
    error.code = ErrorCode::kUnreachable;
    error.remedy = "check that the peer is alive, its link is up, and the two MTUs agree";
  } else if (completion.status == IBV_WC_RNR_RETRY_EXC_ERR) {
    error.cause += "; the peer had no receive posted";
    error.remedy = "have the peer post a receive first, or allow more retries for that";
  }
  return error;
}

Error ExplainProbe(const ibv_wc& completion, const Endpoint& peer) {
  Error error = ExplainCompletion(completion, peer);
  error.cause =
      fmt::format("a probe of {} failed: {} (status {})", peer.ToString(),
                  ibv_wc_status_str(completion.status), static_cast<int>(completion.status));
  return error;
}

Error ExplainClose(const Endpoint& peer, const ClosedStream& suspects) {
  Error error{ErrorCode::kDisconnected, fmt::format("the connection to {} ended", peer.ToString()),
              "connect again"};
  if (suspects.unconfirmed_send) {
    error.cause +=
        "; on iWARP a peer ends it when a message finds no receive posted, or one too "
        "short, and when a request has the wrong key or bounds";
    error.remedy = "send no more messages than the peer has receives, and check keys and lengths";
  } else if (suspects.unconfirmed_outbound) {
    error.cause += "; on iWARP a peer ends it when it refuses a write";
    error.remedy = "check the write's key and bounds, and the access that the peer gave";
  } else if (suspects.no_receive_posted) {
    error.cause += " while this side had no receive posted; on iWARP a message would then end it";
    error.remedy = "if the peer was sending, keep a receive posted for each message on its way";
  }
  return error;
}

Error ExplainSilence(std::string_view what, const Endpoint& peer, Duration waited,
                     bool send_is_stalled) {
  Error error{ErrorCode::kTimedOut,
              fmt::format("no {} from {} within {}", what, peer.ToString(), FormatDuration(waited)),
              "check that the peer is alive and its link is up, or wait longer"};
  if (send_is_stalled) {
    error.cause += "; a message is still unacknowledged, as when the peer has no receive posted";
    error.remedy = "check that the peer posts a receive for each message, and that it is alive";
  }
  return error;
}

}  // namespace portcap
