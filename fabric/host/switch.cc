#include "portcap/fabric/host/switch.h"

#include <fmt/core.h>
#include <linux/if_addr.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include <algorithm>
#include <cerrno>

#include "portcap/fabric/host/host_network.h"
#include "portcap/fabric/host/link_flags.h"
#include "portcap/fabric/host/rtnetlink.h"
#include "portcap/fabric/topology.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric::host {
namespace {

constexpr int kMinMtu = 68;
constexpr int kMaxMtu = 65535;
constexpr int kNew = NLM_F_CREATE | NLM_F_EXCL;

int VethMtu(int mtu) { return std::clamp(mtu, kMinMtu, kMaxMtu); }

const Port* PortOf(const Host& host, const Link& link) {
  const auto found = std::ranges::find_if(
      host.table.ports, [&](const Port& port) { return port.HasNetdev(link.name); });
  return found == host.table.ports.end() ? nullptr : &*found;
}

bool IsEnslaved(const Host& host, const Link& link) {
  const Link* master = FindLink(host.links, link.master.value_or(0));
  return master != nullptr && !master->vrf_table;
}

bool IsLimitedMember(const Host& host, const Link& link) {
  const Port* port = PortOf(host, link);
  const std::optional<Pkey> pkey = IpoibPkey(link);
  const PkeyEntry* entry = port != nullptr && pkey ? FindPkey(*port, *pkey) : nullptr;
  return entry != nullptr && !entry->pkey.full_member();
}

Prefix HostPrefix(const IpAddress& address) { return {address, address.bits()}; }

Result<void> Making(std::string_view what, const Result<void>& outcome) {
  if (outcome) return {};
  return Error{ErrorCode::kUnavailable,
               fmt::format("cannot make {}: {}", what, outcome.error().cause),
               "load the kernel's veth and bridge modules, or add --shared-network"};
}

}  // namespace

Result<Switch> Switch::Create(const Description& description) {
  QuietenNetwork();
  Switch made(description, PORTCAP_TRY(Netlink::Open(NETLINK_ROUTE)));
  if (std::ranges::all_of(description.wires, [](const Wire& wire) { return wire.routers.empty(); }))
    return made;
  // A router answers only on its own wire.
  if (!SetNetworkSysctl("ipv4/ip_forward", "1") ||
      !SetNetworkSysctl("ipv4/conf/all/arp_ignore", "1")) {
    return SystemError("turn on routing in /proc/sys/net", errno);
  }
  SetNetworkSysctl("ipv6/conf/all/forwarding", "1");
  for (const HostDescription& host : description.hosts) PORTCAP_TRY(made.AddRoutesTo(host));
  return made;
}

// A member of a bond or a bridge has none, since its master has its traffic. Nor has a link of an
// RDMA port that is on no wire.
std::optional<Switch::Segment> Switch::SegmentOf(const HostDescription& described,
                                                 const Link& link) const {
  if (IsEnslaved(described.host, link)) return std::nullopt;
  const int lane = LaneOf(described.host, &link);
  const Port* port = PortOf(described.host, link);
  if (port == nullptr) return Segment{std::nullopt, lane};
  const auto wire = described.wires.find(port->Name());
  if (wire == described.wires.end()) return std::nullopt;
  return Segment{*PlaceOfWire(*description_, wire->second), lane};
}

std::span<const IpAddress> Switch::RoutersOf(std::optional<std::size_t> wire) const {
  return wire ? std::span(description_->wires[*wire].routers) : std::span<const IpAddress>();
}

Result<int> Switch::BridgeOf(const Segment& segment) {
  if (const auto found = bridges_.find(segment); found != bridges_.end()) return found->second;
  const int index = ++last_index_;
  // Unless it is given an address, a bridge keeps borrowing those of its ports.
  const std::array<std::uint8_t, 6> mac{0x02, 0xff, 0, 0, 0, 1};
  const NetlinkPayload options = NetlinkPayload().Put<std::uint8_t>(IFLA_BR_MCAST_SNOOPING, 0);
  const NetlinkPayload bridge =
      NetlinkPayload(ifinfomsg{.ifi_index = index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP})
          .PutText(IFLA_IFNAME, fmt::format("br{}", index))
          .Put(IFLA_ADDRESS, BytesOf(mac))
          .Put(IFLA_LINKINFO,
               NetlinkPayload().PutText(IFLA_INFO_KIND, "bridge").Put(IFLA_INFO_DATA, options));
  PORTCAP_TRY(Making("a bridge", rtnetlink_.Change({RTM_NEWLINK, bridge}, kNew)));

  const auto add = [&](const IpAddress& address) {
    const LocalAddress local{.link = index, .prefix = HostPrefix(address)};
    return rtnetlink_.Change(AddressMessage({}, local, IFA_F_NODAD), NLM_F_CREATE);
  };
  for (const IpAddress& router : RoutersOf(segment.wire)) {
    PORTCAP_TRY(add(router));
    // IPv6 asks for its neighbours from a link-local address.
    if (router.family == Family::kInet6) PORTCAP_TRY(add(*IpAddress::Parse("fe80::ff:ff:fe00:1")));
  }
  if (!RoutersOf(segment.wire).empty()) PORTCAP_TRY(KeepCarrier(index));
  return bridges_[segment] = index;
}

// A router has to ask for a host that is not built yet, and a bridge with no port sends nothing.
Result<void> Switch::KeepCarrier(int bridge) {
  AskNeighboursOften(fmt::format("br{}", bridge));
  const int far_end = ++last_index_;
  SwitchPort port{.index = ++last_index_, .bridge = bridge};
  PORTCAP_TRY(AddVeth(port.index,
                      {.index = far_end, .name = fmt::format("p{}", far_end), .mtu = kMaxMtu},
                      std::nullopt));
  PORTCAP_TRY(BringUp(rtnetlink_, far_end));
  return Set(port, {.up = true, .bridged = true, .mtu = kMaxMtu});
}

