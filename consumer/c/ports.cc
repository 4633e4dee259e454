#include <fmt/core.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include "portcap/addr/resolve.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/events.h"
#include "portcap/consumer/c/boundary.h"
#include "portcap/consumer/c/port_of.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/fit.h"

using namespace portcap;
using namespace portcap::c;

namespace {

// For explanations, which are wanted most when the id has no port, or has lost it.
Port BestKnownPort(const rdma_cm_id& id) {
  if (id.verbs == nullptr) return {.device = {.name = "the device"}};
  if (const auto port = CurrentPort(id.verbs, id.port_num)) return **port;
  return {.device = {.name = ibv_get_device_name(id.verbs->device)}, .number = id.port_num};
}

Endpoint PeerOf(const rdma_cm_id& id) {
  return Endpoint::FromSockaddr(id.route.addr.dst_storage).value_or(Endpoint{});
}

Result<Address> AddressIn(const sockaddr* address) {
  const std::size_t size = address->sa_family == AF_INET    ? sizeof(sockaddr_in)
                           : address->sa_family == AF_INET6 ? sizeof(sockaddr_in6)
                           : address->sa_family == AF_IB    ? sizeof(sockaddr_ib)
                                                            : 0;
  const auto storage = Load<sockaddr_storage>({reinterpret_cast<const std::byte*>(address), size});
  if (const std::optional<Endpoint> endpoint = Endpoint::FromSockaddr(storage))
    return endpoint->address;
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("rdma_cm has no address family {}", address->sa_family),
               .remedy = "pass an AF_INET, AF_INET6 or AF_IB address"};
}

int VerbsGidType(std::optional<GidType> type) {
  if (!type) return -1;
  if (type == GidType::kRoceV1) return IBV_GID_TYPE_ROCE_V1;
  return type == GidType::kRoceV2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB;
}

bool IsFailure(rdma_cm_event_type type) {
  constexpr std::array kFailures{RDMA_CM_EVENT_ADDR_ERROR,     RDMA_CM_EVENT_ROUTE_ERROR,
                                 RDMA_CM_EVENT_CONNECT_ERROR,  RDMA_CM_EVENT_UNREACHABLE,
                                 RDMA_CM_EVENT_REJECTED,       RDMA_CM_EVENT_DISCONNECTED,
                                 RDMA_CM_EVENT_DEVICE_REMOVAL, RDMA_CM_EVENT_MULTICAST_ERROR};
  return std::ranges::count(kFailures, type) > 0;
}

portcap_status Fit(const rdma_cm_id* id, rdma_conn_param* param, HandshakeMessage message) {
  return Guard({id != nullptr ? id->verbs : nullptr, param}, [&]() -> Result<void> {
    const auto port = PORTCAP_TRY(FixedPort(id->verbs, id->port_num));
    PORTCAP_TRY(
        CheckPrivateData(*port, FamilyOf(PeerOf(*id).address), message, param->private_data_len));
    const ReadDepths depths = FitReadDepths(
        *port, {.outgoing = param->initiator_depth, .incoming = param->responder_resources});
    // librdmacm fits these two marks itself, and in an accept to the peer's request as well.
    if (param->initiator_depth != RDMA_MAX_INIT_DEPTH)
      param->initiator_depth = static_cast<std::uint8_t>(depths.outgoing);
    if (param->responder_resources != RDMA_MAX_RESP_RES)
      param->responder_resources = static_cast<std::uint8_t>(depths.incoming);
    return {};
  });
}

}  // namespace

portcap_status portcap_explain_event(const rdma_cm_event* event) {
  return Guard({event != nullptr ? event->id : nullptr}, [&]() -> Result<void> {
    if (!IsFailure(event->event)) return {};
    CmEvent ours{.type = static_cast<CmEventType>(event->event), .status = event->status};
    if (event->event == RDMA_CM_EVENT_UNREACHABLE && event->status > 0) {
      return ExplainRefusedLookup(ours, PeerOf(*event->id));
    }
    if (const rdma_conn_param& peer = event->param.conn;
        event->event == RDMA_CM_EVENT_REJECTED && peer.private_data != nullptr) {
      const auto* data = static_cast<const std::byte*>(peer.private_data);
      ours.parameters.private_data.assign(data, data + peer.private_data_len);
    }
    return ExplainEvent(ours, BestKnownPort(*event->id), PeerOf(*event->id));
  });
}

portcap_status portcap_explain_errno(const rdma_cm_id* id, int error) {
  return Guard({}, [&]() -> Result<void> {
    const Error failure = SystemError("complete the call", error);
    const bool has_peer = id != nullptr && id->route.addr.dst_storage.ss_family != AF_UNSPEC;
    return has_peer ? ExplainCommand(failure, BestKnownPort(*id), PeerOf(*id)) : failure;
  });
}

