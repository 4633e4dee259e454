#include "portcap/addr/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <infiniband/ib.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <bit>

#include "portcap/base/bytes.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

using Octets = std::array<std::uint8_t, 16>;

constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

std::string_view TitleOf(Family family) {
  return family == Family::kInet ? "IPv4" : family == Family::kInet6 ? "IPv6" : "AF_IB";
}

std::optional<IpAddress> IpAddress::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  IpAddress address{.family =
                        text.find(':') == std::string_view::npos ? Family::kInet : Family::kInet6};
  const int parsed =
      inet_pton(static_cast<int>(address.family), std::string(text).c_str(), address.bytes.data());
  return parsed == 1 ? std::optional(address) : std::nullopt;
}

std::string IpAddress::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(static_cast<int>(family), bytes.data(), text.data(), text.size());
}

IpAddress IpAddress::FromGid(const Gid& gid) {
  if (!std::ranges::equal(std::span(gid.bytes).first<12>(), kMappedPrefix)) {
    return {Family::kInet6, gid.bytes};
  }
  return {Family::kInet, Load<Octets>(BytesOf(gid).last(4))};
}

Gid IpAddress::ToGid() const {
  if (family == Family::kInet6) return {bytes};
  Gid gid;
  std::copy_n(bytes.begin(), 4, std::ranges::copy(kMappedPrefix, gid.bytes.begin()).out);
  return gid;
}

bool IpAddress::IsAny() const { return bytes == Octets{}; }

bool IpAddress::IsLoopback() const {
  constexpr Octets kOne{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  return family == Family::kInet ? bytes[0] == 127 : bytes == kOne;
}

bool IpAddress::IsMulticast() const {
  return family == Family::kInet ? (bytes[0] & 0xf0) == 0xe0 : bytes[0] == 0xff;
}

bool IpAddress::IsLinkLocal() const {
  return family == Family::kInet6 && bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

int CommonBits(const IpAddress& a, const IpAddress& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a.bytes, b.bytes);
  if (in_a == a.bytes.end()) return a.bits();
  return static_cast<int>(in_a - a.bytes.begin()) * 8 +
         std::countl_zero(static_cast<std::uint8_t>(*in_a ^ *in_b));
}

std::optional<Prefix> Prefix::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '/');
  if (parts.size() != 2) return std::nullopt;
  const std::optional<IpAddress> address = IpAddress::Parse(parts[0]);
  const std::optional<std::uint8_t> length = ParseDigits<std::uint8_t>(parts[1], 10);
  if (!address || !length || *length > address->bits()) return std::nullopt;
  return Prefix{*address, *length};
}

std::string Prefix::ToString() const { return fmt::format("{}/{}", address.ToString(), length); }

Prefix Prefix::Subnet() const {
  Prefix subnet = *this;
  int left = length;
  for (std::uint8_t& byte : subnet.address.bytes) {
    byte &= static_cast<std::uint8_t>(0xff00 >> std::clamp(left, 0, 8));
    left -= 8;
  }
  return subnet;
}

bool Prefix::Contains(const IpAddress& other) const {
  return address.family == other.family && CommonBits(address, other) >= length;
}

std::string IbAddress::ToString() const {
  return "ib:" + gid.ToString() + (pkey == kDefaultPkey ? "" : "%" + pkey.ToString());
}

Family FamilyOf(const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  return ip != nullptr ? ip->family : Family::kIb;
}

std::string ToString(const Address& address) {
  return std::visit([](const auto& alternative) { return alternative.ToString(); }, address);
}

std::string Endpoint::ToString() const {
  std::string text = portcap::ToString(address);
  if (const auto* ip = std::get_if<IpAddress>(&address); ip != nullptr && ip->scope != 0) {
    text += fmt::format("%{}", ip->scope);
  }
  return FamilyOf(address) == Family::kInet ? fmt::format("{}:{}", text, port)
                                            : fmt::format("[{}]:{}", text, port);
}

std::optional<Endpoint> Endpoint::FromSockaddr(const sockaddr_storage& storage) {
  if (storage.ss_family == AF_INET) {
    const auto in = Load<sockaddr_in>(BytesOf(storage));
    return Endpoint{IpAddress{Family::kInet, Load<Octets>(BytesOf(in.sin_addr))},
                    ntohs(in.sin_port)};
  }
  if (storage.ss_family == AF_INET6) {
    const auto in = Load<sockaddr_in6>(BytesOf(storage));
    const IpAddress address = IpAddress::FromGid(Load<Gid>(BytesOf(in.sin6_addr)));
    return Endpoint{address.WithScope(static_cast<int>(in.sin6_scope_id)), ntohs(in.sin6_port)};
  }
  if (storage.ss_family == AF_IB) {
    const auto ib = Load<sockaddr_ib>(BytesOf(storage));
    return Endpoint{IbAddress{Load<Gid>(BytesOf(ib.sib_addr)), Pkey{ntohs(ib.sib_pkey)}},
                    static_cast<std::uint16_t>(be64toh(ib.sib_sid))};
  }
  return std::nullopt;
}

sockaddr_storage Endpoint::ToSockaddr() const {
  if (const auto* ib = std::get_if<IbAddress>(&address)) {
    // Port 0 leaves its bits out of the mask, which asks for any free one.
    const std::uint64_t mask = port == 0 ? ~std::uint64_t{0xffff} : ~std::uint64_t{0};
    return Load<sockaddr_storage>(
        BytesOf(sockaddr_ib{.sib_family = AF_IB,
                            .sib_pkey = htons(ib->pkey.value),
                            .sib_addr = Load<ib_addr>(BytesOf(ib->gid)),
                            .sib_sid = htobe64(std::uint64_t{RDMA_PS_TCP} << 16 | port),
                            .sib_sid_mask = htobe64(mask)}));
  }
  const auto& ip = std::get<IpAddress>(address);
  if (ip.family == Family::kInet) {
    return Load<sockaddr_storage>(
        BytesOf(sockaddr_in{.sin_family = AF_INET,
                            .sin_port = htons(port),
                            .sin_addr = Load<in_addr>(BytesOf(ip.bytes))}));
  }
  return Load<sockaddr_storage>(
      BytesOf(sockaddr_in6{.sin6_family = AF_INET6,
                           .sin6_port = htons(port),
                           .sin6_addr = Load<in6_addr>(BytesOf(ip.bytes)),
                           .sin6_scope_id = static_cast<std::uint32_t>(ip.scope)}));
}

}  // namespace portcap