// With no segmentation offload, each frame meets the MTU, as it would on a wire.
Result<void> Switch::AddVeth(int index, const Link& link, std::optional<int> network_namespace) {
  NetlinkPayload peer(ifinfomsg{.ifi_index = link.index});
  peer.PutText(IFLA_IFNAME, link.name)
      .Put<int>(IFLA_MTU, VethMtu(link.mtu))
      .Put<std::uint32_t>(IFLA_GSO_MAX_SEGS, 1);
  if (network_namespace) peer.Put<int>(IFLA_NET_NS_FD, *network_namespace);
  const std::vector<std::uint8_t>& mac = link.address.bytes;
  if (link.arp_type == ArpType::kEther && std::ranges::count(mac, 0) < std::ssize(mac)) {
    peer.Put(IFLA_ADDRESS, std::as_bytes(std::span(mac)));
  }
  const NetlinkPayload info = NetlinkPayload()
                                  .PutText(IFLA_INFO_KIND, "veth")
                                  .Put(IFLA_INFO_DATA, NetlinkPayload().Put(VETH_INFO_PEER, peer));
  const NetlinkPayload veth = NetlinkPayload(ifinfomsg{.ifi_index = index})
                                  .PutText(IFLA_IFNAME, fmt::format("p{}", index))
                                  .Put(IFLA_LINKINFO, info);
  return Making("a veth for " + link.name, rtnetlink_.Change({RTM_NEWLINK, veth}, kNew));
}

// A router knows each address on its wire, whatever the subnets are.
Result<void> Switch::AddRoutesTo(const HostDescription& described) {
  for (const LocalAddress& local : described.host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    const Link* link = FindLink(described.host.links, local.link);
    const std::optional<Segment> segment =
        link != nullptr ? SegmentOf(described, *link) : std::nullopt;
    if (!segment || address.IsLinkLocal() ||
        std::ranges::count(RoutersOf(segment->wire), address.family, &IpAddress::family) == 0) {
      continue;
    }
    const Route route{.to = HostPrefix(address),
                      .scope = RT_SCOPE_LINK,
                      .hops = {{PORTCAP_TRY(BridgeOf(*segment))}}};
    PORTCAP_TRY(rtnetlink_.Change(RouteMessage(route), kNew));
  }
  return {};
}

Result<void> Switch::Plug(std::size_t host, const Host& fitted, int network_namespace) {
  const HostDescription& described = description_->hosts[host];
  std::vector<SwitchPort> ports;
  for (const Link& own : fitted.links) {
    const Link& link = *FindLink(described.host.links, own.name);
    SwitchPort port{.index = ++last_index_,
                    .link = link.name,
                    .limited_member = IsLimitedMember(described.host, link)};
    PORTCAP_TRY(AddVeth(port.index, own, network_namespace));
    if (const std::optional<Segment> segment = SegmentOf(described, link)) {
      port.wire = segment->wire;
      port.bridge = PORTCAP_TRY(BridgeOf(*segment));
    }
    ports.push_back(std::move(port));
  }
  ports_[host] = std::move(ports);
  return {};
}

// TCP sends again what is lost by chance, so only a certain loss is carried over: of all frames by
// leaving the bridge, and of long ones by a low MTU.
Result<void> Switch::Follow(std::size_t host, const Host& now, bool silent,
                            std::span<const Faults> faults) {
  constexpr int kTcpIpHeaders = 40;
  for (SwitchPort& port : ports_.at(host)) {
    const Link* link = FindLink(now.links, port.link);
    const Faults own = port.wire ? faults[*port.wire] : Faults{};
    const bool loses = own.drop >= 1 && own.from.value_or(*now.name) == *now.name;
    int mtu = link != nullptr ? link->mtu : port.settings.mtu;
    if (loses && own.larger_than > 0)
      mtu = std::min(mtu, static_cast<int>(own.larger_than) + kTcpIpHeaders);
    PORTCAP_TRY(
        Set(port, {.up = link != nullptr && HasCarrier(now, *link),
                   .bridged = port.bridge != 0 && !silent && (!loses || own.larger_than > 0),
                   .mtu = VethMtu(mtu)}));
  }
  return {};
}

Result<void> Switch::Set(SwitchPort& port, const PortSettings& settings) {
  if (std::exchange(port.settings, settings) == settings) return {};
  const ifinfomsg header{.ifi_index = port.index,
                         .ifi_flags = settings.up ? unsigned{IFF_UP} : 0,
                         .ifi_change = IFF_UP};
  PORTCAP_TRY(
      Making("a bridge's port, of which it takes 1023",
             rtnetlink_.Change(
                 {RTM_SETLINK, NetlinkPayload(header)
                                   .Put<int>(IFLA_MTU, settings.mtu)
                                   .Put<int>(IFLA_MASTER, settings.bridged ? port.bridge : 0)})));
  if (!settings.bridged || !port.limited_member) return {};
  // Isolated ports cannot talk to each other, like limited members of a partition.
  const NetlinkPayload isolated = NetlinkPayload().Put<std::uint8_t>(IFLA_BRPORT_ISOLATED, 1);
  return rtnetlink_.Change(
      {RTM_NEWLINK, NetlinkPayload(header).Put(
                        IFLA_LINKINFO, NetlinkPayload().Put(IFLA_INFO_SLAVE_DATA, isolated))});
}

}  // namespace portcap::fabric::host
