#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "portcap/addr/address.h"
#include "portcap/capabilities/link.h"
#include "portcap/cma/ib/agent.h"
#include "portcap/cma/iwarp/qp_hook.h"
#include "portcap/cma/iwarp/stream.h"

namespace portcap::cma {

// A multicast group, as a subnet administrator describes it.
struct Group {
  Gid gid;
  Pkey pkey;
  std::uint32_t qkey = 0;
  std::uint16_t lid = 0;
  std::uint8_t rate = 0;  // An ibv_rate.
};

// All that lies outside one host's connection manager. No call calls back into it.
class Network {
 public:
  virtual ~Network() = default;

  // ARP or neighbour discovery, for an address that is not the host's own. Empty if none answers.
  virtual std::optional<HardwareAddress> FindNeighbour(const Link& link,
                                                       const IpAddress& next_hop) = 0;

  // The subnet administrator's answers: `wanted` with its blanks filled in. They fail with EINVAL
  // if it refuses, and with ETIMEDOUT if it cannot be reached.
  virtual Result<ib::PathRecord> FindPath(const Port& port, const ib::PathRecord& wanted) = 0;
  virtual Result<Group> FindGroup(const Port& port, const Group& wanted) = 0;  // Qkey 0: any.

  virtual void Send(const Port& port, const ib::Datagram& datagram) = 0;

  // Fails with ECONNREFUSED if the peer is reached and does not listen. If it is not reached, the
  // stream stays silent.
  virtual Result<std::unique_ptr<iwarp::Stream>> Dial(const Port& port, const Endpoint& local,
                                                      const Endpoint& remote) = 0;

  // An id has begun to listen where an iWARP port can hear. On a real network that takes a socket,
  // which lasts as long as the result. An IPv6 wildcard also hears IPv4, unless `one_family`.
  virtual Result<std::shared_ptr<void>> Listen(const Endpoint& /*local*/, bool /*one_family*/) {
    return nullptr;
  }

  virtual std::unique_ptr<iwarp::HeldQp> HoldQp(const Port& port, std::uint32_t number) = 0;
};

}  // namespace portcap::cma
