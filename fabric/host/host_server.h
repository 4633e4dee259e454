#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "portcap/base/io/poller.h"
#include "portcap/fabric/host/host_set.h"
#include "portcap/fabric/host/netlink_socket.h"
#include "portcap/fabric/host/request.h"
#include "portcap/fabric/hub/hub.h"

namespace portcap::fabric::host {

// Shows each host of a hub's fabric as Linux would, through files, namespaces and netlink. It
// answers Requests on a thread of its own, and never waits for a process. Thread-safe.
class HostServer final : private FaultObserver {
 public:
  // The description and the hub outlive it. `warn` may be called from any thread.
  static Result<std::unique_ptr<HostServer>> Start(const Directory& run,
                                                   const Description& description,
                                                   Networking networking, Hub& hub, OnWarning warn);
  ~HostServer() override;

  // Whether any process has looked at RDMA devices through sysfs or netlink.
  bool devices_read() const { return devices_read_; }

 private:
  struct Client {
    Fd connection;
    std::size_t host = 0;
    int protocol = 0;
    std::optional<NetlinkSocket> netlink;  // Empty until it has made its Request.
  };

  HostServer(const Description& description, Hub& hub, HostSet hosts, Poller poller)
      : description_(description),
        hub_(hub),
        poller_(std::move(poller)),
        hosts_(std::move(hosts)) {}

  Result<void> Listen(const std::filesystem::path& path);
  void Run();
  void Accept();
  void RefreshCounters();

  // These are false once the client is done with.
  bool Serve(Client& client, std::uint32_t events);
  bool Grant(Client& client, const Request& request);
  void AnswerNetlink(Client& client, ByteView datagram);

  void OnHostChanged(std::size_t host, std::shared_ptr<const Host> now, bool silent) override;
  void OnWireChanged(std::size_t wire, const Faults& faults) override;

  const Description& description_;
  Hub& hub_;
  const Poller poller_;
  Fd listener_, spare_, stop_, tick_;
  std::thread thread_;
  std::atomic<bool> devices_read_ = false;

  std::mutex mutex_;  // The hub calls us with its own lock held, so this is never held to call it.
  HostSet hosts_;     // Guarded by mutex_.
  std::map<int, Client> clients_;  // Likewise, though only our thread adds or removes one.
};

}  // namespace portcap::fabric::host
