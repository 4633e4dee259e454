#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <utility>

#include "portcap/cma/ib/agent.h"
#include "portcap/cma/ib/connection.h"
#include "portcap/cma/ib/listeners.h"

namespace portcap::ib {

// What the ids of one agent share.
struct AgentState {
  // By a device and a number that is unique on it.
  using ByPeer = std::map<std::pair<Guid, std::uint32_t>, Connection*>;

  Guid guid() const { return port.device.node_guid.value_or(Guid{}); }

  std::pair<std::unique_ptr<Id>, Connection&> Create();

  // Sends as the port would: from its own LID and with its own pkey, or not at all without one.
  void Send(PathRecord path, const Mad& mad) const;

  TimerQueue& timer_queue;
  Port port;
  std::function<void(const Datagram&)> send;
  Agent::Options options;

  std::uint32_t transaction_prefix = 0;
  std::uint32_t last_id = 0;

  std::size_t lingering = 0;  // Connections in timewait whose id has been destroyed.

  Listeners listeners;
  ByPeer by_peer_id;
  ByPeer by_peer_qp;
  std::set<Connection::LookupKey> lookups;                    // SIDR_REQs that await their answer.
  std::unordered_map<std::uint32_t, Connection> connections;  // By local id.
};

}  // namespace portcap::ib
