#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/addr/host.h"
#include "portcap/base/result.h"

namespace portcap {

// Why a port, or one GID of it, was not chosen.
struct Rejection {
  std::string port;
  std::optional<int> gid_index;
  std::string reason;

  bool operator==(const Rejection&) const = default;
};

// What rdma_cm uses to reach one destination. An empty field does not apply.
struct Path {
  Port port;
  std::optional<std::string> netdev;
  Address source;
  Address destination;
  std::optional<IpAddress> gateway;
  std::optional<GidEntry> gid;
  std::optional<Pkey> pkey;             // As it goes into the path record.
  std::optional<PkeyEntry> pkey_entry;  // The port's own entry, which holds the true membership.

  // rdma_cm picks this path all the same, but cannot connect over it: the port is down, say.
  std::optional<Error> obstacle;
  std::vector<std::string> warnings;
  std::vector<Rejection> rejected;

  bool operator==(const Path&) const = default;
};

struct NoPath : Error {
  std::vector<Rejection> rejected;
};

// The choice that Linux's rdma_cm makes on this host. A pure function: it reads and sends nothing.
Result<Path, NoPath> Resolve(const Host& host, const Address& destination,
                             const std::optional<Address>& source = std::nullopt);

}  // namespace portcap
