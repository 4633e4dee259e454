#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/fabric/fabric.h"
#include "portcap/fabric/fault_observer.h"
#include "portcap/fabric/hub/hub_options.h"
#include "portcap/fabric/hub/qp_resource.h"
#include "portcap/fabric/packet_buffer.h"
#include "portcap/fabric/traffic.h"

namespace portcap::fabric {

// What a process is told that comes when there is no descriptor for it.
Error OutOfDescriptors();

// Serves a fabric in real time to processes, each over one Unix socket, on a thread of its own.
// It carries only the packets for which it cannot grant a ring. Thread-safe. Destroying it is to
// them as the removal of every device.
//
// It never waits for a process. One that breaks the protocol is dropped. One that does not read
// loses datagrams first, then its iWARP connections, and at last its socket.
class Hub {
 public:
  static Result<std::unique_ptr<Hub>> Start(Fabric fabric, HubOptions options = {});
  ~Hub();

  // Takes processes of this user, and root's, at a new socket, which goes with the hub.
  Result<void> ListenAt(const std::filesystem::path& socket);

  // A socket for Attachment::Open, within this process.
  Result<Fd> Connect();

  // How many have ever attached to a host.
  std::size_t attached() const;

  // Whether any host has an rdma_cm listener.
  bool HasListener() const;

  // Whether that process is connected now.
  bool Serves(pid_t process) const;

  // Returns once all has been carried out that was sent by processes that have ended.
  void CatchUp() const;

  std::vector<WireTraffic> Traffic() const;

  // A host is known by its place in the description.
  std::map<std::size_t, HostCounters> Counters() const;
  std::vector<QpResource> QpsOn(std::size_t host) const;

  // As Network's.
  void SetObserver(FaultObserver* observer);

  // Makes room for packets where they reach a process without being copied. It is thread-safe, and
  // may outlive the hub.
  std::function<PacketBuffer(std::size_t)> MakeAllocator();

 private:
  class Loop;

  explicit Hub(std::unique_ptr<Loop> loop);

  const std::unique_ptr<Loop> loop_;
};

}  // namespace portcap::fabric
