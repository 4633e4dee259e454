#include "portcap/capabilities/linux/read_links.h"

#include <linux/if_link.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <algorithm>
#include <memory>
#include <tuple>

#include "portcap/base/watchdog.h"
#include "portcap/capabilities/linux/sysfs.h"

namespace portcap {
namespace {

HardwareAddress AddressIn(const Attributes& attributes, int type) {
  HardwareAddress address;
  const ByteView bytes = attributes.Find(type).value_or(ByteView());
  for (const std::byte byte : bytes) {
    address.bytes.push_back(std::to_integer<std::uint8_t>(byte));
  }
  return address;
}

// For other kinds, IFLA_LINK names a peer or a tunnel's way out.
bool KindIsStacked(std::string_view kind) {
  constexpr std::string_view kStacked[] = {"vlan",   "macvlan", "macvtap", "macsec",
                                           "ipvlan", "ipvtap",  "ipoib"};
  return std::ranges::count(kStacked, kind) > 0;
}

Link ParseLink(ByteView message) {
  const auto header = Load<ifinfomsg>(message);
  const Attributes attributes = AttributesAfter<ifinfomsg>(message);
  const Attributes info = attributes.Nested(IFLA_LINKINFO);
  Link link{.index = header.ifi_index,
            .name = attributes.Text(IFLA_IFNAME).value_or(""),
            .kind = info.Text(IFLA_INFO_KIND).value_or(""),
            .arp_type = FromNumber<ArpType>(header.ifi_type),
            .up = (header.ifi_flags & IFF_UP) != 0,
            .carrier = (header.ifi_flags & IFF_RUNNING) != 0,
            .mtu = attributes.Get<int>(IFLA_MTU).value_or(0),
            .address = AddressIn(attributes, IFLA_ADDRESS),
            .broadcast = AddressIn(attributes, IFLA_BROADCAST),
            .master = attributes.Get<int>(IFLA_MASTER),
            .group = attributes.Get<std::uint32_t>(IFLA_GROUP).value_or(0)};
  if (KindIsStacked(link.kind) && !attributes.Find(IFLA_LINK_NETNSID)) {
    link.parent = attributes.Get<int>(IFLA_LINK);
  }
  if (link.kind == "vrf") {
    link.vrf_table = info.Nested(IFLA_INFO_DATA).Get<std::uint32_t>(IFLA_VRF_TABLE);
  }
  const auto settings = attributes.Nested(IFLA_AF_SPEC)
                            .Nested(AF_INET6)
                            .Get<std::array<int, DEVCONF_MAX>>(IFLA_INET6_CONF);
  link.prefers_temporary = settings && (*settings)[DEVCONF_USE_TEMPADDR] >= 2;
  link.own_sources_only = settings && (*settings)[DEVCONF_USE_OIF_ADDRS_ONLY] != 0;
  return link;
}

Link ReadLink(const SysfsDirectory& directory, const std::string& name) {
  const auto number = [&](std::string_view file) { return directory.Number(file).value_or(0); };
  const auto address = [&](std::string_view file) {
    return directory.Read(file, HardwareAddress::Parse).value_or({});
  };
  Link link{.index = number("ifindex"),
            .name = name,
            .kind = UeventValue(directory.Text("uevent").value_or(""), "DEVTYPE").value_or(""),
            .arp_type = FromNumber<ArpType>(number("type")),
            // Down only on evidence, for that is what gets reported.
            .up = (directory.Number("flags").value_or(IFF_UP) & IFF_UP) != 0,
            .mtu = number("mtu"),
            .address = address("address"),
            .broadcast = address("broadcast")};
  // The file of flags lacks IFF_RUNNING. A driver that keeps no state leaves it "unknown".
  if (const Result<std::string> state = directory.Text("operstate")) {
    link.carrier = link.up && (*state == "up" || *state == "unknown");
  }
  for (const std::string& entry : directory.List().value_or({})) {
    if (entry != "master" && !entry.starts_with("lower_")) continue;
    const Result<int> other = (directory / entry).Number("ifindex");
    if (other) (entry == "master" ? link.master : link.parent) = *other;
  }
  return link;
}

}  // namespace

Result<std::vector<Bytes>> DumpLinks(Netlink& rtnetlink) {
  const ifinfomsg all{};
  // Counters make the kernel call into every driver.
  const std::uint32_t filter = RTEXT_FILTER_SKIP_STATS;
  return rtnetlink.Ask({.type = RTM_GETLINK,
                        .dump = true,
                        .header = BytesOf(all),
                        .attributes = {{IFLA_EXT_MASK, BytesOf(filter)}}});
}

Result<std::vector<Link>> ReadLiveLinks(Netlink& rtnetlink) {
  std::vector<Link> links;
  for (const Bytes& message : PORTCAP_TRY(DumpLinks(rtnetlink)))
    links.push_back(ParseLink(message));
  std::ranges::sort(links, {}, &Link::index);
  return links;
}

std::vector<Link> ReadSysrootLinks(const std::filesystem::path& root, Duration timeout) {
  const SysfsDirectory net(root, "sys/class/net");
  const std::vector<std::string> names = net.List().value_or({});
  const auto read = AskEachWithin(
      timeout, names, [net](const std::string& name) { return ReadLink(net / name, name); });
  std::vector<Link> links;
  for (std::size_t i = 0; i < names.size(); ++i) {
    // bonding_masters is a file.
    if (read[i] && (net / names[i]).List()) links.push_back(*read[i]);
  }
  std::ranges::sort(links, {}, [](const Link& link) { return std::tie(link.index, link.name); });
  return links;
}

}  // namespace portcap
