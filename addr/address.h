#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "portcap/base/names.h"
#include "portcap/capabilities/identifiers.h"

namespace portcap {

enum class Family { kInet = AF_INET, kInet6 = AF_INET6, kIb = AF_IB };

constexpr auto NamesOf(Family) {
  using enum Family;
  return std::to_array<Named<Family>>({{kInet, "inet"}, {kInet6, "inet6"}, {kIb, "ib"}});
}

// "IPv4", "IPv6" or "AF_IB", for messages.
std::string_view TitleOf(Family family);

struct IpAddress {
  Family family = Family::kInet;
  std::array<std::uint8_t, 16> bytes{};  // IPv4 takes the first four.
  int scope = 0;                         // The link of an IPv6 link-local address, by index.

  static std::optional<IpAddress> Parse(std::string_view text);  // Takes no scope.
  std::string ToString() const;                                  // Gives none.

  // RoCE's mapping, in which an IPv4 address is ::ffff:a.b.c.d.
  static IpAddress FromGid(const Gid& gid);
  Gid ToGid() const;

  int bits() const { return family == Family::kInet ? 32 : 128; }
  bool IsAny() const;
  bool IsLoopback() const;
  bool IsMulticast() const;
  bool IsLinkLocal() const;  // fe80::/10. IPv4's link-local range needs no scope.

  IpAddress WithScope(int link) const { return {family, bytes, IsLinkLocal() ? link : 0}; }

  bool operator==(const IpAddress&) const = default;
};

// How many leading bits two addresses of one family share.
int CommonBits(const IpAddress& a, const IpAddress& b);

struct Prefix {
  IpAddress address;
  int length = 0;

  static std::optional<Prefix> Parse(std::string_view text);  // "192.0.2.1/24"
  std::string ToString() const;

  bool Contains(const IpAddress& other) const;
  Prefix Subnet() const;  // Without its host bits: "192.0.2.0/24".

  bool operator==(const Prefix&) const = default;
};

// An AF_IB address.
struct IbAddress {
  Gid gid;
  Pkey pkey = kDefaultPkey;

  std::string ToString() const;  // "ib:fe80::1", or "ib:fe80::1%0x8001" in another partition.

  bool operator==(const IbAddress&) const = default;
};

using Address = std::variant<IpAddress, IbAddress>;

Family FamilyOf(const Address& address);
std::string ToString(const Address& address);

// An address and a number in rdma_cm's TCP port space.
struct Endpoint {
  Address address;
  std::uint16_t port = 0;

  std::string ToString() const;  // "192.0.2.1:7471" or "[2001:db8::1]:7471"

  static std::optional<Endpoint> FromSockaddr(const sockaddr_storage& storage);
  sockaddr_storage ToSockaddr() const;

  bool operator==(const Endpoint&) const = default;
};

}  // namespace portcap