portcap_status portcap_query_port(ibv_context* context, int port, portcap_port* out, size_t size) {
  return Guard({context, out}, [&]() -> Result<void> {
    const std::shared_ptr<const Host> host = PORTCAP_TRY(CurrentHost());
    const Port& row = *PORTCAP_TRY(PortOf(*host, context, port));
    const ReadDepthLimits reads = row.device.read_depth.value_or(ReadDepthLimits{-1, -1});
    const PrivateDataLimits data = PrivateDataLimitsOf(row).value_or(PrivateDataLimits{});
    const std::optional<ArpType> arp_type = ArpTypeOf(row);
    portcap_port facts{.up = IsUp(row, host->links) ? 1 : 0,
                       .arp_type = arp_type ? static_cast<int>(*arp_type) : 0,
                       .gid_type = VerbsGidType(DefaultGidType(row)),
                       .max_reads_outgoing = reads.outgoing,
                       .max_reads_incoming = reads.incoming,
                       .max_connect_data = data.connect,
                       .max_accept_data = data.accept,
                       .max_reject_data = data.reject};
    SetText(facts.name, row.Name());
    SetText(facts.protocol, NameOf(row.protocol));
    SetText(facts.netdev, row.netdev.value_or(""));
    Deliver(facts, out, size);
    return {};
  });
}

portcap_status portcap_has(ibv_context* context, int port, const char* flag, int* answer) {
  return Guard({context, flag, answer}, [&]() -> Result<void> {
    const std::optional<Cap> cap = FromName<Cap>(flag);
    if (!cap) {
      std::vector<std::string> names;
      for (const auto& [known, name] : NamesOf(Cap{})) names.emplace_back(name);
      return Error{.code = ErrorCode::kInvalidArgument,
                   .cause = fmt::format("there is no flag \"{}\"", flag),
                   .remedy = "use one of " + Join(names, ", ")};
    }
    const auto row = PORTCAP_TRY(FixedPort(context, port));
    if (!row->caps.Get(*cap).has_value()) {
      return Error{.code = ErrorCode::kUnavailable,
                   .cause = fmt::format("it is not known whether {} has {}", row->Name(), flag),
                   .remedy = "see why with: portcap ports -v " + ShellQuote(row->Name())};
    }
    *answer = row->Has(*cap) ? 1 : 0;
    return {};
  });
}

portcap_status portcap_find_pkey(ibv_context* context, int port, uint16_t* pkey, int* index) {
  return Guard({context, pkey, index}, [&]() -> Result<void> {
    const auto row = PORTCAP_TRY(CurrentPort(context, port));
    const PkeyEntry* entry = FindPkey(*row, Pkey{*pkey});
    if (entry == nullptr) {
      return Error{.code = ErrorCode::kNoPkey,
                   .cause = fmt::format("{} is not in the partition of {}", row->Name(),
                                        Pkey{*pkey}.ToString()),
                   .remedy = "list its pkeys with: portcap ports -v " + ShellQuote(row->Name())};
    }
    *pkey = entry->pkey.value;
    *index = entry->index;
    return {};
  });
}

portcap_status portcap_route(const sockaddr* destination, const sockaddr* source, portcap_path* out,
                             size_t size) {
  return Guard({destination, out}, [&]() -> Result<void> {
    Deliver(portcap_path{.gid_index = -1, .pkey_index = -1}, out, size);
    const Address to = PORTCAP_TRY(AddressIn(destination));
    std::optional<Address> from;
    if (source != nullptr) from = PORTCAP_TRY(AddressIn(source));
    const Path path = PORTCAP_TRY(Resolve(*PORTCAP_TRY(CurrentHost()), to, from));
    portcap_path found{.port = path.port.number,
                       .gid_index = path.gid ? path.gid->index : -1,
                       .pkey_index = path.pkey_entry ? path.pkey_entry->index : -1,
                       .pkey = path.pkey.value_or(Pkey{}).value,
                       .source = Endpoint{path.source}.ToSockaddr()};
    SetText(found.device, path.port.device.name);
    SetText(found.netdev, path.netdev.value_or(""));
    if (path.gid) std::ranges::copy(path.gid->gid.bytes, found.gid);
    Deliver(found, out, size);
    if (path.obstacle) return *path.obstacle;
    return {};
  });
}

portcap_status portcap_fit_connect(const rdma_cm_id* id, rdma_conn_param* param) {
  return Fit(id, param, HandshakeMessage::kRequest);
}

portcap_status portcap_fit_accept(const rdma_cm_id* id, rdma_conn_param* param) {
  return Fit(id, param, HandshakeMessage::kAccept);
}

portcap_status portcap_fit_read_sink(ibv_context* context, int port, int* access) {
  return Guard({context, access}, [&]() -> Result<void> {
    *access |= ReadSinkAccess(*PORTCAP_TRY(FixedPort(context, port)));
    return {};
  });
}
