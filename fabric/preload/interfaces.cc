// libc's lists of network interfaces, which show the simulated host's.

#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>

#include <cstdlib>

#include "portcap/base/bytes.h"
#include "portcap/fabric/host/link_flags.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

// An element of getifaddrs' list, with all that it points to.
struct Interface {
  ifaddrs header;
  sockaddr_storage address;
  sockaddr_storage netmask;
  sockaddr_storage broadcast;
  char name[IF_NAMESIZE];
};

sockaddr* Store(sockaddr_storage& place, const sockaddr_storage& value) {
  place = value;
  return reinterpret_cast<sockaddr*>(&place);
}

char* CopyName(const Link& link, char* name) {
  name[link.name.copy(name, IF_NAMESIZE - 1)] = '\0';
  return name;
}

// As in libc's own list, an IPoIB address runs past the end of sockaddr_ll.
sockaddr_storage PacketName(const Link& link, const HardwareAddress& address) {
  constexpr std::size_t kAddressAt = offsetof(sockaddr_ll, sll_addr);
  const std::size_t size = std::min(address.bytes.size(), sizeof(sockaddr_storage) - kAddressAt);
  auto storage =
      Load<sockaddr_storage>(BytesOf(sockaddr_ll{.sll_family = AF_PACKET,
                                                 .sll_ifindex = link.index,
                                                 .sll_hatype = host::HardwareTypeOf(link),
                                                 .sll_halen = static_cast<std::uint8_t>(size)}));
  std::ranges::copy(std::as_bytes(std::span(address.bytes).first(size)),
                    &WritableBytesOf(storage)[kAddressAt]);
  return storage;
}

void DescribeLink(const Link& link, Interface& entry) {
  entry.header.ifa_addr = Store(entry.address, PacketName(link, link.address));
  entry.header.ifa_broadaddr = Store(entry.broadcast, PacketName(link, link.broadcast));
}

void DescribeAddress(const LocalAddress& local, Interface& entry) {
  const IpAddress& address = local.prefix.address;
  const auto [netmask, broadcast] = host::MasksOf(local.prefix);
  entry.header.ifa_addr =
      Store(entry.address, Endpoint{address.WithScope(local.link)}.ToSockaddr());
  entry.header.ifa_netmask = Store(entry.netmask, Endpoint{netmask}.ToSockaddr());
  if (address.family == Family::kInet && !address.IsLoopback()) {
    entry.header.ifa_broadaddr = Store(entry.broadcast, Endpoint{broadcast}.ToSockaddr());
  }
}

// One block from malloc, so that libc's freeifaddrs frees it. Null if there is no memory.
ifaddrs* ListInterfaces(const Host& host) {
  const std::size_t most = host.links.size() + host.ip->addresses.size();
  auto* entries = static_cast<Interface*>(std::calloc(most + 1, sizeof(Interface)));
  if (entries == nullptr) return nullptr;
  std::size_t count = 0;
  const auto add = [&](const Link& link) -> Interface& {
    Interface& entry = entries[count];
    entry.header.ifa_name = CopyName(link, entry.name);
    entry.header.ifa_flags = host::FlagsOf(host, link);
    if (count > 0) entries[count - 1].header.ifa_next = &entry.header;
    ++count;
    return entry;
  };
  for (const Link& link : host.links) DescribeLink(link, add(link));
  for (const LocalAddress& local : host.ip->addresses) {
    if (const Link* link = FindLink(host.links, local.link)) DescribeAddress(local, add(*link));
  }
  return &entries->header;
}

// By name or by index.
template <typename Key>
std::optional<Link> LinkOfHost(Key key) {
  const Result<std::shared_ptr<const Host>> host = CurrentHost();
  const Link* link = host ? FindLink((*host)->links, key) : nullptr;
  return link != nullptr ? std::optional(*link) : std::nullopt;
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;
using portcap::fabric::host::Networking;

// NOLINTBEGIN(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
extern "C" {

int getifaddrs(ifaddrs** ifap) noexcept {
  if (RunNetworking() == Networking::kReal) return PORTCAP_REAL(getifaddrs)(ifap);
  *ifap = nullptr;
  const auto host = CurrentHost();
  if (!host) return FailWith(ENODEV);
  if ((*host)->links.empty()) return 0;
  *ifap = ListInterfaces(**host);
  return *ifap != nullptr ? 0 : FailWith(ENOMEM);
}

// libc's if_freenameindex frees each name, and then the list.
struct if_nameindex* if_nameindex() noexcept {
  if (RunNetworking() == Networking::kReal) return PORTCAP_REAL(if_nameindex)();
  const auto host = CurrentHost();
  if (!host) {
    errno = ENODEV;
    return nullptr;
  }
  using Entry = struct if_nameindex;
  auto* list = static_cast<Entry*>(std::calloc((*host)->links.size() + 1, sizeof(Entry)));
  if (list == nullptr) return nullptr;
  std::ranges::transform((*host)->links, list, [](const portcap::Link& link) {
    return Entry{static_cast<unsigned>(link.index), strdup(link.name.c_str())};
  });
  return list;
}

unsigned if_nametoindex(const char* ifname) noexcept {
  if (RunNetworking() == Networking::kReal) return PORTCAP_REAL(if_nametoindex)(ifname);
  if (const auto link = LinkOfHost(std::string_view(ifname))) {
    return static_cast<unsigned>(link->index);
  }
  errno = ENODEV;
  return 0;
}

char* if_indextoname(unsigned ifindex, char ifname[IF_NAMESIZE]) noexcept {
  if (RunNetworking() == Networking::kReal) return PORTCAP_REAL(if_indextoname)(ifindex, ifname);
  if (const auto link = LinkOfHost(static_cast<int>(ifindex))) return CopyName(*link, ifname);
  errno = ENXIO;
  return nullptr;
}

}  // extern "C"
// NOLINTEND(bugprone-exception-escape)
