#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/io/timer_queue.h"
#include "portcap/cma/ib/agent.h"
#include "portcap/cma/network.h"
#include "portcap/cma/port_numbers.h"
#include "portcap/cma/settings.h"

namespace portcap::cma {

class Id;

// A port asks the subnet administrator once for each of these, and its ids share the answer.
struct GroupKey {
  Gid gid;
  bool send_only = false;

  auto operator<=>(const GroupKey&) const = default;
};

using GroupQkeys = std::multimap<GroupKey, std::uint32_t>;  // One for each membership.

// A port that has a connection manager. It stays where it is while the table changes.
struct CmPort {
  Port port;
  DeviceSettings settings;
  std::unique_ptr<ib::Agent> agent;              // With `ib_cm`.
  std::vector<std::unique_ptr<ib::Id>> listens;  // One for each port space.

  // Memberships may outlive the port.
  std::shared_ptr<GroupQkeys> groups = std::make_shared<GroupQkeys>();
};

// What the ids of one host share.
struct HostContext {
  TimerQueue& timer_queue;
  Network& network;
  const Settings settings;
  std::shared_ptr<const Host> host;
  std::mt19937_64 random;
  PortNumbers numbers{settings.first_ephemeral_port, settings.last_ephemeral_port, random()};

  std::vector<std::unique_ptr<CmPort>> cm_ports;  // In order of registration.

  std::uint64_t ids_made = 0;
  std::map<std::uint64_t, Id*> ids;             // Oldest first.
  std::multimap<std::uint16_t, Id*> listeners;  // By port number, the last bound first.

  bool Has(Quirk quirk) const { return settings.quirks.Has(quirk); }

  // Null if there is none.
  CmPort* FindCmPort(std::string_view name) const {
    for (const auto& cm_port : cm_ports) {
      if (cm_port->port.Name() == name) return cm_port.get();
    }
    return nullptr;
  }
};

}  // namespace portcap::cma
