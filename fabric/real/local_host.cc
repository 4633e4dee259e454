#include "portcap/fabric/real/local_host.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "portcap/base/text.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/fabric/file/host_builder.h"
#include "portcap/fabric/file/read_device.h"

namespace portcap::fabric {
namespace {

// What an rdma_cm event can hold, and the read depths of MPA revision 2.
constexpr std::size_t kMpaPrivateDataLimit = 255 + 4;

bool IsEthernet(const Link& link) { return link.arp_type == ArpType::kEther; }

Result<const Link*> ChooseLink(const Host& machine, const std::string& name) {
  const Link* link = FindLink(machine.links, name);
  if (link == nullptr || !IsEthernet(*link)) {
    std::vector<std::string> names;
    for (const Link& each : machine.links) {
      if (IsEthernet(each)) names.push_back(each.name);
    }
    return Error{ErrorCode::kInvalidArgument,
                 fmt::format("this machine has no Ethernet interface \"{}\"", name),
                 names.empty() ? "add one, such as a veth" : "choose from " + Join(names, ", ")};
  }
  if (!link->up) {
    return Error{ErrorCode::kUnavailable, name + " is down",
                 fmt::format("run: ip link set {} up", name)};
  }
  if (std::ranges::count(machine.ip->addresses, link->index, &LocalAddress::link) == 0) {
    return Error{ErrorCode::kUnavailable, name + " has no IP address",
                 fmt::format("run: ip address add ADDRESS/PREFIX dev {}", name)};
  }
  return link;
}

// As rxe and siw make theirs, so it differs between machines.
Guid GuidOf(const Link& link, Protocol protocol) {
  std::uint64_t mac = 0;
  for (const std::uint8_t byte : link.address.bytes) mac = mac << 8 | byte;
  const std::uint64_t middle = protocol == Protocol::kRoce ? 0xfffe : 0xfffd;
  return {((mac >> 24) << 40 | middle << 24 | (mac & 0xffffff)) ^ std::uint64_t{2} << 56};
}

Port MakePort(const Host& machine, const Link& link, Protocol protocol, int index) {
  // The builder sees only this link, so that no other's addresses become GIDs.
  Host alone{.name = machine.name, .links = {link}, .ip = IpConfig{}};
  std::ranges::copy_if(machine.ip->addresses, std::back_inserter(alone.ip->addresses),
                       [&](const LocalAddress& local) { return local.link == link.index; });
  file::HostBuilder builder(std::move(alone), 0);

  Port port{.device = builder.DeviceNamed(fmt::format("{}0", NameOf(protocol))), .number = 1};
  port.device.index = index;
  port.device.driver = kRealNetworkDriver;
  port.device.node_guid = GuidOf(link, protocol);
  port.protocol = protocol;
  port.link_layer = LinkLayer::kEthernet;
  port.caps = CapsOf(protocol);
  port.caps.Set(Cap::kRoceV1, false);
  port.caps.Set(Cap::kRoceV2, port.Has(Cap::kEthAh));
  if (port.Has(Cap::kEthAh)) port.pkeys = {{0, kDefaultPkey}};
  port.state = PortState::kActive;
  port.physical_state = PhysicalState::kLinkUp;
  port.rate_gbps = 10;  // Nothing is limited to it.
  port.lanes = "4X SDR";
  port.netdev = link.name;
  port.max_mtu = file::RdmaMtu(port, INT32_MAX);
  port.mtu = file::RdmaMtu(port, link.mtu);
  builder.AddPort(std::move(port));
  return std::move(builder).Finish().table.ports.front();
}

}  // namespace

Result<Description> DescribeLocalHost(Host machine, const RealPorts& ports, std::uint64_t seed) {
  if (!machine.ip) {
    return Error{ErrorCode::kUnavailable, "this machine's addresses cannot be read",
                 "allow the process to use rtnetlink"};
  }
  machine.name = "local";
  Description description{
      .hosts = {{.host = {.name = machine.name, .links = machine.links, .ip = machine.ip}}},
      .seed = seed};
  HostDescription& local = description.hosts.front();
  for (const auto& [name, protocol] :
       {std::pair(ports.roce, Protocol::kRoce), std::pair(ports.iwarp, Protocol::kIwarp)}) {
    if (!name) continue;
    const Link& link = *PORTCAP_TRY(ChooseLink(machine, *name));
    const Port& port = local.host.table.ports.emplace_back(
        MakePort(machine, link, protocol, static_cast<int>(description.wires.size())));
    description.wires.push_back({std::string(NameOf(protocol))});
    local.wires[port.Name()] = description.wires.back().name;
    local.settings.devices[port.device.name].mpa = {.crc = ports.mpa_crc,
                                                    .private_data_limit = kMpaPrivateDataLimit};
    // Programs that were tried only on siw lean on this, and no peer can tell.
    local.port_options[port.Name()].lax_read_sink = true;
  }
  file::GiveDeviceDefaults(local);
  std::ranges::sort(local.host.table.ports, NaturalLess, &Port::Name);
  return description;
}

std::vector<IpAddress> AddressesOf(const Host& host, const Port& port) {
  const int link = FindLink(host.links, *port.netdev)->index;
  std::vector<IpAddress> addresses;
  for (const LocalAddress& local : host.ip->addresses) {
    if (local.link == link) addresses.push_back(local.prefix.address.WithScope(link));
  }
  return addresses;
}

}  // namespace portcap::fabric
