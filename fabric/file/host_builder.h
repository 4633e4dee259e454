#pragma once

#include <cstdint>
#include <string>

#include "portcap/addr/host.h"

namespace portcap::fabric::file {

inline constexpr int kMinIpv6Mtu = 1280;

// A host's serial is in all its GUIDs and MAC addresses, which makes them unique.
using Serial = std::uint16_t;
Guid NodeGuid(Serial serial, int device_index);
std::optional<Serial> SerialIn(Guid guid);  // Empty unless NodeGuid made it.

// The largest RDMA MTU that fits in the frames of an Ethernet port's netdev.
int RdmaMtu(const Port& port, int netdev_mtu);

// Makes a Host, with all that Linux adds by itself to what is configured. It checks nothing.
class HostBuilder {
 public:
  HostBuilder(std::string name, Serial serial);
  // To add ports to a host that has its links and addresses.
  HostBuilder(Host host, Serial serial) : serial_(serial), host_(std::move(host)) {}

  const Host& host() const { return host_; }

  // Each returns the new link's index.
  int AddEthernet(std::string name, int mtu);
  int AddIpoib(std::string name, const Port& port, Pkey pkey, std::optional<int> parent);
  int AddVlan(std::string name, int parent);

  void AddAddress(int link, const Prefix& prefix);
  void AddRoute(Route route) { host_.ip->routes.push_back(std::move(route)); }

  // The device of that name, which is registered at its first mention.
  Device DeviceNamed(const std::string& name) const;

  // Its links and their addresses come first, since its GIDs are made from them.
  void AddPort(Port port);

  Host Finish() &&;

 private:
  const Link& LinkAt(int index) const { return *FindLink(host_.links, index); }
  int NextIndex() const { return static_cast<int>(host_.links.size()) + 1; }
  int AddLink(Link link);
  void AddLoopback();
  void AddIpv4Routes(const LocalAddress& local, const LocalAddress* primary);
  void AddIpv6Routes(const LocalAddress& local, bool first_in_subnet);
  void AddRoceGids(Port& port) const;

  Serial serial_;
  int devices_ = 0;
  Host host_;
};

}  // namespace portcap::fabric::file
