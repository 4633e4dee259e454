#include "portcap/fabric/file/host_builder.h"

#include <linux/rtnetlink.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "portcap/base/bytes.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/drivers.h"

namespace portcap::fabric::file {
namespace {

using Octets = std::vector<std::uint8_t>;

constexpr std::uint64_t kVendor = 0x0250;  // Locally administered.
constexpr std::uint64_t kLinkLocalPrefix = 0xfe80ULL << 48;
constexpr std::size_t kMacSize = 6;
constexpr int kLoopbackMtu = 65536;
constexpr std::uint32_t kIpv6KernelMetric = 256;

// The low `size` bytes of each value, in network order.
Octets Pack(std::initializer_list<std::pair<std::uint64_t, int>> fields) {
  Octets octets;
  for (auto [value, size] : fields) {
    while (size-- > 0) octets.push_back(static_cast<std::uint8_t>(value >> (8 * size)));
  }
  return octets;
}

Gid GidOf(const Octets& octets) { return Load<Gid>(std::as_bytes(std::span(octets))); }

Gid InfiniBandGid(const Port& port) {
  const std::uint64_t guid = port.device.node_guid->value + static_cast<unsigned>(port.number);
  return GidOf(Pack({{kLinkLocalPrefix, 8}, {guid, 8}}));
}

// RFC 4291 on Ethernet, and RFC 4391 on IPoIB.
Gid LinkLocalOf(const Link& link) {
  if (const std::optional<Gid> gid = IpoibGid(link)) return *gid;
  const Octets& mac = link.address.bytes;
  const auto first = static_cast<std::uint8_t>(mac[0] ^ 2);
  return {
      {0xfe, 0x80, 0, 0, 0, 0, 0, 0, first, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]}};
}

IpAddress BroadcastOf(Prefix prefix) {
  for (int bit = prefix.length; bit < prefix.address.bits(); ++bit) {
    std::uint8_t& byte = prefix.address.bytes.at(static_cast<std::size_t>(bit / 8));
    byte |= static_cast<std::uint8_t>(0x80 >> (bit % 8));
  }
  return prefix.address;
}

Prefix Alone(const IpAddress& address) { return {address, address.bits()}; }

int ScopeOf(const IpAddress& address) {
  if (address.IsLoopback()) return RT_SCOPE_HOST;
  return address.IsLinkLocal() ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
}

// As the kernel lists them: IPv4 primaries first, and the newest IPv6 address of each scope first.
auto PlaceOf(const LocalAddress& local) {
  const Family family = local.prefix.address.family;
  const std::int64_t added = local.added;
  return std::tuple(family, local.link, local.secondary, local.scope,
                    family == Family::kInet ? added : -added);
}

}  // namespace

Guid NodeGuid(Serial serial, int device_index) {
  return {kVendor << 48 | std::uint64_t{serial} << 32 |
          static_cast<std::uint64_t>(device_index & 0xffff) << 16};
}

std::optional<Serial> SerialIn(Guid guid) {
  if (guid.value >> 48 != kVendor) return std::nullopt;
  return static_cast<Serial>(guid.value >> 32);
}

int RdmaMtu(const Port& port, int netdev_mtu) {
  constexpr int kRoceHeaders = 96;
  const int room = netdev_mtu - (port.Has(Cap::kEthAh) ? kRoceHeaders : 0);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp(room, 256, 4096))));
}

HostBuilder::HostBuilder(std::string name, Serial serial)
    : serial_(serial), host_{.name = std::move(name), .ip = IpConfig{}} {
  host_.ip->rules = {{.family = Family::kInet, .priority = 0, .target = kLocalTable},
                     {.family = Family::kInet, .priority = 32766, .target = kMainTable},
                     {.family = Family::kInet, .priority = 32767, .target = RT_TABLE_DEFAULT},
                     {.family = Family::kInet6, .priority = 0, .target = kLocalTable},
                     {.family = Family::kInet6, .priority = 32766, .target = kMainTable}};
  AddLoopback();
}

