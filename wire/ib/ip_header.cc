#include "portcap/wire/ib/ip_header.h"

#include <endian.h>

#include <algorithm>

namespace portcap::ib {
namespace {

using Octets = std::array<std::uint8_t, 16>;

struct Layout {
  std::uint8_t version;
  std::uint8_t ip_version;  // In the high four bits.
  std::uint16_t sender_port;
  Octets sender;
  Octets receiver;
};
static_assert(sizeof(Layout) == IpHeader::kSize);

// An IPv4 address comes last, after zeros.
constexpr std::size_t kIpv4At = 12;

Octets Pack(const IpAddress& address) {
  Octets octets = address.bytes;
  if (address.family == Family::kInet) std::ranges::rotate(octets, octets.end() - kIpv4At);
  return octets;
}

IpAddress Unpack(Family family, const Octets& octets) {
  return {family, Load<Octets>(BytesOf(octets).subspan(family == Family::kInet ? kIpv4At : 0))};
}

}  // namespace

Bytes IpHeader::Encode() const {
  const Layout layout{
      .ip_version = static_cast<std::uint8_t>((receiver.family == Family::kInet ? 4 : 6) << 4),
      .sender_port = htobe16(sender.port),
      .sender = Pack(std::get<IpAddress>(sender.address)),
      .receiver = Pack(receiver)};
  return {BytesOf(layout).begin(), BytesOf(layout).end()};
}

bool IpHeader::HasKnownVersion(ByteView private_data) {
  return Load<Layout>(private_data).version == 0;
}

std::optional<IpHeader> IpHeader::Decode(ByteView private_data) {
  const auto layout = Load<Layout>(private_data);
  const int ip_version = layout.ip_version >> 4;
  if (ip_version != 4 && ip_version != 6) return std::nullopt;
  const Family family = ip_version == 4 ? Family::kInet : Family::kInet6;
  return IpHeader{{Unpack(family, layout.sender), be16toh(layout.sender_port)},
                  Unpack(family, layout.receiver)};
}

}  // namespace portcap::ib
