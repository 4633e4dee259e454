#include "portcap/wire/packets.h"

#include <netinet/in.h>

#include <initializer_list>
#include <utility>

#include "portcap/addr/address.h"
#include "portcap/wire/crc.h"
#include "portcap/wire/icrc.h"
#include "portcap/wire/octets.h"

namespace portcap::wire {
namespace {

using ib::PathRecord;
using octets::Append;
using octets::AppendBig;
using octets::AppendLittle;

enum EtherType { kEtherIpv4 = 0x0800, kEtherIpv6 = 0x86dd, kEtherRoceV1 = 0x8915 };

constexpr std::size_t kLrhSize = 8;
constexpr std::size_t kIpv4Size = 20;
constexpr std::size_t kIpv6Size = 40;  // A GRH has the same layout.
constexpr std::size_t kUdpSize = 8;

constexpr std::size_t kIpv4ChecksumAt = 10;
constexpr std::size_t kUdpChecksumAt = 6;
constexpr std::size_t kTcpChecksumAt = 16;

constexpr std::uint8_t kIbTransport = 0x1b;  // As a GRH's next header.

// What an IP header or a GRH says.
struct Route {
  Gid from;
  Gid to;
  std::uint8_t protocol = 0;
  std::uint8_t hop_limit = 64;
  std::uint8_t traffic_class = 0;
  std::uint32_t flow_label = 0;

