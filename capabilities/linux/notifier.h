#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/io/poller.h"
#include "portcap/base/netlink.h"
#include "portcap/capabilities/diff.h"
#include "portcap/capabilities/linux/verbs_access.h"

namespace portcap {

// What has been announced, and so what must be read again.
struct Notices {
  bool network = false;  // Links, addresses, routes or rules.
  bool ports = false;
  std::vector<PortReport> reports;

  bool any() const { return network || ports; }
};

// Hears the kernel's announcements in the calling thread's network namespace: rtnetlink, uevents,
// the RDMA monitor and devices' own events, as far as each is to be had. Not thread-safe.
class Notifier {
 public:
  // Open it before reading the table, so that no change falls between the two.
  static Result<Notifier> Open();

  // Readable while announcements wait. Any thread may poll it.
  int fd() const { return poller_.fd(); }

  // Never waits. If announcements were lost, everything is to be read again.
  Notices Drain();

  // To be called with each table that is read. True if it began to listen to a device, whose
  // changes since that reading it has missed.
  bool Follow(PortsAndLinks now, const VerbsAccess& verbs, Duration timeout);

  // False if some port of that table may change unannounced, and so has to be polled.
  bool hears_all() const { return hears_all_; }

  // Some containers get no uevents, and some drivers cannot remove a device that is open. So call
  // this every second or so, at least while this holds devices. It lets go of those that are being
  // removed, and tells whether the list has changed. It asks no driver.
  bool CheckDevices();
  bool holds_devices() const { return !devices_.empty(); }

 private:
  using DeviceKey = std::pair<std::string, std::optional<int>>;  // Name and index.

  struct LinkState {
    bool running = false;
    std::uint32_t carrier_losses = 0;
  };

  explicit Notifier(Poller poller) : poller_(std::move(poller)) {}

  std::optional<NetlinkListener> Listen(int protocol, std::initializer_list<int> groups);
  bool Listen(const DeviceKey& device, const VerbsAccess& verbs, Duration timeout);
  void ReachRdma();
  bool Watch(int fd);
  void Release(const std::function<bool(const DeviceKey&, DeviceListener&)>& unwanted);
  void LearnLinks();
  void OnLink(ByteView message, Notices& notices);

  Poller poller_;
  std::optional<NetlinkListener> rtnetlink_;
  std::optional<NetlinkListener> uevents_;
  std::optional<NetlinkListener> monitor_;
  std::optional<Netlink> nldev_;
  std::map<DeviceKey, std::unique_ptr<DeviceListener>> devices_;
  std::vector<DeviceKey> listed_;

  std::map<int, LinkState> links_;              // By index, as last announced.
  std::map<std::string, int> carrier_of_port_;  // From a port's name to a link's index.
  bool hears_all_ = false;
};

}  // namespace portcap
