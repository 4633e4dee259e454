#include "portcap/wire/icrc.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#include <array>

#include "portcap/addr/address.h"
#include "portcap/wire/crc.h"

namespace portcap::wire {
namespace {

constexpr std::size_t kBthSize = 12;
constexpr std::uint64_t kMaskedLrh = UINT64_MAX;  // What a routable packet counts as having.

std::uint32_t CrcOfPacket(std::uint32_t before, PacketParts parts) {
  constexpr std::size_t kCongestionAt = 4;
  auto bth = Load<std::array<std::byte, kBthSize>>(*parts.begin());
  bth[kCongestionAt] = std::byte{0xff};
  std::uint32_t crc = Crc32(bth, before);
  for (const ByteView& part : parts) {
    crc = Crc32(&part == parts.begin() ? part.subspan(kBthSize) : part, crc);
  }
  return crc;
}

// A GRH has the same layout as an IPv6 header.
std::uint32_t CrcOfIpv6(ip6_hdr header) {
  header.ip6_flow |= htobe32(0x0fffffff);  // The traffic class and the flow label.
  header.ip6_hlim = UINT8_MAX;
  return Crc32(BytesOf(header), Crc32(BytesOf(kMaskedLrh)));
}

bool IsIpv4(const UdpFlow& flow) { return IpAddress::FromGid(flow.from).family == Family::kInet; }

std::uint32_t CrcOfIp(const UdpFlow& flow, std::uint16_t ip_id, std::uint16_t udp_size) {
  if (!IsIpv4(flow)) {
    ip6_hdr header{.ip6_src = Load<in6_addr>(BytesOf(flow.from)),
                   .ip6_dst = Load<in6_addr>(BytesOf(flow.to))};
    header.ip6_flow = htobe32(6U << 28);
    header.ip6_plen = htobe16(udp_size);
    header.ip6_nxt = IPPROTO_UDP;
    return CrcOfIpv6(header);
  }
  iphdr header{.tos = UINT8_MAX,
               .tot_len = htobe16(static_cast<std::uint16_t>(sizeof(iphdr) + udp_size)),
               .id = htobe16(ip_id),
               .frag_off = htobe16(IP_DF),
               .ttl = UINT8_MAX,
               .protocol = IPPROTO_UDP,
               .check = UINT16_MAX,
               .saddr = Load<std::uint32_t>(BytesOf(flow.from).last(4)),
               .daddr = Load<std::uint32_t>(BytesOf(flow.to).last(4))};
  header.version = IPVERSION;
  header.ihl = sizeof header / 4;
  return Crc32(BytesOf(header), Crc32(BytesOf(kMaskedLrh)));
}

// Polynomials modulo the CRC's own, with x^0 in the top bit.
constexpr std::uint32_t kPolynomial = 0xedb88320;

constexpr std::uint32_t Multiply(std::uint32_t a, std::uint32_t b) {
  std::uint32_t product = 0;
  for (; a != 0; a <<= 1) {
    product ^= b * (a >> 31);
    b = b >> 1 ^ kPolynomial * (b & 1);
  }
  return product;
}

// A CRC is linear, and each byte multiplies what came before it by x^8. Dividing the change in a
// CRC by those factors therefore gives the change in a word, `distance` bytes before the end, that
// explains it.
std::uint32_t ChangeInWord(std::uint32_t change_in_crc, std::size_t distance) {
  static constexpr auto kDivisors = [] {
    std::uint32_t power = kPolynomial << 1 | 1;  // x^-1
    for (int i = 0; i < 3; ++i) power = Multiply(power, power);
    std::array<std::uint32_t, 17> powers{};  // x^-8, x^-16, x^-32 and so on.
    for (std::uint32_t& each : powers) power = Multiply(each = power, power);
    return powers;
  }();
  for (std::size_t bit = 0; change_in_crc != 0 && distance >> bit != 0; ++bit) {
    if ((distance >> bit & 1) != 0) change_in_crc = Multiply(change_in_crc, kDivisors.at(bit));
  }
  return change_in_crc;
}

}  // namespace

std::uint32_t LocalIcrc(ByteView lrh, PacketParts parts) {
  auto masked = Load<std::array<std::byte, sizeof kMaskedLrh>>(lrh);
  masked[0] |= std::byte{0xf0};  // The virtual lane.
  return CrcOfPacket(Crc32(masked), parts);
}

std::uint32_t GlobalIcrc(ByteView grh, PacketParts parts) {
  return CrcOfPacket(CrcOfIpv6(Load<ip6_hdr>(grh)), parts);
}

std::uint32_t RoceV2Icrc(const UdpFlow& flow, std::uint16_t ip_id, PacketParts parts) {
  std::size_t size = sizeof(udphdr) + kIcrcSize;
  for (const ByteView part : parts) size += part.size();
  const auto udp_size = static_cast<std::uint16_t>(size);
  const std::array<std::uint16_t, 4> udp{htobe16(flow.source_port), htobe16(kRoceV2Port),
                                         htobe16(udp_size), UINT16_MAX};
  return CrcOfPacket(Crc32(BytesOf(udp), CrcOfIp(flow, ip_id, udp_size)), parts);
}

bool HasRightIcrc(const UdpFlow& flow, ByteView datagram) {
  if (datagram.size() < kBthSize + kIcrcSize || datagram.size() > UINT16_MAX) return false;
  const ByteView packet = datagram.first(datagram.size() - kIcrcSize);
  const std::uint32_t change =
      le32toh(Load<std::uint32_t>(datagram.last(kIcrcSize))) ^ RoceV2Icrc(flow, 0, {packet});
  if (!IsIpv4(flow)) return change == 0;
  // The word holds the identification and then the flags, and its first byte is its lowest.
  constexpr std::size_t kFromIdToBth = sizeof(iphdr) - offsetof(iphdr, id) + sizeof(udphdr);
  const std::uint32_t flags = ChangeInWord(change, kFromIdToBth + packet.size()) >> 16;
  return flags == 0 || flags == IP_DF >> 8;
}

}  // namespace portcap::wire
