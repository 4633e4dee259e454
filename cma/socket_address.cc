#include "portcap/cma/socket_address.h"

#include <endian.h>
#include <infiniband/ib.h>
#include <netinet/in.h>

namespace portcap::cma {
namespace {

// IPv6 and AF_IB agree on these, and both IP families on the port number.
constexpr std::size_t kPortAt = offsetof(sockaddr_in6, sin6_port);
constexpr std::size_t kFlowInfoAt = offsetof(sockaddr_in6, sin6_flowinfo);
constexpr std::size_t kLongAddressAt = offsetof(sockaddr_in6, sin6_addr);
static_assert(kPortAt == offsetof(sockaddr_in, sin_port));
static_assert(kFlowInfoAt == offsetof(sockaddr_ib, sib_flowinfo));
static_assert(kLongAddressAt == offsetof(sockaddr_ib, sib_addr));

constexpr Gid kLoopbackGid{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};

using Ipv4Bytes = std::array<std::uint8_t, 4>;

std::size_t SizeOf(sa_family_t family) {
  switch (family) {
    case AF_INET:
      return sizeof(sockaddr_in);
    case AF_INET6:
      return sizeof(sockaddr_in6);
    case AF_IB:
      return sizeof(sockaddr_ib);
    default:
      return 0;
  }
}

}  // namespace

template <Plain T>
T SocketAddress::Field(std::size_t offset) const {
  return Load<T>(ByteView(bytes_).subspan(offset));
}

template <Plain T>
void SocketAddress::SetField(std::size_t offset, const T& value) {
  std::ranges::copy(BytesOf(value), std::span(bytes_).subspan(offset).begin());
}

SocketAddress::SocketAddress(const Endpoint& endpoint)
    : bytes_(Load<decltype(bytes_)>(BytesOf(endpoint.ToSockaddr()))) {}

std::optional<SocketAddress> SocketAddress::From(ByteView bytes) {
  const std::size_t size = SizeOf(Load<sa_family_t>(bytes));
  if (size == 0 || size > bytes.size()) return std::nullopt;
  SocketAddress address;
  std::ranges::copy(bytes.first(size), address.bytes_.begin());
  return address;
}

SocketAddress SocketAddress::Any(Family family) { return SocketAddress().As(family); }

SocketAddress SocketAddress::As(Family family) const {
  SocketAddress other = *this;
  other.SetField(0, static_cast<sa_family_t>(family));
  return other;
}

void SocketAddress::CopyAs(Family family, const SocketAddress& other) {
  std::ranges::copy(other.As(family).bytes(), bytes_.begin());
}

ByteView SocketAddress::bytes() const {
  return ByteView(bytes_).first(SizeOf(Field<sa_family_t>(0)));
}

bool SocketAddress::Is(Family family) const {
  return Field<sa_family_t>(0) == static_cast<sa_family_t>(family);
}

Family SocketAddress::family() const { return static_cast<Family>(Field<sa_family_t>(0)); }

Endpoint SocketAddress::endpoint() const {
  return {Is(Family::kIb) ? Address(ib()) : Address(ip()), port()};
}

IpAddress SocketAddress::ip() const {
  if (Is(Family::kIb)) return IpAddress::FromGid(ib().gid);
  if (Is(Family::kInet)) {
    const auto address = Field<Ipv4Bytes>(offsetof(sockaddr_in, sin_addr));
    return {Family::kInet, Load<Gid>(BytesOf(address)).bytes};
  }
  const IpAddress address{Family::kInet6, Field<Gid>(kLongAddressAt).bytes};
  return address.WithScope(static_cast<int>(scope()));
}

IbAddress SocketAddress::ib() const {
  if (Is(Family::kInet)) return {ip().ToGid()};
  const Pkey pkey{be16toh(Field<std::uint16_t>(offsetof(sockaddr_ib, sib_pkey)))};
  return {Field<Gid>(kLongAddressAt), Is(Family::kIb) ? pkey : kDefaultPkey};
}

std::uint16_t SocketAddress::port() const {
  if (Is(Family::kIb)) return static_cast<std::uint16_t>(service().id & service().mask);
  return be16toh(Field<std::uint16_t>(kPortAt));
}

std::uint32_t SocketAddress::flow_info() const {
  return Is(Family::kInet) ? 0 : be32toh(Field<std::uint32_t>(kFlowInfoAt));
}

bool SocketAddress::IsAny() const { return Is(Family::kInet) ? ip().IsAny() : ib().gid == Gid{}; }

bool SocketAddress::IsLoopback() const {
  return Is(Family::kInet) ? ip().IsLoopback() : ib().gid == kLoopbackGid;
}

bool SocketAddress::SameHostAs(const SocketAddress& other) const {
  return family() == other.family() && ip() == other.ip();
}

void SocketAddress::SetIp(const IpAddress& address) {
  if (Is(Family::kInet)) {
    SetField(offsetof(sockaddr_in, sin_addr), Load<Ipv4Bytes>(BytesOf(address.bytes)));
  } else {
    SetField(kLongAddressAt, address.bytes);
  }
}

void SocketAddress::SetGid(const Gid& gid) { SetField(kLongAddressAt, gid); }

void SocketAddress::SetLoopback() {
  if (Is(Family::kInet)) {
    SetIp({Family::kInet, {127, 0, 0, 1}});
  } else {
    SetGid(kLoopbackGid);
  }
}

void SocketAddress::SetPort(std::uint16_t port) {
  if (Is(Family::kIb)) {
    SetService({(service().id & service().mask) | port, ~std::uint64_t{0}});
  } else {
    SetField(kPortAt, htobe16(port));
  }
}

void SocketAddress::SetFlowInfo(std::uint32_t flow_info) {
  SetField(kFlowInfoAt, htobe32(flow_info));
}

std::uint32_t SocketAddress::scope() const {
  return Field<std::uint32_t>(offsetof(sockaddr_in6, sin6_scope_id));
}

void SocketAddress::SetScope(std::uint32_t scope) {
  SetField(offsetof(sockaddr_in6, sin6_scope_id), scope);
}

SocketAddress::Service SocketAddress::service() const {
  return {be64toh(Field<std::uint64_t>(offsetof(sockaddr_ib, sib_sid))),
          be64toh(Field<std::uint64_t>(offsetof(sockaddr_ib, sib_sid_mask)))};
}

void SocketAddress::SetService(Service service) {
  SetField(offsetof(sockaddr_ib, sib_sid), htobe64(service.id));
  SetField(offsetof(sockaddr_ib, sib_sid_mask), htobe64(service.mask));
}

void SocketAddress::SetPkey(Pkey pkey) {
  SetField(offsetof(sockaddr_ib, sib_pkey), htobe16(pkey.value));
}

}  // namespace portcap::cma