  bool IsIpv4() const {
    return IpAddress::FromGid(from).family == Family::kInet &&
           IpAddress::FromGid(to).family == Family::kInet;
  }
};

Route RouteOf(const PathRecord& path, std::uint8_t protocol) {
  return {path.local_gid, path.remote_gid,    protocol,
          path.hop_limit, path.traffic_class, path.flow_label};
}

Bytes Joined(std::initializer_list<ByteView> parts) {
  Bytes out;
  for (const ByteView part : parts) Append(out, part);
  return out;
}

ByteView Tail(const Gid& gid) { return BytesOf(gid.bytes).last(4); }

// The Internet checksum of `before` and `bytes`, written into the latter.
void FillChecksum(Bytes& bytes, std::size_t at, ByteView before = {}) {
  Bytes summed = Joined({before, bytes});
  summed.resize(octets::PaddedToWords(summed.size()));
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < summed.size(); i += 2) {
    sum += octets::ReadBig(ByteView(summed).subspan(i, 2));
  }
  const std::uint64_t checksum = 0xffff - sum % 0xffff;  // Never 0, which to UDP means none.
  bytes[at] = static_cast<std::byte>(checksum >> 8);
  bytes[at + 1] = static_cast<std::byte>(checksum);
}

Bytes Addresses(const Route& route) {
  return route.IsIpv4() ? Joined({Tail(route.from), Tail(route.to)})
                        : Joined({BytesOf(route.from.bytes), BytesOf(route.to.bytes)});
}

// IPv4's and IPv6's differ in layout, but not in what a checksum makes of them.
Bytes PseudoHeader(const Route& route, std::size_t payload_size) {
  Bytes out = Addresses(route);
  AppendBig<2>(out, route.protocol);
  AppendBig<2>(out, payload_size);
  return out;
}

Bytes Ipv6Header(const Route& route, std::size_t payload_size) {
  Bytes out;
  AppendBig<4>(out, 6U << 28 | unsigned{route.traffic_class} << 20 | (route.flow_label & 0xfffff));
  AppendBig<2>(out, payload_size);
  AppendBig<1>(out, route.protocol);
  AppendBig<1>(out, route.hop_limit);
  return Joined({out, BytesOf(route.from.bytes), BytesOf(route.to.bytes)});
}

Bytes IpHeader(const Route& route, std::size_t payload_size) {
  if (!route.IsIpv4()) return Ipv6Header(route, payload_size);
  Bytes out;
  AppendBig<1>(out, 0x45);  // Version 4, and five words.
  AppendBig<1>(out, route.traffic_class);
  AppendBig<2>(out, kIpv4Size + payload_size);
  AppendBig<4>(out, 0x4000);  // Do not fragment.
  AppendBig<1>(out, route.hop_limit);
  AppendBig<1>(out, route.protocol);
  AppendBig<2>(out, 0);
  Append(out, Addresses(route));
  FillChecksum(out, kIpv4ChecksumAt);
  return out;
}

Packet EthernetPacket(const Route& route, EtherType type, ByteView payload) {
  Bytes out;
  for (const Gid& gid : {route.to, route.from}) {
    AppendBig<2>(out, 0x0200);  // Locally administered.
    Append(out, Tail(gid));
  }
  AppendBig<2>(out, static_cast<unsigned>(type));
  Append(out, payload);
  return {Wire::kEthernet, std::move(out)};
}

// Takes a UDP or TCP packet that lacks only its checksum.
Packet IpPacket(const Route& route, Bytes payload, std::size_t checksum_at) {
  FillChecksum(payload, checksum_at, PseudoHeader(route, payload.size()));
  return EthernetPacket(route, route.IsIpv4() ? kEtherIpv4 : kEtherIpv6,
                        Joined({IpHeader(route, payload.size()), payload}));
}

// From the GRH to the invariant CRC.
Bytes WithGrh(const PathRecord& path, ByteView transport) {
  const Bytes grh = Ipv6Header(RouteOf(path, kIbTransport), transport.size() + kIcrcSize);
  Bytes out = Joined({grh, transport});
  AppendLittle<kIcrcSize>(out, GlobalIcrc(grh, {transport}));
  return out;
}

Packet InfiniBandPacket(const PathRecord& path, ByteView transport) {
  constexpr unsigned kBthFollows = 2;
  constexpr unsigned kGrhFollows = 3;
  const bool global = path.HasGrh();
  const std::size_t size = kLrhSize + (global ? kIpv6Size : 0) + transport.size() + kIcrcSize;
  Bytes lrh;
  AppendBig<2>(lrh, (path.service_level & 0xfU) << 4 | (global ? kGrhFollows : kBthFollows));
  AppendBig<2>(lrh, path.remote_lid);
  AppendBig<2>(lrh, size / 4);
  AppendBig<2>(lrh, path.local_lid);
  Bytes out = global ? Joined({lrh, WithGrh(path, transport)}) : Joined({lrh, transport});
  if (!global) AppendLittle<kIcrcSize>(out, LocalIcrc(lrh, {transport}));
  AppendLittle<2>(out, Crc16(out));  // The variant CRC.
  return {Wire::kInfiniBand, std::move(out)};
}

Packet RoceV2Packet(const PathRecord& path, ByteView transport) {
  constexpr std::uint32_t kFirstSourcePort = 0xc000;
  const Route route = RouteOf(path, IPPROTO_UDP);
  const auto source_port =
      static_cast<std::uint16_t>(kFirstSourcePort | (route.flow_label ^ route.flow_label >> 14));
  Bytes udp;
  AppendBig<2>(udp, source_port);
  AppendBig<2>(udp, kRoceV2Port);
  AppendBig<2>(udp, kUdpSize + transport.size() + kIcrcSize);
  AppendBig<2>(udp, 0);
  Append(udp, transport);
  AppendLittle<kIcrcSize>(udp, RoceV2Icrc({route.from, route.to, source_port}, 0, {transport}));
  return IpPacket(route, std::move(udp), kUdpChecksumAt);
}

}  // namespace

Packet TransportPacket(const PathRecord& path, ByteView transport) {
  if (path.gid_type == GidType::kRoceV2) return RoceV2Packet(path, transport);
  if (path.gid_type != GidType::kRoceV1) return InfiniBandPacket(path, transport);
  return EthernetPacket(RouteOf(path, kIbTransport), kEtherRoceV1, WithGrh(path, transport));
}

Packet TcpPacket(const Gid& from, const Gid& to, const TcpHeader& header, ByteView data) {
  Bytes tcp;
  AppendBig<2>(tcp, header.source_port);
  AppendBig<2>(tcp, header.destination_port);
  AppendBig<4>(tcp, header.sequence);
  AppendBig<4>(tcp, header.acknowledged);
  AppendBig<2>(tcp, 5U << 12 | header.flags);  // Five words.
  AppendBig<2>(tcp, 0xffff);                   // The window.
  AppendBig<4>(tcp, 0);                        // The checksum and the urgent pointer.
  Append(tcp, data);
  return IpPacket({from, to, IPPROTO_TCP}, std::move(tcp), kTcpChecksumAt);
}

}  // namespace portcap::wire
