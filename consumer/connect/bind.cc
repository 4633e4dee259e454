#include "portcap/consumer/connect/bind.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/consumer/connect/candidates.h"

namespace portcap {
namespace {

constexpr int kMaxBacklog = 0;  // As the CMA reads it.

// The kernel gives EADDRNOTAVAIL both for a foreign address and for a clash with a wildcard.
bool IsForeign(const Host& host, const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  return ip != nullptr && !ip->IsAny() && host.ip && !IsOwnAddress(host, address);
}

Error ExplainListen(Error error, const Endpoint& local, const Host& host) {
  const auto explain = [&](ErrorCode code, std::string_view why, std::string remedy) {
    return Error{code, fmt::format("cannot listen on {}: {}", local.ToString(), why),
                 std::move(remedy), error.os_error};
  };
  if (IsForeign(host, local.address)) {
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

}  // namespace

Result<void> Bind(CmId& id, const Endpoint& local, const Host& host) {
  const auto* ip = std::get_if<IpAddress>(&local.address);
  if (ip != nullptr && ip->IsLinkLocal() && ip->scope == 0) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} is link-local, but names no link", ip->ToString()),
                 .remedy = fmt::format("write it as [{}%NETDEV]:{}", ip->ToString(), local.port)};
  }
  const Result<void> bound = id.Bind(local.ToSockaddr());
  return bound ? bound : ExplainListen(bound.error(), local, host);
}

Result<void> Listen(CmId& id, const Endpoint& local, const Host& host) {
  const Result<void> listening = id.Listen(kMaxBacklog);
  return listening ? listening : ExplainListen(listening.error(), local, host);
}

}  // namespace portcap
