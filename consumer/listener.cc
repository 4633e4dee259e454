#include "portcap/consumer/listener.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/addr/lookup.h"
#include "portcap/base/text.h"
#include "portcap/consumer/handshake.h"

namespace portcap {
namespace {

constexpr int kLargestBacklog = 0;  // As the CMA reads it.

// The kernel gives EADDRNOTAVAIL both for a foreign address and for a clash with a wildcard.
bool IsForeign(const Host& host, const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  if (ip == nullptr || ip->IsAny() || !host.ip) return false;
  return std::ranges::none_of(host.ip->addresses, [&](const LocalAddress& local) {
    return !local.tentative && local.prefix.address == ip->WithScope(0);
  });
}

Error ExplainListen(Error error, const Endpoint& local, HostSource& source) {
  const auto explain = [&](ErrorCode code, std::string_view why, std::string remedy) {
    return Error{code, fmt::format("cannot listen on {}: {}", local.ToString(), why),
                 std::move(remedy), error.os_error};
  };
  const Result<std::shared_ptr<const Host>> host = source.Current();
  if (host && IsForeign(**host, local.address)) {
    return explain(ErrorCode::kAddressNotLocal, "it is not an address of this host",
                   "choose one that `ip address` lists, or leave the address out");
  }
  switch (error.os_error) {
    case EADDRINUSE:
    case EADDRNOTAVAIL:
      return explain(ErrorCode::kAddressInUse, "the port is taken",
                     "choose another; `rdma resource show cm_id` and `ss -ltp` show who has it");
    case ENODEV:
    case EAFNOSUPPORT:
      return explain(ErrorCode::kNoRdmaPort, "no RDMA port serves that address",
                     "choose an address on a netdev that `portcap ports` lists");
    case EACCES:
      return explain(ErrorCode::kSystem, "ports below 1024 need CAP_NET_BIND_SERVICE",
                     "choose a higher port");
    default:
      return explain(error.code, error.cause, error.remedy);
  }
}

// The kernel would take a loopback address, and then no request could ever arrive.
Result<void> CheckListenable(const Endpoint& local) {
  const auto* ip = std::get_if<IpAddress>(&local.address);
  if (ip != nullptr && ip->IsLoopback()) {
    return Error{
        .code = ErrorCode::kNoRdmaPort,
        .cause = fmt::format("rdma_cm cannot connect to {}, a loopback address", ip->ToString()),
        .remedy = fmt::format("listen on :{}, or on an RDMA port's address", local.port)};
  }
  if (ip != nullptr && ip->IsLinkLocal() && ip->scope == 0) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} is link-local, but names no link", ip->ToString()),
                 .remedy = fmt::format("write it as [{}%NETDEV]:{}", ip->ToString(), local.port)};
  }
  return {};
}

}  // namespace

Result<Connection, ConnectError> Request::Accept(const ConnectionOptions& options) && {
  CmId id = std::move(id_);
  PORTCAP_TRY(CheckPrivateData(path_, Message::kAccept, options.private_data));
  const Deadline deadline(options.timeout, *environment_.clock);
  return Handshake(std::move(id), std::move(path_), peer_, deadline, environment_)
      .Accept(offer_, options);
}

Result<void> Request::Reject(ByteView private_data) && {
  CmId id = std::move(id_);
  PORTCAP_TRY(CheckPrivateData(path_, Message::kReject, private_data));
  return id.Reject(private_data);
}

Result<Listener> Listener::Open(std::string_view local, const Environment& environment) {
  const std::shared_ptr<const Host> host = PORTCAP_TRY(environment.host->Current());
  return Open(PORTCAP_TRY(LookUpEndpoint(local, host->links)), environment);
}

Result<Listener> Listener::Open(std::span<const Endpoint> locals, const Environment& environment) {
  // The number that the first address is given may be taken for another, or in TCP, which siw
  // needs.
  const int tries = std::ranges::count(locals, 0, &Endpoint::port) == std::ssize(locals) ? 16 : 1;
  for (int i = 1;; ++i) {
    Result<Listener> listener = OpenOnce(locals, environment);
    if (listener || listener.error().code != ErrorCode::kAddressInUse || i == tries)
      return listener;
  }
}

Result<Listener> Listener::OpenOnce(std::span<const Endpoint> locals,
                                    const Environment& environment) {
  Listener listener(environment);
  listener.channel_ = PORTCAP_TRY(environment.channels->Open());
  Error failure{.code = ErrorCode::kInvalidArgument,
                .cause = "there is no address to listen on",
                .remedy = "give at least one"};
  for (const Endpoint& local : locals) {
    const Result<void> added = listener.Add(local);
    if (added) continue;
    failure = added.error();
    const bool not_served =
        failure.code == ErrorCode::kNoRdmaPort || failure.code == ErrorCode::kAddressNotLocal;
    if (!not_served) return failure;
  }
  if (listener.ids_.empty()) return failure;
  return listener;
}

Result<void> Listener::Add(Endpoint local) {
  PORTCAP_TRY(CheckListenable(local));
  if (local.port == 0 && !endpoints_.empty()) local.port = endpoints_.front().port;
  CmId id = PORTCAP_TRY(CmId::Create(channel_));
  // One id for each family: siw cannot take IPv4 requests on an IPv6 wildcard.
  PORTCAP_TRY(id.RestrictToFamily());
  Result<void> listening = id.Bind(local.ToSockaddr());
  if (listening) listening = id.Listen(kLargestBacklog);
  if (!listening) return ExplainListen(listening.error(), local, *environment_.host);
  const CmBinding binding = PORTCAP_TRY(id.QueryBinding());
  endpoints_.push_back(Endpoint::FromSockaddr(binding.source).value_or(local));
  ids_.push_back(std::move(id));
  return {};
}

Result<Request> Listener::AwaitRequest(Duration timeout) {
  const Deadline deadline(timeout, *environment_.clock);
  while (const std::optional<CmEvent> event = PORTCAP_TRY(AwaitEvent(*channel_, deadline))) {
    if (event->type == CmEventType::kConnectRequest) {
      Result<Request> request = TakeRequest(*event);
      if (request) return request;
      Error error = request.error();
      error.code = ErrorCode::kRejected;
      error.cause = "a request had to be refused: " + error.cause;
      return error;
    }
    if (event->type == CmEventType::kDeviceRemoval) {
      return Error{.code = ErrorCode::kDeviceRemoved,
                   .cause = "a device that the listener was bound to was removed",
                   .remedy = "listen again; a wildcard address survives this"};
    }
  }
  return Error{.code = ErrorCode::kTimedOut,
               .cause = fmt::format("no request came within {}", FormatDuration(timeout)),
               .remedy = "start a client, or wait longer"};
}

Result<Request> Listener::TakeRequest(const CmEvent& event) {
  Request request(CmId::Adopt(channel_, event), environment_);
  // A channel of its own lets the connection be waited on apart from the listener.
  PORTCAP_TRY(request.id_.MigrateTo(PORTCAP_TRY(environment_.channels->Open())));
  const CmBinding binding = PORTCAP_TRY(request.id_.QueryBinding());
  const std::shared_ptr<const Host> host = PORTCAP_TRY(environment_.host->Current());
  request.path_ = PORTCAP_TRY(PathOf(*host, binding));
  request.peer_ = *Endpoint::FromSockaddr(binding.destination);
  request.offer_ = event.parameters;
  return request;
}

}  // namespace portcap
