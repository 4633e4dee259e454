#include "portcap/fabric/host/neighbour_tap.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip6.h>
#include <sys/socket.h>

#include <cerrno>

#include "portcap/base/bytes.h"

namespace portcap::fabric::host {
namespace {

constexpr std::size_t kLongestQuestion =
    sizeof(ether_header) + sizeof(ip6_hdr) + sizeof(nd_neighbor_solicit);

std::optional<IpAddress> AddressSoughtBy(ByteView frame) {
  using Octets = decltype(IpAddress::bytes);
  const std::uint16_t type = ntohs(Load<ether_header>(frame).ether_type);
  const ByteView packet = frame.subspan(sizeof(ether_header));
  if (type == ETHERTYPE_ARP)
    return IpAddress{Family::kInet, Load<Octets>(BytesOf(Load<ether_arp>(packet).arp_tpa))};
  const auto question = Load<nd_neighbor_solicit>(packet.subspan(sizeof(ip6_hdr)));
  if (type != ETHERTYPE_IPV6 || Load<ip6_hdr>(packet).ip6_nxt != IPPROTO_ICMPV6 ||
      question.nd_ns_type != ND_NEIGHBOR_SOLICIT) {
    return std::nullopt;
  }
  return IpAddress{Family::kInet6, Load<Octets>(BytesOf(question.nd_ns_target))};
}

}  // namespace

Result<NeighbourTap> NeighbourTap::Open() {
  // Only frames to a group address.
  sock_filter steps[] = {{BPF_LD | BPF_B | BPF_ABS, 0, 0, 0},
                         {BPF_JMP | BPF_JSET | BPF_K, 0, 1, 1},
                         {BPF_RET | BPF_K, 0, 0, kLongestQuestion},
                         {BPF_RET | BPF_K, 0, 0, 0}};
  const sock_fprog filter{std::size(steps), steps};
  Fd fd(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, htons(ETH_P_ALL)));
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) != 0) {
    return SystemError("open a packet socket", errno);
  }
  return NeighbourTap(std::move(fd));
}

std::vector<IpAddress> NeighbourTap::Drain() const {
  constexpr int kMaxAtOnce = 1024;
  std::vector<IpAddress> sought;
  for (int count = 0; count < kMaxAtOnce; ++count) {
    std::array<std::byte, kLongestQuestion> frame{};
    if (recv(fd(), frame.data(), frame.size(), 0) < 0) break;
    if (const std::optional<IpAddress> address = AddressSoughtBy(frame)) sought.push_back(*address);
  }
  return sought;
}

}  // namespace portcap::fabric::host
