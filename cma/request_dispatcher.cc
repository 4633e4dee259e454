#include "portcap/cma/request_dispatcher.h"

#include <algorithm>
#include <cerrno>

#include "portcap/addr/routing.h"
#include "portcap/base/errno_error.h"
#include "portcap/cma/attach.h"
#include "portcap/wire/ib/ip_header.h"

namespace portcap::cma {
namespace {

// A listener that is bound to one port hears all ports of that device, and refuses the others.
bool OnDeviceOf(const CmPort& cm_port, const Addressing& listener) {
  return listener.cm_port == nullptr ||
         listener.cm_port->port.device.name == cm_port.port.device.name;
}

// The listeners on a port number that this CM port's requests could be for.
std::vector<Id*> ListenersAt(const HostContext& context, const CmPort& cm_port,
                             std::uint16_t number) {
  std::vector<Id*> found;
  for (auto [entry, end] = context.listeners.equal_range(number); entry != end; ++entry) {
    const Addressing& ends = entry->second->ends();
    const bool usable = !ends.source.Is(Family::kIb) || cm_port.port.Has(Cap::kAfIb);
    if (usable && OnDeviceOf(cm_port, ends)) found.push_back(entry->second);
  }
  return found;
}

// As a TCP socket that is bound to the listener's address would.
bool TcpHears(const Addressing& listener, const IpAddress& local) {
  const SocketAddress& bound = listener.source;
  if (bound.Is(Family::kIb)) return false;
  if (!bound.IsAny()) return bound.ip().WithScope(0) == local.WithScope(0);
  return bound.Is(local.family) || (bound.Is(Family::kInet6) && !listener.one_family);
}

// A REQ or a SIDR_REQ, as rdma_cm reads it.
struct IbRequest {
  std::uint64_t service_id = 0;
  QpType qp_type = QpType::kUd;
  Parameters peer;
  ib::PathRecord path;
  std::optional<ib::IpHeader> header;
  const Link* link = nullptr;  // With a header.
};

QpType QpTypeOf(ib::Transport transport) {
  switch (transport) {
    case ib::Transport::kRc:
      return QpType::kRc;
    case ib::Transport::kUc:
      return QpType::kUc;
    case ib::Transport::kXrc:
      return QpType::kXrcReceive;
    default:
      return QpType::kAny;
  }
}

IbRequest Read(const ib::Req& req, const ib::PathRecord& path) {
  return {.service_id = req.service_id,
          .qp_type = QpTypeOf(req.transport),
          .peer = {.qp_number = req.qp_number,
                   .responder_resources = req.initiator_depth,
                   .initiator_depth = req.responder_resources,
                   .retry_count = req.retry_count,
                   .rnr_retry_count = req.rnr_retry_count,
                   .flow_control = req.flow_control,
                   .srq = req.srq,
                   .ece = req.ece,
                   .private_data = req.private_data},
          .path = path};
}

IbRequest Read(const ib::SidrReq& req, const ib::PathRecord& path) {
  IbRequest request{
      .service_id = req.service_id, .peer = {.private_data = req.private_data}, .path = path};
  request.path.pkey = req.pkey;
  return request;
}

// On Ethernet the receiving GID names the link. On InfiniBand the partition does, and the address
// settles a tie.
const Link* ArrivalLink(const Host& host, const Port& port, const IbRequest& request) {
  if (!port.Has(Cap::kTechIb)) {
    return request.path.netdev ? FindLink(host.links, *request.path.netdev) : nullptr;
  }
  std::vector<const Link*> links;
  for (const std::string& name : port.netdevs) {
    const Link* link = FindLink(host.links, name);
    const std::optional<Pkey> pkey = link != nullptr ? IpoibPkey(*link) : std::nullopt;
    if (pkey && pkey->partition() == request.path.pkey.partition()) links.push_back(link);
  }
  if (links.size() == 1) return links.front();
  const std::vector<const Link*> owners = FindOwners(host, request.header->receiver);
  const auto owner = std::ranges::find_first_of(links, owners);
  return owner == links.end() ? nullptr : *owner;
}

// False if the request could not be answered.
bool ReadIpHeader(const Host& host, const Port& port, IbRequest& request) {
  if (!ib::IpHeader::HasKnownVersion(request.peer.private_data)) return false;
  request.header = ib::IpHeader::Decode(request.peer.private_data);
  if (!request.header) return true;
  request.link = ArrivalLink(host, port, request);
  return request.link != nullptr && RoutesBack(host, *request.link, request.header->receiver,
                                               std::get<IpAddress>(request.header->sender.address));
}

bool IbHears(const Addressing& listener, const CmPort& cm_port, const IbRequest& request) {
  const SocketAddress& bound = listener.source;
  if (!request.header) {
    return bound.Is(Family::kIb) && (listener.cm_port == nullptr || listener.cm_port == &cm_port);
  }
  const IpAddress& local = request.header->receiver;
  if (local.IsLinkLocal() && listener.cm_port != nullptr && listener.link != 0 &&
      listener.link != request.link->index) {
    return false;
  }
  if (bound.Is(Family::kIb)) return true;
  if (!bound.IsUnspecific()) return bound.ip().WithScope(0) == local;
  return bound.Is(local.family) || !listener.one_family;
}

SocketAddress AfIbAddress(const Gid& gid, const ib::PathRecord& path) {
  SocketAddress address = SocketAddress::Any(Family::kIb);
  address.SetGid(gid);
  address.SetPkey(path.pkey);
  address.SetFlowInfo(path.flow_label);
  return address;
}

// The new id is of its listener's family. An IP one has the header taken off its private data.
Addressing AddressingOf(const Addressing& listener, IbRequest& request) {
  const bool lookup = request.qp_type == QpType::kUd;
  Addressing ends{.space = listener.space, .qp_type = request.qp_type};
  if (!listener.source.Is(Family::kIb)) {
    const auto port = static_cast<std::uint16_t>(request.service_id);
    ends.source = SocketAddress({request.header->receiver, port});
    ends.destination = SocketAddress(request.header->sender);
    Bytes& data = request.peer.private_data;
    data.erase(data.begin(), data.begin() + ib::IpHeader::kSize);
  } else if (lookup) {
    ends.source = listener.source;
    ends.destination = SocketAddress::Any(Family::kIb);
  } else {
    ends.source = AfIbAddress(request.path.local_gid, request.path);
    ends.source.SetService({request.service_id, ib::Id::kFullMask});
    ends.destination = AfIbAddress(request.path.remote_gid, request.path);
  }
  if (request.link != nullptr) UseLink(ends, *request.link);
  if (request.link == nullptr) UseIbAddress(ends, ends.source.ib());
  if (!lookup) {
    ends.remote_gid = request.path.remote_gid;
    ends.route = {.path = request.path, .service_id = request.service_id};
  }
  return ends;
}

void RefuseService(ib::Id& id, QpType qp_type) {
  std::ignore = qp_type == QpType::kUd
                    ? id.SendSidrRep({.status = ib::SidrStatus::kUnsupported})
                    : id.SendRej({.reason = ib::RejectReason::kInvalidServiceId});
}

}  // namespace

bool UsesTcp(const HostContext& context, const Addressing& ends) {
  return !ends.source.Is(Family::kIb) &&
         std::ranges::any_of(context.cm_ports, [&](const auto& each) {
           return each->port.Has(Cap::kIwCm) && OnDeviceOf(*each, ends);
         });
}

Result<void> CheckTcpBind(const HostContext& context, const Addressing& ends) {
  if (ends.source.Is(Family::kIb)) return {};
  for (const auto& cm_port : context.cm_ports) {
    if (!cm_port->port.Has(Cap::kIwCm) || !OnDeviceOf(*cm_port, ends)) continue;
    if (ends.source.ip().IsLinkLocal() && ends.source.scope() == 0) {
      return ErrnoError(EINVAL, "TCP needs the scope of a link-local source");
    }
    if (!ends.source.IsUnspecific() && FindOwners(*context.host, ends.source.ip()).empty()) {
      return ErrnoError(EADDRNOTAVAIL, "TCP cannot use an address that is not this host's");
    }
    for (const Id* id : ListenersAt(context, *cm_port, ends.source.port())) {
      const Addressing& other = id->ends();
      if (TcpHears(other, ends.source.ip()) || TcpHears(ends, other.source.ip())) {
        return ErrnoError(EADDRINUSE, "a listener in another port space has that TCP port");
      }
    }
  }
  return {};
}

// Each early return drops the request's id, which refuses the peer as a program would.
void RequestDispatcher::OnIbRequest(CmPort& cm_port, ib::Request heard) {
  IbRequest request =
      std::visit([&](const auto& message) { return Read(message, heard.path); }, heard.message);
  std::vector<Id*> listeners =
      ListenersAt(context_, cm_port, static_cast<std::uint16_t>(request.service_id));
  std::erase_if(listeners, [&](const Id* id) {
    return id->ends().ServiceOf(id->ends().source) != request.service_id;
  });
  if (listeners.empty()) return RefuseService(*heard.id, request.qp_type);
  if (!ReadIpHeader(*context_.host, cm_port.port, request)) return;

  const auto found = std::ranges::find_if(
      listeners, [&](const Id* id) { return IbHears(id->ends(), cm_port, request); });
  if (found == listeners.end()) return;
  Id& listener = **found;
  const QpType wanted = listener.ends().qp_type;
  if (wanted != QpType::kAny && wanted != request.qp_type) return;

  Addressing ends = AddressingOf(listener.ends(), request);
  if (!AttachTo(cm_port, context_, ends)) return;
  if (listener.room_ == 0) return heard.id->Ignore();

  auto id = std::make_unique<Id>(context_, std::move(ends));
  id->handshake_ = AnswerOverIb(id->LendToHandshake(), std::move(heard.id));
  HandOver(listener, std::move(id), std::move(request.peer));
}

Id* RequestDispatcher::FindTcpListener(const CmPort& cm_port, const Endpoint& local) const {
  const auto& address = std::get<IpAddress>(local.address);
  for (Id* id : ListenersAt(context_, cm_port, local.port)) {
    // A wildcard's socket is tied to the port's netdev, so the loopback link does not reach it.
    if (address.IsLoopback() && id->ends().source.IsAny()) continue;
    if (TcpHears(id->ends(), address)) return id;
  }
  return nullptr;
}

bool RequestDispatcher::Listens(const CmPort& cm_port, const Endpoint& local) const {
  return cm_port.port.Has(Cap::kIwCm) && FindTcpListener(cm_port, local) != nullptr;
}

void RequestDispatcher::OnStream(CmPort& cm_port, const Endpoint& local, const Endpoint& remote,
                                 std::unique_ptr<iwarp::Stream> stream) {
  if (!Listens(cm_port, local)) return;
  const auto entry = callers_.insert(
      callers_.end(), {&cm_port, local, remote, NewIwarpConnection(context_, cm_port)});
  entry->connection->SetHandler([this, entry](const iwarp::Event& event) {
    Caller caller = std::move(*entry);
    callers_.erase(entry);
    if (event.type == iwarp::Event::Type::kRequest) OnIwarpRequest(std::move(caller), event);
  });
  entry->connection->AwaitRequest(std::move(stream));
}

// Each early return drops the connection, which rejects the peer.
void RequestDispatcher::OnIwarpRequest(Caller caller, const iwarp::Event& request) {
  Id* listener = FindTcpListener(*caller.cm_port, caller.local);
  if (listener == nullptr || listener->room_ == 0) return;
  Addressing ends{.source = SocketAddress(caller.local),
                  .destination = SocketAddress(caller.remote)};
  const bool dual_stack = !listener->ends().source.Is(ends.source.family());
  if (dual_stack && context_.Has(Quirk::kNoDualStackOnIwarp)) return;
  if (!LocateSource(*context_.host, ends) || !AttachTo(*caller.cm_port, context_, ends)) return;

  Parameters peer = ParametersOf(request, caller.cm_port->port.device);
  auto id = std::make_unique<Id>(context_, std::move(ends));
  id->handshake_ = AnswerOverIwarp(id->LendToHandshake(), std::move(caller.connection));
  HandOver(*listener, std::move(id), std::move(peer));
}

void RequestDispatcher::HandOver(Id& listener, std::unique_ptr<Id> id, Parameters peer) {
  id->state_ = Id::State::kConnecting;
  --listener.room_;
  listener.on_request_(std::move(id),
                       {.type = CmEventType::kConnectRequest, .peer = std::move(peer)});
}

void RequestDispatcher::Close(const CmPort& cm_port) {
  callers_.remove_if([&](const Caller& caller) { return caller.cm_port == &cm_port; });
}

}  // namespace portcap::cma
