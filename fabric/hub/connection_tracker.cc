#include "portcap/fabric/hub/connection_tracker.h"

#include <algorithm>
#include <optional>

namespace portcap::fabric::hub {
namespace {

constexpr std::size_t kMaxRemembered = 4096;

std::uint16_t PortNumberOf(const __kernel_sockaddr_storage& address) {
  const auto endpoint = Endpoint::FromSockaddr(Load<sockaddr_storage>(BytesOf(address)));
  return endpoint ? endpoint->port : 0;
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
  return ConnectionTracker::Socket{
      {fabric_port, caller.job}, PortNumberOf(reply.src_addr), PortNumberOf(reply.dst_addr)};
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
    if (static_cast<CmEventType>(event.event) != CmEventType::kConnectRequest) return;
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
