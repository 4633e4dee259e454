#pragma once

#include <optional>
#include <span>
#include <vector>

#include "portcap/consumer/connect/path_cache.h"
#include "portcap/consumer/options.h"

// From the addresses that a caller gives to those that rdma_cm can use.
namespace portcap {

// One way to try to reach a peer.
struct Candidate {
  Endpoint peer;
  std::optional<Address> source;
  Result<SharedPath> path;  // Or why there is none that can work.
};

// A loopback address stands for the host's own addresses on RDMA ports, and a GID on RoCE for its
// IP address. They come in order of rank, then those over `last_port`, then those with no path.
// Empty only if `peers` is.
std::vector<Candidate> FindCandidates(PathCache& paths, std::span<const Endpoint> peers,
                                      const ConnectionOptions& options,
                                      std::string_view last_port = "");

// The IP address, if this is the GID of a RoCE port of the host. Otherwise the address itself.
Address AsLocalIp(const Host& host, const Address& address);

bool IsLoopback(const Address& address);

// Whether it is an IP address that the host has and can use.
bool IsOwnAddress(const Host& host, const Address& address);

}  // namespace portcap