void HostBuilder::AddLoopback() {
  const HardwareAddress zeros{Octets(kMacSize)};
  const int link =
      AddLink({.name = "lo", .mtu = kLoopbackMtu, .address = zeros, .broadcast = zeros});
  AddAddress(link, *Prefix::Parse("127.0.0.1/8"));
  AddAddress(link, *Prefix::Parse("::1/128"));
}

int HostBuilder::AddLink(Link link) {
  link.index = NextIndex();
  link.up = true;
  link.carrier = true;
  host_.links.push_back(link);
  if (link.arp_type && link.mtu >= kMinIpv6Mtu) {
    AddAddress(link.index, {IpAddress::FromGid(LinkLocalOf(link)), 64});
    AddRoute({.table = kLocalTable,
              .type = RouteType::kMulticast,
              .to = *Prefix::Parse("ff00::/8"),
              .metric = kIpv6KernelMetric,
              .hops = {{link.index}}});
  }
  return link.index;
}

int HostBuilder::AddEthernet(std::string name, int mtu) {
  return AddLink({.name = std::move(name),
                  .arp_type = ArpType::kEther,
                  .mtu = mtu,
                  .address = {Pack({{kVendor, 2}, {serial_, 2}, {NextIndex(), 2}})},
                  .broadcast = {Octets(kMacSize, 0xff)}});
}

// RFC 4391: an address is a flag byte, a QP number and a GID.
int HostBuilder::AddIpoib(std::string name, const Port& port, Pkey pkey,
                          std::optional<int> parent) {
  constexpr int kGroupMtu = 2048;  // What subnet managers give the broadcast group by default.
  constexpr int kHeader = 4;
  const Gid gid = InfiniBandGid(port);
  const Octets address =
      Pack({{0, 1}, {NextIndex(), 3}, {gid.subnet_prefix(), 8}, {gid.interface_id(), 8}});
  const Octets broadcast =
      Pack({{0xffffff, 4}, {0xff12401b, 4}, {pkey.value | 0x8000, 2}, {0, 6}, {0xffffffff, 4}});
  return AddLink({.name = std::move(name),
                  .kind = "ipoib",
                  .arp_type = ArpType::kInfiniBand,
                  .mtu = std::min(*port.mtu, kGroupMtu) - kHeader,
                  .address = {address},
                  .broadcast = {broadcast},
                  .parent = parent});
}

int HostBuilder::AddVlan(std::string name, int parent) {
  Link link = LinkAt(parent);
  link.name = std::move(name);
  link.kind = "vlan";
  link.parent = parent;
  return AddLink(std::move(link));
}

void HostBuilder::AddAddress(int link, const Prefix& prefix) {
  std::vector<LocalAddress>& addresses = host_.ip->addresses;
  const auto first = std::ranges::find_if(addresses, [&](const LocalAddress& other) {
    return other.link == link && other.prefix.length == prefix.length &&
           other.prefix.Contains(prefix.address);
  });
  const LocalAddress* primary = first == addresses.end() ? nullptr : &*first;
  LocalAddress local{.link = link,
                     .prefix = prefix,
                     .scope = ScopeOf(prefix.address),
                     .added = static_cast<std::uint32_t>(addresses.size())};
  if (prefix.address.family == Family::kInet) {
    local.secondary = primary != nullptr;
    AddIpv4Routes(local, primary);
  } else {
    AddIpv6Routes(local, primary == nullptr);
  }
  addresses.push_back(local);
}

