#include "portcap/fabric/verbs/address.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include <algorithm>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/context.h"

namespace portcap::fabric::verbs {
namespace {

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

// Reads back what GrhAreaOf wrote.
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

}  // namespace

Result<PathRecord> PathOf(const Adapter& adapter, const ibv_ah_attr& address) {
  const Port* port = adapter.FindPort(address.port_num);
  if (port == nullptr) return Errno(EINVAL);
  PathRecord path{.service_level = address.sl, .rate = address.static_rate};
  if (port->Has(Cap::kTechIb)) {
    path.local_lid = static_cast<std::uint16_t>(port->lid.value_or(0));
    path.remote_lid = address.dlid;
  }
  if (address.is_global == 0) {
    if (port->Has(Cap::kGrhRequired)) return Errno(EINVAL);
    return path;
  }

  const ibv_global_route& route = address.grh;
  if (const int error = CheckGidIndex(*port, route.sgid_index)) return Errno(error);
  const GidEntry& source = *GidAt(*port, route.sgid_index);
  path.local_gid = source.gid;
  path.remote_gid = FromVerbs(route.dgid);
  path.flow_label = route.flow_label & kFlowMask;
  path.traffic_class = route.traffic_class;
  path.hop_limit = std::max<std::uint8_t>(route.hop_limit, 1);
  path.gid_type = source.type.value_or(GidType::kIb);
  path.netdev = source.netdev;
  if (path.gid_type == GidType::kRoceV2 && IsIpv4(path.local_gid) != IsIpv4(path.remote_gid)) {
    return Errno(EINVAL);
  }
  return path;
}

GrhArea GrhAreaOf(const PathRecord& arrival, std::size_t size) {
  const bool udp = arrival.gid_type == GidType::kRoceV2;
  if (udp) size += sizeof(udphdr);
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

ibv_ah* CreateAh(ibv_pd* pd, ibv_ah_attr* attributes) {
  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  if (!owner.adapter.present) return Null(EIO);
  if (owner.adapter.iwarp) return Null(EOPNOTSUPP);
  auto path = PathOf(owner.adapter, *attributes);
  if (!path) return Null(path.error().os_error);
  return &owner.ahs.Make(ibv_ah{pd->context, pd, owner.adapter.NextNumber()}, *std::move(path));
}

int InitAhFromWc(ibv_context* context, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                 ibv_ah_attr* attributes) {
  *attributes = {
      .dlid = wc->slid, .sl = wc->sl, .src_path_bits = wc->dlid_path_bits, .port_num = port};
  if (!HasAny(wc->wc_flags, IBV_WC_GRH)) return 0;

  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  const Port* found = owner.adapter.FindPort(port);
  if (found == nullptr) return MinusOne(EINVAL);
  const PathRecord arrival = ArrivalOf(*found, *grh);
  const auto source = std::ranges::find_if(found->gids, [&](const GidEntry& entry) {
    return entry.gid == arrival.local_gid && entry.type.value_or(GidType::kIb) == arrival.gid_type;
  });
  if (source == found->gids.end()) return MinusOne(ENOENT);
  attributes->is_global = 1;
  attributes->grh = {.dgid = ToVerbs(arrival.remote_gid),
                     .flow_label = arrival.flow_label,
                     .sgid_index = static_cast<std::uint8_t>(source->index),
                     .hop_limit = arrival.hop_limit,
                     .traffic_class = arrival.traffic_class};
  return 0;
}

int DestroyAh(ibv_ah* ah) {
  Context& owner = Context::Of(ah->context);
  const Lock lock = owner.Enter();
  owner.ahs.Destroy(*Ah::Of(ah));
  return 0;
}

}  // namespace portcap::fabric::verbs
