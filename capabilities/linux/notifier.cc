#include "portcap/capabilities/linux/notifier.h"

#include <net/if.h>
// It has IFF_LOWER_UP, and has to follow the C library's.
#include <linux/if.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "portcap/base/blocking_io.h"
#include "portcap/base/watchdog.h"
#include "portcap/capabilities/diff.h"
#include "portcap/capabilities/linux/nldev.h"
#include "portcap/capabilities/linux/read_links.h"

namespace portcap {
namespace {

constexpr int kKernelUevents = 1;
constexpr int kRdmaMonitor = 4;  // Since Linux 6.12, so newer than the oldest headers.

// Also infiniband_verbs, which goes first when a device is removed.
bool IsRdmaUevent(ByteView uevent) {
  const std::string_view text(reinterpret_cast<const char*>(uevent.data()), uevent.size());
  return text.find("SUBSYSTEM=infiniband") != std::string_view::npos;
}

}  // namespace

Result<Notifier> Notifier::Open() {
  Notifier notifier(PORTCAP_TRY(Poller::Create()));
  notifier.rtnetlink_ = notifier.Listen(
      NETLINK_ROUTE, {RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE,
                      RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV6_RULE, RTNLGRP_NEXTHOP});
  notifier.uevents_ = notifier.Listen(NETLINK_KOBJECT_UEVENT, {kKernelUevents});
  notifier.ReachRdma();
  notifier.LearnLinks();
  notifier.CheckDevices();
  return notifier;
}

Notices Notifier::Drain() {
  Notices notices;
  const auto on_route = [&](ByteView datagram) {
    notices.network = true;
    for (const auto& [type, message] : MessagesIn(datagram)) {
      // A bridge announces its ports with the same types, under a family of its own.
      const auto link = Load<ifinfomsg>(message);
      if (link.ifi_family != AF_UNSPEC) continue;
      if (type == RTM_NEWLINK) OnLink(message, notices);
      if (type == RTM_DELLINK) links_.erase(link.ifi_index);
    }
  };
  if (rtnetlink_ && !rtnetlink_->Drain(on_route)) {
    notices.network = notices.ports = true;
    LearnLinks();
  }

  bool devices = false;
  const auto on_uevent = [&](ByteView uevent) { devices |= IsRdmaUevent(uevent); };
  if (uevents_ && !uevents_->Drain(on_uevent)) devices = true;
  if (monitor_ && !monitor_->Drain([&](ByteView) { devices = true; })) devices = true;
  if (devices) {
    notices.ports = true;
    ReachRdma();
    CheckDevices();
  }

  Release([&](const DeviceKey&, DeviceListener& listener) {
    if (!WaitReadable({listener.fd()}, Deadline({})).value_or(std::nullopt)) return false;
    notices.ports = true;
    std::vector<PortReport> reports;
    const bool alive = listener.Drain(reports);
    // Two accounts of one flap would make two flaps.
    for (PortReport& report : reports) {
      if (!carrier_of_port_.contains(report.port)) notices.reports.push_back(std::move(report));
    }
    return !alive;
  });
  return notices;
}

// An Ethernet port follows its netdev, so its device is not held open. That matters for rxe and
// siw, which cannot be removed while anyone does.
bool Notifier::Follow(PortsAndLinks now, const VerbsAccess& verbs, Duration timeout) {
  hears_all_ = rtnetlink_ && (uevents_ || nldev_) && now.table.unread.empty();
  carrier_of_port_.clear();
  std::set<DeviceKey> wanted;
  for (const Port& port : now.table.ports) {
    const Link* carrier = CarrierOf(port, now.links);
    if (carrier != nullptr) carrier_of_port_[port.Name()] = carrier->index;
    if (port.device.can_open != true || port.device.timed_out || !verbs.listen) {
      hears_all_ = false;
    } else if (carrier == nullptr) {
      wanted.emplace(port.device.name, port.device.index);
    }
  }
  Release([&](const DeviceKey& device, DeviceListener&) { return !wanted.contains(device); });
  bool began = false;
  for (const DeviceKey& device : wanted) {
    if (devices_.contains(device)) continue;
    if (Listen(device, verbs, timeout)) {
      began = true;
    } else {
      hears_all_ = false;
    }
  }
  return began;
}

bool Notifier::CheckDevices() {
  if (!nldev_) return false;
  std::vector<DeviceKey> listed;
  for (const nldev::DeviceInfo& info : nldev::ListDevices(*nldev_).value_or({})) {
    listed.emplace_back(info.name, info.index);
  }
  Release([&](const DeviceKey& device, DeviceListener&) {
    return std::ranges::count(listed, device) == 0;
  });
  return std::exchange(listed_, listed) != listed;
}

// A kernel that lacks RDMA runs modprobe at each try, so this waits for a sign that it has come.
void Notifier::ReachRdma() {
  if (nldev_) return;
  Result<Netlink> socket = nldev::Open();
  if (!socket) return;
  nldev_ = *std::move(socket);
  monitor_ = Listen(NETLINK_RDMA, {kRdmaMonitor});
}

std::optional<NetlinkListener> Notifier::Listen(int protocol, std::initializer_list<int> groups) {
  Result<NetlinkListener> listener = NetlinkListener::Open(protocol, groups);
  if (!listener || !Watch(listener->fd())) return std::nullopt;
  return *std::move(listener);
}

// Without nldev's list there might be no word of the device's removal, so it is not held.
bool Notifier::Listen(const DeviceKey& device, const VerbsAccess& verbs, Duration timeout) {
  if (!nldev_ || !device.second) return false;
  auto opened =
      AskWithin(timeout, [listen = verbs.listen, name = device.first] { return listen(name); });
  if (!opened || !*opened) return false;
  std::unique_ptr<DeviceListener> listener = **std::move(opened);
  if (!listener || !Watch(listener->fd())) return false;
  devices_[device] = std::move(listener);
  return true;
}

bool Notifier::Watch(int fd) { return static_cast<bool>(poller_.Add(fd)); }

void Notifier::Release(const std::function<bool(const DeviceKey&, DeviceListener&)>& unwanted) {
  std::erase_if(devices_, [&](const auto& held) {
    if (!unwanted(held.first, *held.second)) return false;
    poller_.Remove(held.second->fd());
    return true;
  });
}

void Notifier::LearnLinks() {
  links_.clear();
  Result<Netlink> socket = Netlink::Open(NETLINK_ROUTE);
  if (!socket) return;
  Notices none;
  for (const Bytes& message : DumpLinks(*socket).value_or({})) OnLink(message, none);
}

void Notifier::OnLink(ByteView message, Notices& notices) {
  const auto header = Load<ifinfomsg>(message);
  const Attributes attributes = AttributesAfter<ifinfomsg>(message);
  // The bond looks the same afterwards, but its GIDs are in other slots or on another port.
  notices.ports |= attributes.Get<std::uint32_t>(IFLA_EVENT) == IFLA_EVENT_BONDING_FAILOVER;
  const auto losses = attributes.Get<std::uint32_t>(IFLA_CARRIER_DOWN_COUNT);
  const LinkState now{(header.ifi_flags & IFF_RUNNING) != 0, losses.value_or(0)};
  // The carrier has just gone, and the announcement of that is still to come.
  if (now.running && (header.ifi_flags & IFF_LOWER_UP) == 0) return;
  const LinkState before =
      std::exchange(links_.try_emplace(header.ifi_index, now).first->second, now);

  // The kernel merges changes of carrier that come within a second, but it counts them.
  const bool flapped = before.running && now.running && now.carrier_losses > before.carrier_losses;
  if (before.running == now.running && !flapped) return;
  for (const auto& [port, link] : carrier_of_port_) {
    if (link != header.ifi_index) continue;
    notices.ports = true;
    if (flapped) notices.reports.push_back({port, false});
    notices.reports.push_back({port, now.running});
  }
}

}  // namespace portcap