void HostBuilder::AddIpv4Routes(const LocalAddress& local, const LocalAddress* primary) {
  const Prefix& prefix = local.prefix;
  const auto add = [&](RouteType type, const Prefix& to) {
    AddRoute({.table = type == RouteType::kUnicast ? kMainTable : kLocalTable,
              .type = type,
              .to = to,
              .scope = type == RouteType::kLocal ? RT_SCOPE_HOST : RT_SCOPE_LINK,
              .preferred_source = (primary != nullptr ? primary->prefix : prefix).address,
              .hops = {{local.link}}});
  };
  add(RouteType::kLocal, Alone(prefix.address));
  if (primary != nullptr || prefix.length == 32) return;
  add(prefix.address.IsLoopback() ? RouteType::kLocal : RouteType::kUnicast, prefix.Subnet());
  if (prefix.length < 31) add(RouteType::kBroadcast, Alone(BroadcastOf(prefix)));
}

void HostBuilder::AddIpv6Routes(const LocalAddress& local, bool first_in_subnet) {
  AddRoute({.table = kLocalTable,
            .type = RouteType::kLocal,
            .to = Alone(local.prefix.address),
            .hops = {{local.link}}});
  if (!first_in_subnet || local.prefix.address.IsLoopback()) return;
  AddRoute({.to = local.prefix.Subnet(), .metric = kIpv6KernelMetric, .hops = {{local.link}}});
}

Device HostBuilder::DeviceNamed(const std::string& name) const {
  for (const Port& port : host_.table.ports) {
    if (port.device.name == name) return port.device;
  }
  return {.name = name,
          .index = devices_,
          .node_guid = NodeGuid(serial_, devices_),
          .description = *host_.name + " " + name,
          .firmware = "",
          .driver = std::string(kFabricDriver)};
}

// The default GIDs, which are the netdev's link-local address; then each address as it was added.
void HostBuilder::AddRoceGids(Port& port) const {
  const auto add = [&](const Gid& gid, const Link& link) {
    for (const auto& [cap, type] :
         {std::pair(Cap::kRoceV1, GidType::kRoceV1), std::pair(Cap::kRoceV2, GidType::kRoceV2)}) {
      if (!port.Has(cap)) continue;
      port.gids.push_back({static_cast<int>(port.gids.size()), gid, type, link.name});
    }
  };
  const Link& own = *FindLink(host_.links, *port.netdev);
  const Gid default_gid = LinkLocalOf(own);
  add(default_gid, own);
  for (const LocalAddress& local : host_.ip->addresses) {
    const Link& link = LinkAt(local.link);
    const Gid gid = local.prefix.address.ToGid();
    if (&link == &own ? gid != default_gid : link.parent == own.index) add(gid, link);
  }
}

void HostBuilder::AddPort(Port port) {
  if (port.protocol == Protocol::kRoce) {
    AddRoceGids(port);
  } else if (port.protocol == Protocol::kIwarp) {
    const Gid mac = GidOf(FindLink(host_.links, *port.netdev)->address.bytes);
    port.gids = {{.gid = mac, .type = GidType::kIwarp, .netdev = port.netdev}};
  } else {
    port.gids = {{.gid = InfiniBandGid(port), .type = GidType::kIb}};
  }
  AttachNetdevs(port, host_.links);
  devices_ = std::max(devices_, *port.device.index + 1);
  host_.table.ports.push_back(std::move(port));
}

Host HostBuilder::Finish() && {
  std::vector<Port>& ports = host_.table.ports;
  for (Port& port : ports) {
    const bool only_iwarp = std::ranges::all_of(ports, [&](const Port& other) {
      return other.device.index != port.device.index || other.protocol == Protocol::kIwarp;
    });
    port.device.node_type = only_iwarp ? NodeType::kRnic : NodeType::kCa;
  }
  std::ranges::sort(ports, [](const Port& a, const Port& b) {
    return a.device.index == b.device.index ? a.number < b.number
                                            : NaturalLess(a.device.name, b.device.name);
  });
  std::ranges::sort(host_.ip->addresses, {}, PlaceOf);
  std::ranges::sort(host_.ip->routes, {}, [](const Route& route) {
    return std::tuple(route.to.address.family, route.table, route.to.address.bytes,
                      -route.to.length, route.metric, route.hops.front().link, route.type);
  });
  return std::move(host_);
}

}  // namespace portcap::fabric::file
