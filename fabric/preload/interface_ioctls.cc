// The ioctls that read a network interface, by which Open MPI and UCX find their addresses.

#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <span>

#include "portcap/base/bytes.h"
#include "portcap/fabric/host/link_flags.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

constexpr unsigned long kRequests[] = {SIOCGIFCONF,    SIOCGIFNAME,    SIOCGIFINDEX,
                                       SIOCGIFFLAGS,   SIOCGIFMTU,     SIOCGIFADDR,
                                       SIOCGIFNETMASK, SIOCGIFBRDADDR, SIOCGIFHWADDR};

sockaddr SockaddrOf(const IpAddress& address) {
  return Load<sockaddr>(BytesOf(Endpoint{address}.ToSockaddr()));
}

void SetName(ifreq& request, const Link& link) {
  request.ifr_name[link.name.copy(request.ifr_name, IF_NAMESIZE - 1)] = '\0';
}

// With no buffer, it only says how much room is needed.
int ListAddresses(const Host& host, ifconf& list) {
  std::vector<ifreq> all;
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* link = FindLink(host.links, local.link);
    if (link == nullptr || local.prefix.address.family != Family::kInet) continue;
    SetName(all.emplace_back(), *link);
    all.back().ifr_addr = SockaddrOf(local.prefix.address);
  }
  if (list.ifc_req != nullptr) {
    all.resize(
        std::min(all.size(), static_cast<std::size_t>(std::max(list.ifc_len, 0)) / sizeof(ifreq)));
    std::ranges::copy(all, list.ifc_req);
  }
  list.ifc_len = static_cast<int>(all.size() * sizeof(ifreq));
  return 0;
}

int ReadAddress(const Host& host, const Link& link, unsigned long what, ifreq& request) {
  const auto found = std::ranges::find_if(host.ip->addresses, [&](const LocalAddress& local) {
    return local.link == link.index && local.prefix.address.family == Family::kInet;
  });
  if (found == host.ip->addresses.end()) return FailWith(EADDRNOTAVAIL);
  const auto [netmask, broadcast] = host::MasksOf(found->prefix);
  request.ifr_addr = SockaddrOf(found->prefix.address);
  if (what == SIOCGIFNETMASK) request.ifr_addr = SockaddrOf(netmask);
  if (what == SIOCGIFBRDADDR) request.ifr_addr = SockaddrOf(broadcast);
  return 0;
}

int ReadLink(const Host& host, unsigned long what, ifreq& request) {
  const Link* link = what == SIOCGIFNAME ? FindLink(host.links, request.ifr_ifindex)
                                         : FindLink(host.links, TextOf(BytesOf(request.ifr_name)));
  if (link == nullptr) return FailWith(ENODEV);
  SetName(request, *link);
  if (what == SIOCGIFNAME || what == SIOCGIFINDEX) {
    request.ifr_ifindex = link->index;
  } else if (what == SIOCGIFFLAGS) {
    request.ifr_flags = static_cast<short>(host::FlagsOf(host, *link));
  } else if (what == SIOCGIFMTU) {
    request.ifr_mtu = link->mtu;
  } else if (what == SIOCGIFHWADDR) {
    request.ifr_hwaddr = {.sa_family = host::HardwareTypeOf(*link)};
    std::copy_n(link->address.bytes.begin(),
                std::min(link->address.bytes.size(), sizeof request.ifr_hwaddr.sa_data),
                request.ifr_hwaddr.sa_data);
  } else {
    return ReadAddress(host, *link, what, request);
  }
  return 0;
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

// NOLINTNEXTLINE(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  void* argument = PORTCAP_ARGUMENT_AFTER(request, void*);
  if (std::ranges::count(kRequests, request) == 0 || argument == nullptr ||
      RunNetworking() == portcap::fabric::host::Networking::kReal) {
    return PORTCAP_REAL(ioctl)(fd, request, argument);
  }
  const auto host = CurrentHost();
  if (!host) return FailWith(ENODEV);
  if (request == SIOCGIFCONF) return ListAddresses(**host, *static_cast<ifconf*>(argument));
  return ReadLink(**host, request, *static_cast<ifreq*>(argument));
}
