#include "portcap/fabric/hub/connection_tracker.h"

#include <algorithm>
#include <cerrno>
#include <optional>

#include "portcap/addr/routing.h"
#include "portcap/wire/ib/messages.h"

namespace portcap::fabric::hub {
namespace {

constexpr std::size_t kMaxRemembered = 4096;

std::uint16_t PortNumberOf(const __kernel_sockaddr_storage& address) {
  const auto endpoint = Endpoint::FromSockaddr(Load<sockaddr_storage>(BytesOf(address)));
  return endpoint ? endpoint->port : 0;
}

IpAddress IpAddressOf(const __kernel_sockaddr_storage& address) {
  const auto endpoint = Endpoint::FromSockaddr(Load<sockaddr_storage>(BytesOf(address)));
  const auto* ip = endpoint ? std::get_if<IpAddress>(&endpoint->address) : nullptr;
  return ip != nullptr ? *ip : IpAddress{};
}

// As opposed to a port's, where nobody listens.
bool IsProgramsReject(std::uint32_t status) {
  return status == static_cast<std::uint32_t>(ib::RejectReason::kConsumerDefined) ||
         static_cast<int>(status) == -ECONNRESET;
}

// Empty if the id's device has gone.
std::optional<ConnectionTracker::Socket> Query(Network& network,
                                               const ConnectionTracker::Caller& caller,
                                               std::uint32_t id) {
  struct Request {
    rdma_ucm_cmd_hdr header;
    rdma_ucm_query query;
  };
  rdma_ucm_query_addr_resp reply{};
  const Request request{{RDMA_USER_CM_CMD_QUERY, sizeof(rdma_ucm_query), sizeof reply},
                        {.id = id, .option = RDMA_USER_CM_QUERY_ADDR}};
  if (!caller.session->Execute(BytesOf(request), std::as_writable_bytes(std::span(&reply, 1)))) {
    return std::nullopt;
  }
  const FabricPort* fabric_port = network.data_plane().FindFabricPort(
      caller.host, static_cast<int>(reply.ibdev_index), reply.port_num);
  if (fabric_port == nullptr) return std::nullopt;
  return ConnectionTracker::Socket{{fabric_port, caller.job},
                                   PortNumberOf(reply.src_addr),
                                   PortNumberOf(reply.dst_addr),
                                   IpAddressOf(reply.dst_addr)};
}

}  // namespace

void ConnectionTracker::Observe(Network& network, const Caller& caller, ByteView request,
                                ByteView reply) {
  const std::uint32_t command = Load<rdma_ucm_cmd_hdr>(request).cmd;
  const ByteView body = request.subspan(std::min(sizeof(rdma_ucm_cmd_hdr), request.size()));
  if (command == RDMA_USER_CM_CMD_CONNECT) {
    if (const auto active = Query(network, caller, Load<rdma_ucm_connect>(body).id)) {
      active_.push_front(*active);
      if (active_.size() > kMaxRemembered) active_.pop_back();
    }
  } else if (command == RDMA_USER_CM_CMD_GET_EVENT) {
    const auto event = Load<rdma_ucm_event_resp>(reply);
    const auto type = static_cast<CmEventType>(event.event);
    const bool accepted =
        type == CmEventType::kConnectResponse || type == CmEventType::kEstablished;
    if (accepted || (type == CmEventType::kRejected && IsProgramsReject(event.status))) {
      return CountIfOutside(network, caller, event.id, accepted);
    }
    if (type != CmEventType::kConnectRequest) return;
    if (const auto passive = Query(network, caller, event.id)) {
      network.traffic().CountRequest(ActiveEndOf(*passive), passive->end);
    }
  } else if (command == RDMA_USER_CM_CMD_ACCEPT) {
    // Without parameters, it is the active side's answer to CONNECT_RESPONSE.
    const auto accept = Load<rdma_ucm_accept>(body);
    if (accept.conn_param.valid == 0) return;
    if (const auto passive = Query(network, caller, accept.id)) {
      network.traffic().CountConnection(ActiveEndOf(*passive), passive->end);
    }
  }
}

// A request is counted where it is answered, unless that is beyond the fabric.
void ConnectionTracker::CountIfOutside(Network& network, const Caller& caller, std::uint32_t id,
                                       bool accepted) {
  const std::optional<Socket> own =
      network.has_external() ? Query(network, caller, id) : std::nullopt;
  if (!own || !FindOwners(*network.HostNow(caller.host), own->remote_address).empty()) return;
  const auto active = std::ranges::find_if(active_, [&](const Socket& each) {
    return each.local_port == own->local_port && each.remote_port == own->remote_port;
  });
  if (active == active_.end()) return;
  active_.erase(active);
  network.traffic().CountRequest(own->end, own->end);
  if (accepted) network.traffic().CountConnection(own->end, own->end);
}

// By port numbers, since the two sides may differ on the addresses, as when one dials a wildcard.
// An AF_IB listener does not learn its peer's port number. The passive end stands in for an active
// one that has been forgotten.
TrafficCounter::End ConnectionTracker::ActiveEndOf(const Socket& passive) const {
  const auto dialled = [&](const Socket& active) {
    return active.remote_port == passive.local_port;
  };
  auto found = std::ranges::find_if(active_, [&](const Socket& active) {
    return dialled(active) && active.local_port == passive.remote_port;
  });
  if (found == active_.end()) found = std::ranges::find_if(active_, dialled);
  return found != active_.end() ? found->end : passive.end;
}

}  // namespace portcap::fabric::hub
