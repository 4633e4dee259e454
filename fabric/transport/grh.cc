#include "portcap/fabric/transport/grh.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include <algorithm>

#include "portcap/addr/address.h"

namespace portcap::fabric::transport {
namespace {

using ib::PathRecord;

// The first word of a GRH or an IPv6 header.
constexpr int kVersionShift = 28;
constexpr int kClassShift = 20;
constexpr std::uint32_t kFlowMask = 0xfffff;
constexpr std::uint32_t kGrhVersion = 6;

constexpr std::uint8_t kIbNextHeader = 0x1b;

// RoCE v2 puts an IPv4 header at the end of the area.
constexpr std::size_t kIpv4Offset = sizeof(ibv_grh) - sizeof(iphdr);

bool IsIpv4(const Gid& gid) { return IpAddress::FromGid(gid).family == Family::kInet; }

std::uint32_t Ipv4Of(const Gid& gid) {
  return Load<std::uint32_t>(BytesOf(IpAddress::FromGid(gid).bytes));
}

Gid GidOf(std::uint32_t ipv4) {
  return IpAddress{.bytes = Load<decltype(IpAddress::bytes)>(BytesOf(ipv4))}.ToGid();
}

// Zero for a header whose checksum is right.
std::uint16_t Checksum(const iphdr& header) {
  std::uint32_t sum = 0;
  for (const std::uint16_t word : Load<std::array<std::uint16_t, 10>>(BytesOf(header))) sum += word;
  while (sum > UINT16_MAX) sum = (sum & UINT16_MAX) + (sum >> 16);
  return static_cast<std::uint16_t>(~sum);
}

iphdr Ipv4HeaderOf(const PathRecord& arrival, std::size_t size) {
  iphdr header{};
  header.version = IPVERSION;
  header.ihl = sizeof header / sizeof(std::uint32_t);
  header.tos = arrival.traffic_class;
  header.tot_len = htobe16(static_cast<std::uint16_t>(sizeof header + size));
  header.frag_off = htobe16(IP_DF);
  header.ttl = arrival.hop_limit;
  header.protocol = IPPROTO_UDP;
  header.saddr = Ipv4Of(arrival.remote_gid);
  header.daddr = Ipv4Of(arrival.local_gid);
  header.check = Checksum(header);
  return header;
}

}  // namespace

GrhArea GrhAreaOf(const PathRecord& arrival, std::size_t size) {
  const bool udp = arrival.gid_type == GidType::kRoceV2;
  size += sizeof(std::uint32_t) + (udp ? sizeof(udphdr) : 0);  // With the invariant CRC.
  if (udp && IsIpv4(arrival.local_gid)) {
    GrhArea area{};
    std::ranges::copy(BytesOf(Ipv4HeaderOf(arrival, size)), area.begin() + kIpv4Offset);
    return area;
  }
  const std::uint32_t first = kGrhVersion << kVersionShift |
                              std::uint32_t{arrival.traffic_class} << kClassShift |
                              arrival.flow_label;
  return Load<GrhArea>(BytesOf(ibv_grh{.version_tclass_flow = htobe32(first),
                                       .paylen = htobe16(static_cast<std::uint16_t>(size)),
                                       .next_hdr = udp ? std::uint8_t{IPPROTO_UDP} : kIbNextHeader,
                                       .hop_limit = arrival.hop_limit,
                                       .sgid = ToVerbs(arrival.remote_gid),
                                       .dgid = ToVerbs(arrival.local_gid)}));
}

PathRecord ArrivalOf(const Port& port, const ibv_grh& grh) {
  const auto ipv4 = Load<iphdr>(BytesOf(grh).subspan(kIpv4Offset));
  const std::uint32_t first = be32toh(grh.version_tclass_flow);
  if (first >> kVersionShift != kGrhVersion && ipv4.version == IPVERSION) {
    return {.local_gid = GidOf(ipv4.daddr),
            .remote_gid = GidOf(ipv4.saddr),
            .traffic_class = ipv4.tos,
            .hop_limit = ipv4.ttl,
            .gid_type = GidType::kRoceV2};
  }
  const GidType plain = port.Has(Cap::kTechIb) ? GidType::kIb : GidType::kRoceV1;
  return {.local_gid = FromVerbs(grh.dgid),
          .remote_gid = FromVerbs(grh.sgid),
          .flow_label = first & kFlowMask,
          .traffic_class = static_cast<std::uint8_t>(first >> kClassShift),
          .hop_limit = grh.hop_limit,
          .gid_type = grh.next_hdr == IPPROTO_UDP ? GidType::kRoceV2 : plain};
}

}  // namespace portcap::fabric::transport
