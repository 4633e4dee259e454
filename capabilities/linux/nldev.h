#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/netlink.h"
#include "portcap/capabilities/port.h"

// The kernel's RDMA netlink interface. No query here needs privilege.
namespace portcap::nldev {

struct DeviceInfo {
  int index = 0;
  std::string name;
  int last_port = 0;
  std::optional<NodeType> node_type;
  std::optional<Guid> node_guid;
  std::optional<std::string> firmware;
  std::optional<std::string> first_port_protocol;
};

struct PortInfo {
  std::optional<PortState> state;
  std::optional<PhysicalState> physical_state;
  std::optional<int> lid;
  std::optional<int> sm_lid;
  std::optional<std::string> netdev;
};

struct VerbsNode {
  std::string name;  // Under /dev/infiniband.
  std::optional<std::string> driver;
};

Result<Netlink> Open();

// Sockets to be used again. A thread that hangs with one holds up no other. Thread-safe.
class SocketPool {
 public:
  // Calls `query` with a socket, and returns its Result.
  template <typename Query>
  std::invoke_result_t<Query, Netlink&> With(Query query) {
    Netlink socket = PORTCAP_TRY(Take());
    auto answer = query(socket);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(socket));
    return answer;
  }

 private:
  Result<Netlink> Take();

  std::mutex mutex_;
  std::vector<Netlink> idle_;  // Guarded by mutex_.
};

// Answered from memory, so safe while a device's firmware is wedged. The list comes a device at a
// time, and if one that it has named is removed meanwhile, another is left out.
Result<std::vector<DeviceInfo>> ListDevices(Netlink& socket);
Result<VerbsNode> FindVerbsNode(Netlink& socket, int device_index);

// Asks the driver, and may hang with it.
Result<PortInfo> QueryPort(Netlink& socket, int device_index, int port);

}  // namespace portcap::nldev
