#include "portcap/consumer/explain.h"

#include <fmt/core.h>

#include <cerrno>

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

Error Unanswered(const Port& port, const Endpoint& peer) {
  return {ErrorCode::kUnreachable, fmt::format("{} does not answer", peer.ToString()),
          port.Has(Cap::kIwCm)    ? "check that the peer is up, and that TCP gets through"
          : port.Has(Cap::kEthAh) ? "check that the peer has a RoCE port, and that UDP port 4791 "
                                    "gets through"
                                  : "check that the peer is up, and that one of you is a full "
                                    "member of the partition"};
}

Error ExplainReject(const CmEvent& event, const Endpoint& peer) {
  const std::string name = peer.ToString();
  // Some iWARP drivers give ECONNREFUSED for a program's reject too; only its data tells.
  const bool refused = event.status == -ECONNREFUSED;
  if (event.status == kInvalidServiceId || (refused && event.parameters.private_data.empty())) {
    return NoListener(peer);
  }
  if (event.status == kConsumerReject || event.status == -ECONNRESET || refused) {
    return {ErrorCode::kRejected, name + " refused the connection",
            "look in the peer's log, and check that it listens on that very address"};
  }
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
      return ExplainReject(event, peer);
    case CmEventType::kUnreachable:
      return Unanswered(port, peer);
    case CmEventType::kDisconnected:
      return {ErrorCode::kDisconnected, fmt::format("the connection to {} ended", peer.ToString()),
              port.Has(Cap::kIwCm)
                  ? "connect again; on iWARP a request with a wrong key or bounds ends it too"
                  : "connect again"};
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
    explained = Unanswered(port, peer);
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
    error.remedy = "have the peer post a receive first, or allow more retries for that";
  }
  return error;
}

}  // namespace portcap
